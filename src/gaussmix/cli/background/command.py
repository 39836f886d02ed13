"""The options of `gaussmix background`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaussmix.cli import outputs
from gaussmix.cli.options import Force, Json, OutputFolder, Threads


@Parameter(name="*")
@dataclass(frozen=True)
class Options:
    """What to read and write, and how to tell objects from the background."""

    live: bool = False
    """Let no mask use later frames. By default, the whole video first shows the empty scene."""
    png: bool = False
    """Write the masks as a folder of PNG files, in place of masks.mkv."""
    truth: Path | None = None
    """True masks to score against: a folder of images, a video or an .npz file."""
    truth_from: int | None = None
    """The number that the names of the true masks give to the first frame."""
    roi: Path | None = None
    """An image of the frames' size, black or transparent where nothing is wanted."""
    fps: float | None = None
    """Frames a second. By default the input's own times, or else 25."""
    history: int | None = None
    """About how many frames the background remembers (500)."""
    threshold: float | None = None
    """Standard deviations at which a pixel has changed (3.5). Lower finds fainter objects."""
    hold: int | None = None
    """About how many frames a stopped object stays foreground (1500)."""
    min_area: int | None = None
    """The fewest pixels in an object. By default it follows the frame's size."""
    no_shadows: bool = False
    """Count shadows as objects. Use it for thermal video."""
    no_stabilize: bool = False
    """Do not follow a shaking camera."""
    save_state: bool = False
    """Also write state.npz, for --resume."""
    resume: Path | None = None
    """Start from an earlier state.npz, with its options. This implies --live."""


def background(
    video: Annotated[Path, Parameter(help="A video file, a TIFF stack, or a folder of frames.")],
    /,
    *,
    output: OutputFolder = None,
    options: Options = Options(),
    threads: Threads = None,
    force: Force = False,
    json: Json = False,
) -> int:
    from gaussmix.cli.background import work

    if options.fps is not None and not 1e-5 <= options.fps <= 1e7:
        raise ValueError(f"--fps must be from 0.00001 to 10,000,000; got {options.fps:g}.")
    subtractor = work.make_subtractor(options, threads)
    folder = output or outputs.default_folder(video, force)
    return work.run(video, options, subtractor, folder, force, json)
