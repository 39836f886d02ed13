import gc
import pickle
import sys

import numpy as np
import pytest
import video_scenes as scenes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from video_scenes import Stage, f_measure

from gaussmix import BackgroundSubtractor
from gaussmix.video import model
from gaussmix.video.kernels.masks import box
from gaussmix.video.objects import MovingObject, Tracker, measure

FRAMES, TRUTHS = map(np.array, zip(*scenes.plain(Stage(0.55)), strict=True))
quick = settings(derandomize=True, deadline=None, max_examples=25)


def masks_of(frames, **options):
    subtractor = BackgroundSubtractor(**options)
    return np.array([subtractor.apply(frame) for frame in frames])


def test_a_pixel_learns_the_running_mean_of_its_values():
    frames = np.random.default_rng(0).integers(98, 103, (40, 9, 70, 3), dtype=np.uint8)
    subtractor = BackgroundSubtractor(refine=False)
    for frame in frames:
        assert not subtractor.apply(frame).any()
    assert np.abs(subtractor.background() - frames.mean(axis=0)).max() < 0.501


def test_weights_follow_how_often_each_colour_is_seen_and_unused_components_die():
    subtractor = BackgroundSubtractor(refine=False)
    for t in range(400):
        subtractor.apply(np.full((2, 2, 3), 200 if t % 4 == 3 else 50, np.uint8))
    weights = subtractor._pipeline.model.arrays()["weights"][:, 0, 0]
    assert weights == pytest.approx([0.75, 0.25, 0, 0, 0], abs=0.02)
    for _ in range(400):
        subtractor.apply(np.full((2, 2, 3), 200, np.uint8), 0.02)
    assert np.count_nonzero(subtractor._pipeline.model.arrays()["weights"][:, 0, 0]) == 1


def test_bgr_alpha_strides_and_pickling_change_nothing():
    wanted = masks_of(FRAMES)
    assert np.array_equal(masks_of(FRAMES[..., ::-1], bgr=True), wanted)
    assert np.array_equal(masks_of(FRAMES[..., [0, 1, 2, 0]]), wanted)
    subtractor = BackgroundSubtractor(bgr=True)
    subtractor.apply(FRAMES[0, ..., ::-1])
    assert np.array_equal(subtractor.background(), FRAMES[0, ..., ::-1])
    copy = pickle.loads(pickle.dumps(subtractor))
    assert np.array_equal([copy.apply(frame[..., ::-1]) for frame in FRAMES[1:]], wanted[1:])


@pytest.mark.parametrize(("gain", "pedestal"), [(257, 0), (16, 0), (4, 0), (2, 7000)])
def test_sixteen_bit_frames_of_any_range(gain, pedestal):
    frames = FRAMES[..., 1].astype(np.uint16) * gain + pedestal
    subtractor = BackgroundSubtractor()
    assert f_measure([subtractor.apply(frame.astype(">u2")) for frame in frames], TRUTHS) > 0.9
    image = subtractor.background()
    assert (image.dtype, image.shape) == (np.uint16, frames.shape[1:])
    assert np.abs(image - frames[:30].mean(axis=0)).mean() < gain


def test_sixteen_bit_frames_that_fade_in():
    frames, subtractor = FRAMES[..., 1].astype(np.uint16) * 16, BackgroundSubtractor()
    for light in np.geomspace(0.1, 1, 30):
        subtractor.apply((frames[0] * light).astype(np.uint16))
    masks = [subtractor.apply(frame) for frame in frames]
    assert subtractor.value_range_ == (0, 4095)
    assert f_measure(masks, TRUTHS) > 0.9


@pytest.mark.parametrize("refine", [True, False])
def test_threads_do_not_change_the_masks(monkeypatch, refine):
    frames = [frame for frame, _ in scenes.shake(Stage(0.7))]
    wanted = masks_of(frames, n_jobs=1, refine=refine)
    monkeypatch.setattr(model, "band_count", lambda *_: 5)
    assert np.array_equal(masks_of(frames, n_jobs=5, refine=refine), wanted)


@quick
@given(st.integers(1, 40), st.integers(1, 140), st.sampled_from([(), (3,)]), st.booleans())
def test_any_frame_size(height, width, channels, refine):
    frames = np.random.default_rng(width).integers(0, 256, (8, height, width, *channels), np.uint8)
    masks = masks_of(frames, refine=refine)
    assert (masks.shape, masks.dtype) == ((8, height, width), np.uint8)
    assert set(np.unique(masks)) <= {0, 127, 255}
    assert not masks_of([frames[0]] * 8, refine=refine).any()


def test_region_of_interest():
    roi = np.zeros(TRUTHS.shape[1:], bool)
    roi[:, 40:] = True
    masks = masks_of(FRAMES, roi=roi)
    assert not masks[:, ~roi].any()
    assert f_measure(masks, TRUTHS & roi) > 0.95


def test_learning_rates_of_zero_and_one():
    subtractor = BackgroundSubtractor()
    for frame in FRAMES[:30]:
        subtractor.apply(frame, -1)
    subtractor.apply(FRAMES[29], 0)
    frozen = subtractor.background()
    for _ in range(100):
        mask = subtractor.apply(FRAMES[50], 0)
    assert f_measure(mask, TRUTHS[50]) > 0.95
    assert np.array_equal(subtractor.background(), frozen)
    assert not subtractor.apply(FRAMES[50], 1).any()
    assert np.array_equal(subtractor.background(), FRAMES[50])


def test_probability_and_objects_describe_the_last_frame():
    subtractor = BackgroundSubtractor()
    for frame in FRAMES[:50]:
        mask = subtractor.apply(frame)
    probability = subtractor.foreground_probability()
    assert probability.dtype == np.float32
    assert probability[TRUTHS[49]].mean() > 0.85 > 0.02 > probability[~TRUTHS[49]].mean()
    (found,) = subtractor.objects()
    assert found.area == np.sum(mask == 255)
    assert found.centroid == pytest.approx(ndimage.center_of_mass(TRUTHS[49])[::-1], abs=0.5)


@quick
@given(st.integers(1, 30), st.integers(1, 150), st.floats(0, 1), st.integers(0, 8))
def test_regions_and_box_filters_match_scipy(height, width, density, radius):
    mask = (np.random.default_rng(height).random((height, width)) < density) * np.uint8(255)
    arrays = model.PixelMixtures(height, width, 2, np.dtype(np.uint8), 1)
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    wanted = [
        ((x.start, y.start, x.stop - x.start, y.stop - y.start), np.sum(labels == i))
        for i, (y, x) in enumerate(ndimage.find_objects(labels), 1)
    ]
    assert sorted(found[:2] for found in measure(arrays.runs(mask, True)[0])) == sorted(wanted)
    assert len(measure(arrays.runs(mask, False)[0])) == ndimage.label(mask == 0)[1]
    arrays.plane(0)[:] = mask
    arrays.each_band(
        lambda b: box(arrays.planes, 0, 1, 2, 0.0, radius, width, b.sums, *b.rows), model.LIGHT
    )
    means = ndimage.uniform_filter(mask.astype(float), 2 * radius + 1, mode="nearest")
    assert np.abs(arrays.plane(1) - means).max() < 0.501
    assert np.array_equal(arrays.plane(2), ndimage.maximum_filter(mask, 2 * radius + 1))


def test_tracks_survive_a_crossing_and_a_gap():
    def at(x, y):
        return MovingObject((x - 5, y - 5, 10, 10), 100, (x, y))

    tracker = Tracker()
    for t in range(20):
        seen = [] if t in (9, 10, 11) else [at(6 * t, 50), at(120 - 6 * t, 53)]
        assert tracker.update(seen) == [1, 2][: len(seen)]
    assert tracker.update([at(500, 500)]) == [3]


def test_memory_is_flat_over_ten_thousand_frames():
    frames, subtractor, tracker = FRAMES[:, 20:52, :48].copy(), BackgroundSubtractor(), Tracker()

    def used_after(count):
        for t in range(count):
            subtractor.apply(frames[t % len(frames)])
            if t % 10 == 0:
                tracker.update(subtractor.objects())
        gc.collect()
        # Python keeps up to 4,096 names that C code has looked up, and they would count as growth.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        return sys.getallocatedblocks(), len(pickle.dumps((subtractor, tracker)))

    (objects, size), (objects_later, size_later) = used_after(500), used_after(9500)
    assert objects_later - objects < 300
    assert size_later - size < 2000


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda s: s.apply(FRAMES[0, :10]), "Frame 1 is 88x10 8-bit colour, but earlier"),
        (lambda s: s.apply(FRAMES[0, ..., 0]), "8-bit grey, but"),
        (lambda s: s.apply(FRAMES[0] / 255), "uint8 or uint16"),
        (lambda s: s.apply(FRAMES), "shape"),
        (lambda s: s.apply(None), "ended"),
        (lambda s: s.apply(FRAMES[0, :0]), "from 1 to"),
        (lambda s: s.apply(np.broadcast_to(np.uint8(0), (10**5, 10**5))), "from 1 to"),
        (lambda s: s.apply(FRAMES[0], np.nan), "learning_rate"),
        (lambda _: BackgroundSubtractor().background(), "no frame"),
        (lambda _: BackgroundSubtractor(history=0), "history"),
        (lambda _: BackgroundSubtractor(max_components=9), "at most 8"),
        (lambda _: BackgroundSubtractor(value_range=(5, 5)), "value_range"),
        (lambda _: BackgroundSubtractor(roi=np.zeros((4, 4))), "empty"),
        (lambda _: BackgroundSubtractor(roi=np.ones((4, 4))).apply(FRAMES[0]), "is 4x4"),
    ],
)
def test_bad_input_is_named_and_does_no_harm(act, message):
    subtractor = BackgroundSubtractor()
    subtractor.apply(FRAMES[0])
    with pytest.raises(ValueError, match=message):
        act(subtractor)
    assert not subtractor.apply(FRAMES[1]).any()
    assert subtractor.n_frames_ == 2
