"""The work of `gaussmix background`: each frame in turn, and an account of how far it got."""

import signal
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaussmix.checks import Array
from gaussmix.cli import complain, console, describe, outputs
from gaussmix.io.layers import painted
from gaussmix.io.video import Video, open_video, read_ahead
from gaussmix.io.video_frames import read_still
from gaussmix.io.video_results import ResultWriter, result_names, to_bytes
from gaussmix.io.video_truth import Score, open_truth
from gaussmix.kernels.threads import thread_count
from gaussmix.progress import track
from gaussmix.video.frames import check_clip
from gaussmix.video.objects import Tracker
from gaussmix.video.subtractor import BackgroundSubtractor

if TYPE_CHECKING:
    from gaussmix.cli.background.command import Options

_STATE = "state.npz"


@dataclass
class Outcome:
    """How far the work got, and what stopped it short."""

    frames: int = 0
    seconds: float = 0.0
    tracks: int = 0
    stopped: BaseException | None = None


def make_subtractor(options: "Options", threads: int | None) -> BackgroundSubtractor:
    given: dict[str, Any] = {
        "history": options.history,
        "threshold": options.threshold,
        "hold": options.hold,
        "min_area": options.min_area,
        "shadows": False if options.no_shadows else None,
        "stabilize": False if options.no_stabilize else None,
        "roi": options.roi and painted(read_still(options.roi)),
    }
    given = {name: value for name, value in given.items() if value is not None}
    if not (resume := options.resume):
        return BackgroundSubtractor(**given, n_jobs=threads)
    if given:
        raise ValueError(f"--resume uses the saved options, so {min(given)} cannot be set too.")
    subtractor = BackgroundSubtractor.load(resume, thread_count(threads))
    if subtractor.options.bgr:
        raise ValueError(f"{resume} expects BGR frames, and this command reads RGB.")
    return subtractor


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C until the block ends, so that every file holds the same frames."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


def learn(source: Video, subtractor: BackgroundSubtractor) -> Array | None:
    """Fit to the frames up to any bad one, and return the empty scene.

    The pass that makes the masks meets that frame too, and reports it.
    """

    def good_frames() -> Generator[Array, None, None]:
        with suppress(ValueError), closing(read_ahead(source.frames)) as frames:
            for pixels in check_clip(frame.pixels for frame in frames):
                yield pixels
                advance(1)

    with track("Learning the scene", source.count) as advance, closing(good_frames()) as frames:
        first = next(frames, None)
        return None if first is None else subtractor.fit(chain([first], frames)).background()


def process(
    source: Video,
    subtractor: BackgroundSubtractor,
    writer: ResultWriter,
    score: Score | None,
    scene: Array | None,
) -> Outcome:
    """Work through the frames until they end, one is bad, or the user interrupts.

    `scene` is the empty scene, if it was learned beforehand.
    """
    done, tracker = Outcome(), Tracker()
    with track("Frames", source.count) as advance, closing(read_ahead(source.frames)) as frames:
        try:
            for index, frame in enumerate(frames):
                with ExitStack() as step:
                    if index > 1:  # the first two may wait for the compiler
                        step.enter_context(_uninterrupted())
                    mask = _apply(subtractor, frame.pixels, source, index)
                    step.enter_context(_uninterrupted())
                    if score:
                        score.add(index, mask)
                    objects = subtractor.objects()
                    shown = frame._replace(pixels=to_bytes(frame.pixels, subtractor.value_range_))
                    writer.write(index, shown, mask, objects, tracker.update(objects))
                    done = Outcome(index + 1, frame.time, tracker.count)
                advance(1)
        except (ValueError, KeyboardInterrupt) as error:
            done.stopped = error
    if done.frames:
        image = subtractor.background() if scene is None else scene
        writer.write_background(  # PNG writers keep 16 bits only for grey
            to_bytes(image, subtractor.value_range_) if image.ndim == 3 else image
        )
    return done


def _apply(subtractor: BackgroundSubtractor, pixels: Array, source: Video, index: int) -> Array:
    try:
        return subtractor.apply(pixels)
    except ValueError as error:
        raise ValueError(f"{source.files[index]}: {error}") if source.files else error from None


def run(
    video: Path,
    options: "Options",
    subtractor: BackgroundSubtractor,
    folder: Path,
    force: bool,
    json: bool,
) -> int:
    """Write the results, and return the exit code."""
    if video.is_dir() and folder.exists() and folder.samefile(video):
        raise ValueError(f"{folder} holds the frames; choose another place with -o.")
    inputs = [path for path in (video, options.truth, options.roi, options.resume) if path]
    names = result_names(folder, options.png) + [_STATE] * options.save_state
    with ExitStack() as stack:
        source = stack.enter_context(open_video(video, options.fps))
        score = scene = None
        if truth := options.truth:
            score = Score(stack.enter_context(open_truth(truth, source, options.truth_from)))
        draft = stack.enter_context(outputs.results_folder(folder, names, inputs, force))
        with ResultWriter(draft, source, options.png) as writer, console.progress_bars():
            repeatable = video.is_file() or video.is_dir()  # a pipe is read once
            if repeatable and not (options.live or options.resume):
                with (
                    open_video(video, options.fps) as preview,
                    warnings.catch_warnings(action="ignore"),
                ):
                    scene = learn(preview, subtractor)
            done = process(source, subtractor, writer, score, scene)
            if not done.frames:
                raise done.stopped or ValueError(f"{video} has no frames.")
        if options.save_state:
            subtractor.save(draft / _STATE)
        files = sorted(path.name for path in draft.iterdir())
    return report(done, score, folder, files, json)


def report(done: Outcome, score: Score | None, folder: Path, files: list[str], json: bool) -> int:
    interrupted = isinstance(done.stopped, KeyboardInterrupt)
    reason = describe(done.stopped) if isinstance(done.stopped, ValueError) else None
    reason = "Interrupted." if interrupted else reason
    scores = score.summary() if score else {}
    if json:
        summary = {"frames": done.frames, "seconds": done.seconds, "tracks": done.tracks}
        console.say_json(summary | scores | {"stopped": reason, "folder": folder, "files": files})
    else:
        console.say(f"Frames: {done.frames:,} ({done.seconds:.1f} s). Tracks: {done.tracks:,}.")
        if score and score.frames:
            line = "Precision {precision:.3f}, recall {recall:.3f}, F-measure {f_measure:.3f}"
            console.say(f"{line.format(**scores)}, on {score.frames:,} frames.")
        console.say(f"Wrote {', '.join(files)} in {folder}")
    if reason:
        complain(
            f"{reason} Stopped after frame {done.frames - 1} ({done.seconds:.2f} s); "
            f"the results up to there are in {folder}."
        )
        return 130 if interrupted else 1
    if score and not score.frames:
        complain("No true mask belongs to a frame of this video, so there is no score.")
        return 1
    return 0
