"""`gaussmix segment --list-series`."""

from pathlib import Path

from gaussmix.cli import console
from gaussmix.image.picture import size_text
from gaussmix.io.dicom_series import list_series

_JSON_FIELDS = "number", "uid", "modality", "description", "shape"


def say_series(sources: list[Path], as_json: bool) -> None:
    listed = {source: list_series(source) for source in sources}
    if as_json:
        console.say_json(
            [
                {"image": source} | {name: getattr(each, name) for name in _JSON_FIELDS}
                for source, found in listed.items()
                for each in found
            ]
        )
        return
    for source, found in listed.items():
        console.say(f"{source}: {len(found)} series")
        console.say_table(
            ["series", "modality", "slices x rows x columns", "description"],
            [[s.number, s.modality, size_text(s.shape), s.description] for s in found],
        )
