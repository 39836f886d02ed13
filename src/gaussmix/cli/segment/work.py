"""The work of `gaussmix segment`: read, segment, write and describe each image."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.cli import USER_ERRORS, complain, console, describe, outputs
from gaussmix.cli.tables import model_values
from gaussmix.image.model import ImageMixture
from gaussmix.image.overlap import Overlap
from gaussmix.image.result import Segmentation
from gaussmix.io import images, layers
from gaussmix.io.image_file import ImageFile, Refused
from gaussmix.io.models import load
from gaussmix.limits import MAT_VARIABLE_BYTES
from gaussmix.plot import segmentation as pictures
from gaussmix.storage import matlab

if TYPE_CHECKING:
    from gaussmix.cli.segment.command import Options

_RESULTS = (
    *("overlay.png", "cutout.png", "summary.png", "model.json", "segments.csv"),
    *("posterior-[0-9].png", "posterior-[0-9][0-9].png"),
)
_MAT, _SHOWN_CHANNELS = "segments.mat", 6


def _position(text: str) -> Any:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"--position must be a number or auto; got {text!r}.") from None


def _box(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    numbers = re.split(r"\s*,\s*|\s+", text.strip(" ()[]"))
    if len(numbers) != 4 or not all(re.fullmatch(r"-?\d{1,9}", number) for number in numbers):
        raise ValueError(f"--box must be LEFT,TOP,WIDTH,HEIGHT in pixels; got {text!r}.")
    return tuple(map(int, numbers))


def _parameters(options: "Options") -> dict[str, Any]:
    """Those of `ImageMixture` that were given."""
    counts: Sequence[int | str] = model_values.counts(options.segments) or ["auto"]
    given = {
        "n_segments": options.segments and (counts[0] if len(counts) == 1 else counts),
        "method": options.method,
        "features": options.features,
        "position": options.position and _position(options.position),
        "smoothing": options.smoothing,
        "covariance_type": options.covariance,
        "bias_field": options.bias_field or None,
    }
    return {name: value for name, value in given.items() if value is not None}


def _folder_names(images: list[Path]) -> Iterator[str]:
    """A name for each image, unlike the others even where a file system ignores case."""
    taken: set[str] = set()
    for image in images:
        base = outputs.stem(image).lstrip(".") or "image"
        names = (base if number == 1 else f"{base}-{number}" for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        yield name


def _table(result: Segmentation, file: ImageFile, scores: Overlap | None) -> list[dict[str, Any]]:
    """A row for each segment."""
    columns = {"pixels": result.counts, "share": result.counts / result.counts.sum()}
    if file.unit:
        axes = len(file.shape)
        columns[f"{'area' if axes == 2 else 'volume'}_{file.unit}{axes}"] = result.sizes
    width = result.picture.channels
    names = ["red", "green", "blue"] if file.rgb else range(width)
    for name, means in zip(names, result.means.T, strict=True):
        columns["mean" if width == 1 else f"mean_{name}"] = means
    if scores is not None:
        columns |= {"truth": scores.matched, "iou": scores.iou, "dice": scores.dice}
    return [
        {"segment": c} | {name: column[c].item() for name, column in columns.items()}
        for c in range(result.n_segments)
    ]


def _write(folder: Path, result: Segmentation, file: ImageFile, table: list[dict]) -> None:
    section = pictures.Section(result, file.affine)
    images.write_labels(folder, result.labels, file, pictures.label_palette())
    images.write_png(folder / "overlay.png", section.overlay())
    for c in range(result.n_segments):
        path = folder / f"posterior-{c}.png"
        images.write_indexed(path, section.heat(c), pictures.heat_palette(), blank=False)
    pictures.summary(section).savefig(folder / "summary.png")
    result.model.save(folder / "model.json")
    with (folder / "segments.csv").open("w", newline="", encoding="utf-8") as text:
        writer = csv.DictWriter(text, list(table[0]))
        writer.writeheader()
        writer.writerows(table)


def _cutout(result: Segmentation, file: ImageFile) -> Array:
    """Segment 1 with any transparency of its own. Nothing of the rest stays hidden in the file."""
    pixels = images.displayable(file)
    picture = replace(result.picture, values=pixels[..., : result.picture.channels])
    cut = replace(result, picture=picture).cutout()
    if file.alpha:
        np.minimum(cut[..., -1], pixels[..., -1], out=cut[..., -1])
    return cut


@dataclass
class Segmenter:
    """What every image of one command shares. Making it checks the options."""

    images: list[Path]
    options: "Options"
    force: bool
    seed: int
    threads: int | None

    def __post_init__(self) -> None:
        options = self.options
        parameters, self.box = _parameters(options), _box(options.box)
        extras = [*filter(None, [options.model, options.mask, options.truth, options.scribbles])]
        for path in extras:
            path.stat()
        self._inputs = [*self.images, *extras]
        if options.model is None:
            self._mixture = ImageMixture(random_state=self.seed)
        elif not isinstance(mixture := load(options.model), ImageMixture):
            raise ValueError(f"{options.model} is a model of a table, and not of an image.")
        elif set(parameters) - {"smoothing", "bias_field"}:
            raise ValueError(
                "--model already sets -k, --method, --features, --position and --covariance."
            )
        else:
            self._mixture = mixture
        self._mixture.set_params(**parameters, n_jobs=self.threads).check_options()

    def _segment(self, file: ImageFile) -> tuple[Segmentation, Overlap | None]:
        options, given = self.options, file.options | {"box": self.box}
        if options.mask:
            given["mask"] = layers.read_mask(options.mask, file)
        elif not (options.scribbles or self.box):
            given["mask"] = layers.stripped_mask(file)
        if options.scribbles:
            given["scribbles"] = layers.read_labels("scribble image", options.scribbles, file, True)
        truth = layers.read_labels("truth image", options.truth, file) if options.truth else None
        if options.model:
            result = self._mixture.segment(file.pixels, **given)
        else:
            mixture = ImageMixture(**self._mixture.get_params())
            if mixture.features == "auto" and not file.rgb and file.colours.shape[-1] > 1:
                mixture.features = "channels"  # three stains or echoes are no photograph
            result = mixture.fit_segment(file.pixels, **given)
        return result, None if truth is None else result.overlap(truth)

    def run(self, image: Path, folder: Path) -> dict[str, Any]:
        """Write one image's results, and return their summary."""
        options = self.options
        file = images.read_image(image, series=options.series, variable=options.variable)
        names = [images.labels_name(file), *_RESULTS]  # labels of another kind may be the user's
        names += [_MAT] * options.mat
        with outputs.results_folder(folder, names, self._inputs, self.force) as draft:
            try:
                result, scores = self._segment(file)
            except Refused:
                raise
            except ValueError as error:
                raise ValueError(f"{image}: {error}") from None
            table = _table(result, file, scores)
            _write(draft, result, file, table)
            if options.mat:
                if result.posteriors.nbytes >= MAT_VARIABLE_BYTES:
                    raise ValueError(f"{image}: a MAT file cannot hold so many posteriors.")
                own = {"labels": result.labels + 1, "posteriors": result.posteriors}
                matlab.write(draft / _MAT, own)
            marked = self.box or (options.scribbles and result.n_segments == 2)
            if marked and len(file.shape) == 2 and (file.rgb or result.picture.channels == 1):
                images.write_png(draft / "cutout.png", _cutout(result, file))
            written = sorted(path.name for path in draft.iterdir())
        if file.annotated:
            risk = f"{image} has patient details burnt into its pixels. The pictures and the labels"
            complain(f"{risk} show them too, so check those before you share them.", "warning")
        summary = {
            "image": image,
            "shape": file.shape,
            "n_segments": result.n_segments,
            "method": result.model.method_,
            "features": result.model.features_,
            "position": result.model.position_,
            "left_out": result.labels.size - result.counts.sum(),
            "segments": table,
        }
        if (criteria := result.model.criteria_) is not None:
            summary["criteria"] = [{"segments": int(k), "aic": a, "bic": b} for k, a, b in criteria]
        missed = {} if scores is None else {"missed": scores.missed.tolist()}
        return summary | missed | {"folder": folder, "files": written}

    def run_each(self, folder: Path, quiet: bool) -> list[dict[str, Any]]:
        """Segment each image into a folder of its own, going on past those that fail."""
        summaries, n = list[dict[str, Any]](), len(self.images)
        for image, name in zip(self.images, _folder_names(self.images), strict=True):
            try:  # the bar closes between images, or it would divert their tables to stderr
                with console.progress_bars(), progress.track("Segmenting", n) as advance:
                    advance(len(summaries))
                    summaries.append(self.run(image, folder / name))
            except USER_ERRORS as error:
                complain(describe(error))
                summaries.append({"image": image, "error": describe(error)})
            else:
                if not quiet:
                    say_summary(summaries[-1], f"[{len(summaries)}/{n}] ")
        return summaries


def _cell(name: str, value: float) -> str:
    if value != value or (name == "truth" and value < 0):
        return "-"
    if name in ("share", "iou", "dice"):
        return f"{value:.1%}" if name == "share" else f"{value:.3f}"
    return f"{value:,.0f}" if isinstance(value, int) or 1e3 < abs(value) < 1e12 else f"{value:.4g}"


def say_summary(summary: dict[str, Any], prefix: str = "") -> None:
    k, table = summary["n_segments"], summary["segments"]
    seen = {"lab": "Lab colour", "rgb": "RGB colour"}.get(summary["features"], summary["features"])
    seen += " and position" * bool(summary["position"])
    if summary["method"] == "regions":
        seen = "regions"
    console.say(f"{prefix}{summary['image']}: {k} segment{'s' * (k > 1)}, by {seen}")
    hidden = [name for name in table[0] if name.startswith("mean_")][_SHOWN_CHANNELS:]
    names = [name for name in table[0] if name not in hidden]
    header = [{"iou": "IoU", "dice": "Dice"}.get(name, name.replace("_", " ")) for name in names]
    console.say_table(header, [[_cell(name, row[name]) for name in names] for row in table])
    if lines := summary.get("criteria"):
        console.say("AIC and BIC of the pixels' colours, which reward every slight skew too:")
        cells = [[own["segments"], f"{own['aic']:.0f}", f"{own['bic']:.0f}"] for own in lines]
        console.say_table(["segments", "AIC", "BIC"], cells)
    if summary["left_out"]:
        console.say(f"{summary['left_out']:,} pixels are masked out, padding, transparent or NaN.")
    if missed := summary.get("missed"):
        console.say(f"Classes of the truth that no segment matches: {len(missed)}.")
    console.say(f"Results are in {summary['folder']}")
