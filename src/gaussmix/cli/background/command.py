"""`gaussmix background`: masks, an overlay and the moving objects of a video."""

import warnings
from contextlib import ExitStack
from pathlib import Path

from gaussmix.cli import outputs
from gaussmix.cli.options import Force, Json, OutputFolder, Threads

_STATE = "state.npz"


def background(
    video: Path,
    /,
    *,
    output: OutputFolder = None,
    live: bool = False,
    png: bool = False,
    truth: Path | None = None,
    truth_from: int | None = None,
    roi: Path | None = None,
    fps: float | None = None,
    history: int | None = None,
    threshold: float | None = None,
    hold: int | None = None,
    min_area: int | None = None,
    no_shadows: bool = False,
    no_stabilize: bool = False,
    save_state: bool = False,
    resume: Path | None = None,
    threads: Threads = None,
    force: Force = False,
    json: Json = False,
) -> int:
    """Separate moving objects from the background of a video.

    Parameters
    ----------
    video
        A video file, a TIFF stack, or a folder of frames.
    live
        Let no mask use later frames. By default, the whole video first shows the empty scene.
    png
        Write the masks as a folder of PNG files, in place of masks.mkv.
    truth
        True masks to score against: a folder of images, a video or an .npz file.
    truth_from
        The number that the names of the true masks give to the first frame.
    roi
        An image of the frames' size, black or transparent where nothing is wanted.
    fps
        Frames a second. By default the input's own times, or else 25.
    history
        About how many frames the background remembers (500).
    threshold
        Standard deviations at which a pixel has changed (3.5). Lower finds fainter objects.
    hold
        About how many frames a stopped object stays foreground (1500).
    min_area
        The fewest pixels in an object. By default it follows the frame's size.
    no_shadows
        Count shadows as objects. Use it for thermal video.
    no_stabilize
        Do not follow a shaking camera.
    save_state
        Also write state.npz, for --resume.
    resume
        Start from an earlier state.npz, with its options. This implies --live.
    """
    from gaussmix.cli import console
    from gaussmix.cli.background import work
    from gaussmix.io.video import open_video
    from gaussmix.io.video_results import ResultWriter, result_names
    from gaussmix.io.video_truth import Score, open_truth

    if fps is not None and not 1e-5 <= fps <= 1e7:
        raise ValueError(f"--fps must be from 0.00001 to 10,000,000; got {fps:g}.")
    given = {
        "history": history,
        "threshold": threshold,
        "hold": hold,
        "min_area": min_area,
        "shadows": False if no_shadows else None,
        "stabilize": False if no_stabilize else None,
    }
    options = {name: value for name, value in given.items() if value is not None}
    subtractor = work.make_subtractor(options, roi, resume, threads)
    folder = output or outputs.default_folder(video, force)
    if video.is_dir() and folder.exists() and folder.samefile(video):
        raise ValueError(f"{folder} holds the frames; choose another place with -o.")
    inputs = [path for path in (video, truth, roi, resume) if path]
    names = result_names(folder, png) + [_STATE] * save_state
    with ExitStack() as stack:
        source = stack.enter_context(open_video(video, fps))
        score = Score(stack.enter_context(open_truth(truth, source, truth_from))) if truth else None
        draft = stack.enter_context(outputs.results_folder(folder, names, inputs, force))
        with ResultWriter(draft, source, png) as writer, console.progress_bars():
            scene = None
            if not (live or resume) and (video.is_file() or video.is_dir()):  # a pipe is read once
                with open_video(video, fps) as preview, warnings.catch_warnings(action="ignore"):
                    scene = work.learn(preview, subtractor)
            done = work.process(source, subtractor, writer, score, scene)
            if not done.frames:
                raise done.stopped or ValueError(f"{video} has no frames.")
        if save_state:
            subtractor.save(draft / _STATE)
        files = sorted(path.name for path in draft.iterdir())
    return work.report(done, score, folder, files, json)
