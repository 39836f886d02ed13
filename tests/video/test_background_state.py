import json
from pathlib import Path

import numpy as np
import pytest
import video_scenes as scenes
from video_scenes import Stage, f_measure

from gaussmix import BackgroundSubtractor
from gaussmix.storage import archives

SAVED = Path(__file__).parents[1] / "saved" / "background-1.npz"


def knocked(stage):
    """The camera settles elsewhere while the light changes, so the model has to move."""
    for t, (frame, truth) in enumerate(scenes.exposure(stage)):
        yield np.roll(frame, 3 * (t > 5), axis=1), truth


@pytest.mark.parametrize(
    "scene", [knocked, scenes.shake, scenes.switch, scenes.shadow, scenes.exposure]
)
@pytest.mark.parametrize("refine", [True, False])
def test_resuming_at_any_frame_matches_an_unbroken_run(tmp_path, scene, refine):
    stage = Stage(0.45)
    options = {"refine": refine, "roi": stage.x > 9, "history": 50}
    unbroken, broken = BackgroundSubtractor(**options), BackgroundSubtractor(**options)
    for t, (frame, _) in enumerate(scene(stage)):
        if t < 3 or t % 5 == 1:
            broken.save(tmp_path / "state")
            broken = BackgroundSubtractor.load(tmp_path / "state")
            assert not t or broken.objects() == unbroken.objects()
        assert np.array_equal(broken.apply(frame), unbroken.apply(frame))
    assert np.array_equal(broken.foreground_probability(), unbroken.foreground_probability())
    assert np.array_equal(broken.background(), unbroken.background())
    assert broken.n_frames_ == 70


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens(version):
    stage = Stage(0.25)
    subtractor = BackgroundSubtractor.load(SAVED.with_name(f"background-{version}.npz"))
    assert subtractor.n_frames_ == 40
    assert np.abs(subtractor.background() - stage.ground).mean() < 1
    frames, truths = zip(*list(scenes.plain(stage))[40:], strict=True)
    assert f_measure([subtractor.apply(frame) for frame in frames], truths) > 0.9


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda h, a: h.update(version=3), "newer format"),
        (lambda h, a: h.update(format="other"), "not a gaussmix"),
        (lambda h, a: h["options"].update(history=-1), "damaged: history"),
        (lambda h, a: h["options"].update(colour=1), "damaged"),
        (lambda h, a: h["scene"].update(shift=[900, 0]), "shift is out of range"),
        (lambda h, a: h["scene"].update(height=10**9), "pixels"),
        (lambda h, a: a.pop("mask"), "mask is missing"),
        (lambda h, a: a.update(weights=a["weights"][1:]), "wrong shape"),
        (lambda h, a: a["components"].fill(np.nan), "out of range"),
        (lambda h, a: a.update(roi=np.array([print])), "damaged"),
    ],
)
def test_damage_is_named(tmp_path, spoil, message):
    with np.load(SAVED) as file:
        arrays = dict(file)
    header = json.loads(bytes(arrays.pop("header")))
    spoil(header, arrays)
    np.savez(
        tmp_path / "bad.npz", header=np.frombuffer(json.dumps(header).encode(), "u1"), **arrays
    )
    with pytest.raises(ValueError, match=message):
        BackgroundSubtractor.load(tmp_path / "bad.npz")


def test_cut_foreign_and_oversized_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / "cut.npz").write_bytes(SAVED.read_bytes()[:3000])
    np.savez(tmp_path / "other.npz", x=[1])
    monkeypatch.setattr(archives, "BACKGROUND_STATE_BYTES", 1000)
    for path, message in [
        ("cut.npz", "cut short"),
        ("other.npz", "not a gaussmix"),
        (SAVED, "more than"),
    ]:
        with pytest.raises(ValueError, match=message):
            BackgroundSubtractor.load(tmp_path / path)
