"""The series in a DICOM file or folder, from their headers alone."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gaussmix.extras import library
from gaussmix.image.picture import size_text
from gaussmix.io.image_file import Refused, decoding
from gaussmix.io.ordering import natural
from gaussmix.limits import IMAGE_SLICES

_NAMED_IN_A_MESSAGE = 8


class SliceFile(NamedTuple):
    """One file of a series."""

    path: Path
    header: Any
    frames: int


@dataclass(frozen=True)
class Series:
    """Images of one acquisition and one size."""

    number: str  # the scanner's; series that share 3 are 3.1, 3.2 and so on
    uid: str
    modality: str
    description: str
    shape: tuple[int, int, int]  # slices, rows and columns
    members: list[SliceFile] = field(repr=False)  # their headers hold patients' details


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


@contextmanager
def without_pydicom_warnings() -> Iterator[None]:
    """They can quote patients' details."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        yield


def _dicom_among(folder: Path, listing: Iterable[Path]) -> list[Path]:
    entries = sorted(islice(listing, IMAGE_SLICES + 1))
    if len(entries) > IMAGE_SLICES:
        raise Refused(f"{folder} has more than the limit of {IMAGE_SLICES:,} files.")
    found = []
    for path in entries:
        if path.is_file() and not path.name.startswith(".") and path.name.upper() != "DICOMDIR":
            if is_dicom(path):
                found.append(path)
            elif path.suffix.lower() == ".dcm":
                raise Refused(f"{path} is damaged or cut short: it cannot be read as DICOM.")
    return found


def _groups(files: list[Path]) -> list[list[SliceFile]]:
    """The files that hold images, by series and size, in the order of the series' numbers."""
    groups = defaultdict(list)
    for path in files:
        with decoding(path, "DICOM"):
            header = library("pydicom").dcmread(path, stop_before_pixels=True)
            if "Rows" not in header:
                if "Image Storage" in header.file_meta.MediaStorageSOPClassUID.name:
                    raise EOFError
                continue  # an index or a report
            size = int(header.Rows), int(header.Columns), header.get("SamplesPerPixel", 1)
            member = SliceFile(path, header, int(header.get("NumberOfFrames") or 1))
            groups[str(header.get("SeriesInstanceUID")), size].append(member)
    return sorted(groups.values(), key=lambda members: natural(_text(members, "SeriesNumber")))


def _groups_in(source: Path) -> list[list[SliceFile]]:
    """A folder's own images or else, as on a disc or in an export, those further down."""
    if source.is_dir():
        groups = _groups(_dicom_among(source, source.iterdir()))
        groups = groups or _groups(_dicom_among(source, source.rglob("*")))
        trouble = "is a folder with no DICOM files of images; name each image in it instead"
    elif is_dicom(source):
        groups, trouble = _groups([source]), "is DICOM, but holds no image"
    else:
        raise Refused(f"{source} is not DICOM, so it has no series.")
    if not groups:
        raise Refused(f"{source} {trouble}.")
    return groups


def _text(members: list[SliceFile], name: str) -> str:
    value = members[0].header.get(name)
    return "" if value is None else str(value).strip()


def list_series(source: str | PathLike[str]) -> list[Series]:
    """The series of images in a DICOM file, or in a folder or below it."""
    source, found, seen = Path(source), [], Counter[str]()
    source.stat()  # or a missing file would be called damaged
    with without_pydicom_warnings(), decoding(source, "DICOM"):
        groups = _groups_in(source)
        numbers = [_text(members, "SeriesNumber") or "0" for members in groups]
        for number, members in zip(numbers, groups, strict=True):
            seen[number] += 1
            own = f"{number}.{seen[number]}" if numbers.count(number) > 1 else number
            names = "SeriesInstanceUID", "Modality", "SeriesDescription"
            uid, modality, description = (_text(members, name) for name in names)
            first = members[0].header
            shape = sum(member.frames for member in members), first.Rows, first.Columns
            found.append(Series(own, uid, modality, description, shape, members))
    return found


def choose_series(source: Path, wanted: int | str | None) -> Series:
    """The series with that number, description or UID, or else the only one."""
    every, name = list_series(source), str(wanted).casefold()
    chosen = [each for each in every if wanted is None or name == each.number] or [
        each for each in every if name in (each.uid, each.description.casefold())
    ]
    if len(chosen) == 1:
        return chosen[0]
    choices = [
        f"{each.number} ({each.description or each.modality}, {size_text(each.shape)})"
        for each in chosen or every
    ]
    if len(choices) > _NAMED_IN_A_MESSAGE:
        choices[_NAMED_IN_A_MESSAGE:] = ["and others that --list-series shows"]
    called = "" if wanted is None else f" called {wanted}"
    raise Refused(
        f"{source} holds {len(chosen) or 'no'} series{called}; choose one with --series: "
        f"{', '.join(choices)}."
    )
