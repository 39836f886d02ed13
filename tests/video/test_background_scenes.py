"""The defaults on each thing that breaks a plain mixture."""

import numpy as np
import pytest
import video_scenes as scenes
from video_scenes import Stage, f_measure

from gaussmix import BackgroundSubtractor


def watch(frames, **options):
    subtractor = BackgroundSubtractor(**options)
    masks, truths = zip(*[(subtractor.apply(frame), truth) for frame, truth in frames], strict=True)
    return np.array(masks), np.array(truths), subtractor


def score(frames, **options):
    masks, truths, _ = watch(frames, **options)
    return f_measure(masks[-35:], truths[-35:])


@pytest.mark.parametrize("scene", scenes.SCENES)
def test_the_defaults_beat_the_bare_mixture(scene):
    frames = list(scene(Stage(seed=1)))
    found = score(frames)
    assert found > 0.93
    assert found > score(frames, refine=False)


@pytest.mark.parametrize("scene", scenes.SCENES)
@pytest.mark.parametrize(("zoom", "noise"), [(0.6, 0.0), (1.0, 7.0), (1.9, 3.0)])
def test_other_sizes_and_noise(scene, zoom, noise):
    assert score(scene(Stage(zoom, noise, seed=2))) > 0.8


def test_shadows_are_marked_unless_turned_off():
    stage = Stage()
    frames = list(scenes.shadow(stage))
    shade = stage.oval(scenes.crossing(50, 30) + 24, 88, 27, 7) & ~frames[50][1]
    assert np.mean(watch(frames)[0][50][shade] == 127) > 0.9
    masks = watch(frames, shadows=False)[0]
    assert np.mean(masks[50][shade] == 255) > 0.9
    assert 127 not in masks


@pytest.mark.parametrize("level", [40, 95, 170])
def test_a_plain_grey_object_on_textured_ground_is_no_shadow(level):
    stage, subtractor = Stage(), BackgroundSubtractor()
    grey = stage.ground[..., [1, 1, 1]]
    for _ in range(20):
        subtractor.apply(stage.film(grey)[..., 0])
    grey[inside := stage.oval(80, 80)] = level
    assert f_measure(subtractor.apply(stage.film(grey)[..., 0]), inside) > 0.85


def test_a_stopped_object_joins_the_background_after_hold():
    masks, truths, _ = watch(scenes.stopping(Stage()), history=100, hold=100)
    assert f_measure(masks[190], truths[190]) > 0.5
    assert not (masks[-1] == 255).any()


def test_a_ghost_leaves_the_background_image():
    stage = Stage()
    subtractor = watch(scenes.ghost(stage))[2]
    assert np.abs(subtractor.background() - stage.ground)[stage.oval(25, 70)].mean() < 3


@pytest.mark.parametrize(("reach", "start"), [(15, 90), (12, 96)])
def test_an_object_that_leaves_the_frame_joined_to_its_ghost_is_seen(reach, start):
    stage, frames = Stage(), []
    paint = 128 + 110 * np.sign(np.dstack([stage.blur(2.0) for _ in range(3)]))
    for t in range(14):
        inside = (np.abs(stage.x - 80) < reach) & (np.abs(stage.y - start - 3 * t) < 22)
        picture = np.where(inside[..., None], np.roll(paint, 3 * t, axis=0), stage.ground)
        frames.append((stage.film(picture), inside))
    masks, truths, _ = watch(frames)
    for mask, truth in zip(masks[1:], truths[1:], strict=True):
        assert (mask[truth] == 255).mean() > 0.7


@pytest.mark.parametrize("event", ["cut", "cut within borders", "black start", "knock"])
def test_it_recovers_when_the_scene_changes_for_good(event):
    stage = Stage()
    stage.ground *= (borders := (np.abs(stage.y - 60) < 45)[..., None] | ("borders" not in event))
    before = {
        "cut within borders": Stage(seed=5).ground[::-1, :, ::-1] * borders,
        "cut": Stage(seed=5).ground[::-1, :, ::-1],
        "black start": np.zeros_like(stage.ground),
        "knock": np.roll(stage.ground, (4, -7), (0, 1)),
    }[event]
    earlier = [(stage.film(before), np.zeros(stage.shape, bool)) for _ in range(60)]
    masks, truths, subtractor = watch([*earlier, *scenes.plain(stage, 60)])
    assert not (masks[75:120] == 255).any()
    assert f_measure(masks[120:], truths[120:]) > 0.95
    assert np.abs(subtractor.background() - stage.ground).mean() < 3


def after_learning(stage, pictures, grey):
    """The foreground of each picture, once the stage's ground has been learned."""
    frames = map(stage.film, [*[stage.ground] * 30, *pictures])
    return watch((frame[..., 1] if grey else frame, None) for frame in frames)[0][30:] == 255


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("ground", ["textured", "plain"])
@pytest.mark.parametrize(("colour", "pattern"), [((40, 45, 25), 6), ((225, 225, 225), 0)])
@pytest.mark.parametrize("way", ["half", "most", "sliding", "middle"])
def test_an_object_may_fill_most_of_the_frame(way, colour, pattern, ground, grey):
    stage = Stage()
    if ground == "plain":
        stage.ground[:] = 140, 130, 118
    coat = colour + pattern * stage.blur(2.0)[..., None]
    places = {
        "half": [stage.x < 84] * 18,
        "most": [stage.y > 20] * 18,
        "sliding": [stage.x < min(10 * t, 130) for t in range(1, 19)],
        "middle": [(np.abs(stage.x - 80) < 66) & (np.abs(stage.y - 60) < 48)] * 18,
    }[way]
    pictures = [np.where(place[..., None], coat, stage.ground) for place in places]
    found = after_learning(stage, [*pictures, stage.ground, stage.ground], grey)
    assert min(map(f_measure, 255 * found[:18], places)) > 0.7  # some of a dark coat is shadow
    assert not found[18:].any()


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("light", ["dim", "bright", "half", "window", "haze", "soft on plain"])
def test_light_on_most_of_the_frame_is_no_object(light, grey):
    stage = Stage()
    if "plain" in light:
        stage.ground[:] = 140, 130, 118
    x, y, ground = stage.x[..., None], stage.y[..., None], stage.ground
    picture = {
        "dim": 0.25 * ground,
        "bright": 1.9 * ground,
        "half": np.where(x < 100, 1.4, 1) * ground,
        "window": np.where((x > 100) & (y < 50), 1, 0.5) * ground,
        "haze": 0.6 * ground + 80,
        "soft on plain": (1 + 0.5 / (1 + np.exp((x - 100) / 12))) * ground,
    }[light]
    assert after_learning(stage, [picture] * 8, grey).mean() < 0.01


@pytest.mark.parametrize("width", [60, 120])
def test_a_large_object_that_was_there_from_the_start_leaves_no_ghost(width):
    stage = Stage()
    ground, stage.ground = stage.ground, np.where(stage.x[..., None] < width, 40, stage.ground)
    assert not after_learning(stage, [ground] * 10, grey=False)[5:].any()


def test_a_moment_of_blindness_costs_nothing():
    stage = Stage()
    stage.walker(picture := stage.ground.copy(), 80)
    found = after_learning(stage, [*[Stage(seed=5).ground[::-1] * 0.7] * 2, picture], grey=False)
    assert f_measure(255 * found[-1], stage.oval(80, 70)) > 0.95


def test_a_large_object_is_neither_light_nor_shake():
    stage, other = Stage(), Stage(seed=3).ground[..., ::-1] * 0.6
    subtractor = watch(scenes.plain(stage, 60), stabilize=True)[2]
    for left in range(0, 90, 3):
        picture, truth = stage.ground.copy(), np.zeros(stage.shape, bool)
        picture[45:, left : left + 70], truth[45:, left : left + 70] = other[:75, :70], True
        assert f_measure(subtractor.apply(stage.film(picture)), truth) > 0.95


@pytest.mark.parametrize("scene", [scenes.foliage, scenes.jolts, scenes.shimmer])
@pytest.mark.parametrize("seed", range(3))
def test_hard_scenes_hold_under_any_noise(scene, seed):
    assert score(scene(Stage(seed=seed))) > 0.88
