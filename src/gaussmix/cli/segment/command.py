"""The options of `gaussmix segment`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from gaussmix.cli import complain, outputs
from gaussmix.cli.options import Force, Json, OutputFolder, Seed, Threads


@Parameter(name="*")
@dataclass(frozen=True)
class Options:
    """What to read, and how to segment it."""

    segments: Annotated[str | None, Parameter(name=["--segments", "-k"])] = None
    """How many segments, or those to compare, as 2-8. By default, 2 to 8 as the image suggests."""
    series: str | None = None
    """Which series of a DICOM folder: its number, description or UID."""
    variable: str | None = None
    """Which variable of a MAT file, if it has several images."""
    list_series: bool = False
    """List the series in each DICOM folder, and segment nothing."""
    mask: Path | None = None
    """An image of the same size. Pixels where it is black or transparent are left out."""
    truth: Path | None = None
    """A label image to score against, with IoU and Dice."""
    scribbles: Path | None = None
    """A label image of known pixels. The rest are 255, negative or transparent."""
    box: str | None = None
    """LEFT,TOP,WIDTH,HEIGHT in pixels, around an object to cut out as cutout.png."""
    model: Path | None = None
    """A model.json to apply instead of fitting, so that segments keep their numbers."""
    method: Literal["auto", "regions", "pixels"] | None = None
    """By default, regions for a photograph and otherwise pixels, which the next options imply."""
    features: Literal["auto", "intensity", "rgb", "lab", "channels"] | None = None
    """By default, Lab for a photograph and otherwise the values as they are."""
    position: str | None = None
    """The weight of position against colour. By default, 1 for a photograph and otherwise 0."""
    smoothing: float | None = None
    """How strongly neighbours draw each other into one segment: 0.8 by default, 0 for none."""
    covariance: str | None = None
    """Such as full, tied or diag. By default, full for a photograph and otherwise tied."""
    bias_field: bool = False
    """Correct for uneven lighting or MRI shading."""
    mat: bool = False
    """Also write the labels and each pixel's probabilities as segments.mat, for MATLAB."""


def segment(
    images: Annotated[
        list[Path],
        Parameter(help="Pictures, TIFF stacks, MAT, NIfTI or DICOM files, or DICOM folders."),
    ],
    /,
    *,
    options: Options = Options(),
    output: OutputFolder = None,
    force: Force = False,
    json: Json = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> int:
    from gaussmix.cli import console
    from gaussmix.cli.segment.listing import say_series
    from gaussmix.cli.segment.work import Segmenter, say_summary

    if options.list_series:
        say_series(images, json)
        return 0
    segmenter = Segmenter(images, options, force, seed, threads)
    if len(images) == 1:
        with console.progress_bars():
            summary = segmenter.run(images[0], output or outputs.default_folder(images[0], force))
        (console.say_json if json else say_summary)(summary)
        return 0
    folder = output or outputs.default_folder(Path("segments"), force)
    summaries = segmenter.run_each(folder, quiet=json)
    if json:
        console.say_json(summaries)
    if failed := sum("error" in summary for summary in summaries):
        complain(f"{failed} of {len(images)} images failed.")
    return int(failed > 0)
