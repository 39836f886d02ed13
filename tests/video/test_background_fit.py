"""Learning the empty scene from a whole clip."""

import tracemalloc

import numpy as np
import pytest
import video_scenes as scenes
from video_scenes import Stage, f_measure

from gaussmix import BackgroundSubtractor
from gaussmix.video.clip import MOST_FRAMES, sample_clip


def fitted(scene, **options):
    frames, truths = zip(*scene, strict=True)
    return BackgroundSubtractor(**options).fit(iter(frames)), frames, truths


@pytest.mark.parametrize("scene", [*scenes.SCENES, scenes.foliage, scenes.jolts])
def test_every_scene_holds_after_a_fit(scene):
    subtractor, frames, truths = fitted(scene(Stage(seed=1)))
    masks = [subtractor.apply(frame) for frame in frames]
    assert f_measure(masks[-35:], truths[-35:]) > 0.9


@pytest.mark.parametrize("scene", [scenes.never_empty, scenes.ghost, scenes.stopping])
def test_the_empty_scene_is_clean(scene):
    subtractor, *_ = fitted(scene(stage := Stage()))
    assert np.quantile(np.abs(subtractor.background() - stage.ground), 0.998) < 12


@pytest.mark.parametrize("scene", [scenes.never_empty, scenes.ghost])
def test_objects_are_found_in_the_first_frame(scene):
    subtractor, frames, truths = fitted(scene(Stage()))
    assert subtractor.n_frames_ == 0
    assert f_measure(subtractor.apply(frames[0]), truths[0]) > 0.9


def test_grey_frames_of_12_bits():
    stage = Stage()
    frames = [(16 * f[..., 0].astype(np.uint16), t) for f, t in scenes.ghost(stage)]
    subtractor, *_ = fitted(frames)
    assert np.abs(subtractor.background() / 16 - stage.ground[..., 0]).mean() < 1.5


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 40), (1, 20, 30, 3), (70, 16, 16, 3)])
@pytest.mark.parametrize("refine", [True, False])
def test_tiny_and_short_clips(shape, refine):
    clip = np.full(shape, 77, np.uint8)
    subtractor = BackgroundSubtractor(refine=refine).fit(clip)
    assert np.array_equal(subtractor.background(), clip[0])
    assert not subtractor.apply(clip[0]).any()


def test_a_fit_forgets_what_came_before_and_can_be_saved(tmp_path):
    first, frames, _ = fitted(scenes.ghost(Stage(0.5)))
    second = BackgroundSubtractor()
    second.apply(np.zeros((9, 9), np.uint8))
    second.fit(frames).save(tmp_path / "state.npz")
    second = BackgroundSubtractor.load(tmp_path / "state.npz")
    assert all(np.array_equal(first.apply(frame), second.apply(frame)) for frame in frames)


def test_a_long_clip_in_one_reused_buffer_takes_bounded_memory():
    def clip(count):
        buffer = np.empty((60, 80, 1), np.uint16)
        for index in range(count):
            buffer[:] = index
            yield buffer

    tracemalloc.start()
    kept = [int(moment.frame[0, 0, 0]) for moment in sample_clip(clip(20_000))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * MOST_FRAMES * 9600
    assert kept[0] == 0
    assert 0 < min(np.diff(kept)) <= max(np.diff([*kept, 20_000])) < 20_000 / 16


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "at least one frame"),
        ("street.mp4", "not a path"),
        (np.zeros((20, 30, 3), np.uint8), "one colour frame"),
        ([np.zeros((20, 30), np.uint8), np.zeros((20, 31), np.uint8)], "Frame 1 is 31x20"),
    ],
)
def test_what_is_no_clip(frames, message):
    with pytest.raises(ValueError, match=message):
        BackgroundSubtractor().fit(frames)
