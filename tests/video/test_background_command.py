import csv
import json
import signal
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
import video_scenes as scenes
from PIL import Image
from video_scenes import Stage, f_measure

from gaussmix import BackgroundSubtractor
from gaussmix.cli import run
from gaussmix.io.video import open_video
from gaussmix.io.video_results import ResultWriter

FRAMES, TRUTHS = (
    np.array(x)[:, :65, :87] for x in zip(*scenes.plain(Stage(0.55), 10), strict=True)
)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(
    name, frames=FRAMES, times=None, codec="ffv1", pixels="bgr0", turn=None, aspect=None, **options
):
    with av.open(name, "w", container_options=options) as file:
        stream = file.add_stream(codec, 25)
        file.metadata["title"], context = "cafe", stream.codec_context
        context.height, context.width, context.pix_fmt = *frames.shape[1:3], pixels
        if times is not None:
            context.time_base = Fraction(1, 1000)
        if aspect:
            context.sample_aspect_ratio = aspect
        if turn:
            stream.set_display_rotation(*turn)
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(array, "rgb24" if array.ndim == 3 else pixels)
            frame.pts = index if times is None else times[index]
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return name


def folder_of(path, images, name="f{}.png", first=1):
    path.mkdir()
    for number, image in enumerate(images, first):
        Image.fromarray(image).save(path / name.format(number))
    return path.name


def decoded(path):
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
        return np.array([f.to_ndarray(format="gray") for f in frames]), [f.time for f in frames]


def expected_masks(frames=FRAMES, live=False):
    subtractor = BackgroundSubtractor() if live else BackgroundSubtractor().fit(frames)
    return np.array([subtractor.apply(frame) for frame in frames])


def command(capsys, *arguments):
    code = run(["background", *arguments, "--json"])
    out, err = capsys.readouterr()
    return code, json.loads(out or "null"), err


def test_an_odd_sized_video_with_a_variable_frame_rate(tmp_path, capsys):
    times = np.cumsum([0, *[40, 100, 17, 33, 250] * 10])[:50].tolist()
    np.savez("truth.npz", frames=np.arange(20, 50), masks=TRUTHS[20:] * np.uint8(255))
    code, summary, _ = command(capsys, film("a b.mkv", times=times), "--truth", "truth.npz")
    out = tmp_path / "a b-gaussmix"
    masks, mask_times = decoded(out / "masks.mkv")
    assert (code, summary["frames"], summary["tracks"]) == (0, 50, 1)
    assert np.array_equal(masks, expected_masks())
    assert summary["f_measure"] == pytest.approx(f_measure(masks[20:], TRUTHS[20:]))
    assert mask_times == decoded(out / "overlay.mp4")[1] == [t / 1000 for t in times]
    with av.open(str(out / "overlay.mp4")) as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 88, 66)
    data = (out / "overlay.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    row = list(csv.DictReader((out / "objects.csv").read_text().splitlines()))[-1]
    assert (row["frame"], row["track"], float(row["time"])) == ("49", "1", times[49] / 1000)
    assert int(row["area"]) == np.sum(masks[49] == 255)
    with Image.open(out / "background.png") as image:
        assert np.abs(image - FRAMES[:10].mean(axis=0)).mean() < 2


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)]
)
def test_rotation_tags(tmp_path, degrees, mirrored):
    film("a.mov", FRAMES[:2], codec="png", pixels="rgb24", turn=(degrees, mirrored))
    wanted = np.rot90(FRAMES[0], degrees // 90)
    with open_video(tmp_path / "a.mov") as video:
        assert np.array_equal(next(video.frames).pixels, wanted[:, ::-1] if mirrored else wanted)


def times_of(path):
    with open_video(path) as video:
        return [frame.time for frame in video.frames]


@pytest.mark.parametrize("suffix", ["avi", "asf", "mp4", "mkv", "ts"])
@pytest.mark.parametrize(("codec", "b_frames"), [("libx264", 0), ("libx264", 3), ("mpeg4", 2)])
def test_b_frames_and_dropped_frames_keep_their_times(tmp_path, suffix, codec, b_frames):
    places = [*range(20), *range(30, 50)]
    with av.open(name := f"a.{suffix}", "w") as file:
        stream = file.add_stream(codec, 25, {"bf": str(b_frames)}, width=86, height=64)
        for place in places:
            frame = av.VideoFrame.from_ndarray(FRAMES[place], "rgb24")
            frame.pts = place
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    assert times_of(tmp_path / name) == pytest.approx(np.divide(places, 25))


def test_a_title_that_is_not_utf8(tmp_path):
    path = tmp_path / film("a.avi", FRAMES[:3])
    before, after = path.read_bytes().split(b"cafe")
    path.write_bytes(before + "café".encode("latin-1") + after)
    assert times_of(path) == pytest.approx([0, 0.04, 0.08])


def test_a_copy_of_an_avi_keeps_its_times(tmp_path):
    film("a.avi", codec="libx264", pixels="yuv444p")
    with av.open("a.avi") as source, av.open("a.mp4", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream, packet.pts = stream, packet.dts
            copy.mux(packet)
    assert times_of(tmp_path / "a.mp4") == pytest.approx(np.arange(50) / 25)


@pytest.mark.parametrize(
    ("kind", "notes"),
    [
        ("imagej", {"finterval": 1.5, "tunit": "min", "cf": 0, "c0": -5, "c1": 0.5}),
        ("ome", {"TimeIncrement": 90_000, "TimeIncrementUnit": "ms"}),
    ],
)
def test_a_time_lapse_keeps_its_interval_and_plays_fast(tmp_path, capsys, kind, notes):
    frames = FRAMES[:5, ..., 1]
    tifffile.imwrite("a.tif", frames, metadata={"axes": "TYX", **notes}, **{kind: True})
    assert np.array_equal(frames_of(tmp_path / "a.tif"), frames)
    assert command(capsys, "a.tif", "-o", "out")[1]["seconds"] == pytest.approx(360)
    assert decoded("out/masks.mkv")[1] == pytest.approx(90 * np.arange(5))
    assert decoded("out/overlay.mp4")[1] == pytest.approx(np.arange(5) / 25)


def test_a_folder_in_natural_order_with_png_masks(tmp_path, capsys):
    name = folder_of(tmp_path / "frames", FRAMES)
    (tmp_path / name / "._f1.png").write_text("left by macOS")
    (tmp_path / name / "notes.txt").touch()
    truth = folder_of(tmp_path / "truth", TRUTHS[30:], "gt{:04}.png", 31)
    code, summary, _ = command(capsys, name, "-o", "out", "--png", "--truth", truth, "--fps", "10")
    masks = [np.array(Image.open(path)) for path in sorted(tmp_path.glob("out/masks/*"))]
    assert (code, summary["seconds"], summary["scored_frames"]) == (0, 4.9, 20)
    assert np.array_equal(masks, expected_masks())
    assert summary["f_measure"] == pytest.approx(f_measure(masks[30:], TRUTHS[30:]))
    assert "--truth-from" in command(capsys, film("a.mkv"), "--truth", truth)[2]
    again = command(capsys, "a.mkv", "--truth", truth, "--truth-from", "1")[1]
    assert again["f_measure"] == summary["f_measure"]


def test_sixteen_bit_video_and_stack(tmp_path, capsys):
    frames = FRAMES[..., 1].astype(np.uint16) * 16
    first, *others = map(Image.fromarray, frames)
    first.save("a.tif", save_all=True, append_images=others)
    assert command(capsys, "a.tif", "-o", "one")[0] == 0
    assert np.array_equal(decoded("one/masks.mkv")[0], expected_masks(frames))
    summary = command(capsys, film("a.mkv", frames, pixels="gray16le"), "--truth", "one/masks.mkv")[
        1
    ]
    assert summary["f_measure"] == 1
    assert np.array(Image.open("one/background.png")).dtype == np.uint16


def frames_of(path):
    with open_video(path) as video:
        return np.array([frame.pixels for frame in video.frames])


def test_ten_bit_video_keeps_its_brightness_after_a_dark_start(capsys):
    frames = np.array([FRAMES[0] // 5, *FRAMES[1:8]])
    assert command(capsys, film("a.mkv", frames, pixels="yuv444p10le"), "-o", "out")[0] == 0
    assert decoded("out/overlay.mp4")[0].mean(axis=(1, 2)) == pytest.approx(
        (frames @ [0.299, 0.587, 0.114]).mean(axis=(1, 2)), abs=4
    )


def test_frames_keep_every_bit_and_the_first_ones_channels(tmp_path):
    deep = FRAMES[:3].astype(np.uint16) * 16
    for number, frame in enumerate([*deep, deep[0, ..., 1].copy()]):
        (tmp_path / f"{number}.png").write_bytes(imagecodecs.png_encode(frame))
    assert np.array_equal(frames_of(tmp_path), [*deep, deep[0][..., [1, 1, 1]]])


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        (FRAMES[:6].astype(np.uint16) * 16, {"photometric": "rgb"}),
        (FRAMES[:6, ..., 1], {"ome": True, "metadata": {"axes": "TYX"}}),
        # As ImageJ writes a stack of over 4 GB.
        (
            FRAMES[:6, ..., 1].astype(">u2"),
            {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}},
        ),
    ],
)
def test_stacks_as_microscopes_save_them(tmp_path, frames, options):
    tifffile.imwrite(path := tmp_path / "a.tif", frames, **options)
    assert np.array_equal(frames_of(path), frames)
    path.write_bytes(path.read_bytes()[: frames.nbytes // 2])
    with pytest.raises(ValueError, match="cut short"):
        frames_of(path)


def test_a_hyperstacks_channels_are_not_taken_for_frames(capsys):
    planes = np.moveaxis(FRAMES[:4, ..., :2], -1, 1)
    tifffile.imwrite("a.tif", planes, imagej=True, metadata={"axes": "TCYX"})
    code, _, err = command(capsys, "a.tif")
    assert code == 1 and "axes TCYX" in err


def test_a_clear_layer_as_roi_and_numbered_objects_as_truth(tmp_path, capsys):
    roi = np.broadcast_to(np.arange(87) < 30, TRUTHS.shape[1:])
    Image.fromarray(np.dstack([FRAMES[0] | 255, roi * np.uint8(255)])).save("roi.png")
    truth = folder_of(tmp_path / "truth", TRUTHS[:25] * np.uint8(3))
    arguments = film("a.mkv", FRAMES[:25]), "-o", "out", "--roi", "roi.png", "--truth", truth
    summary, masks = command(capsys, *arguments)[1], decoded("out/masks.mkv")[0]
    assert masks[:, roi].any() and not masks[:, ~roi].any()
    assert summary["f_measure"] == pytest.approx(f_measure(masks, TRUTHS[:25]))


def test_oblong_pixels_turn_with_the_picture(capsys):
    film("a.mp4", FRAMES[:2], codec="libx264", pixels="yuv444p", turn=(90,), aspect=Fraction(4, 3))
    assert command(capsys, "a.mp4", "-o", "out")[0] == 0
    with av.open("out/overlay.mp4") as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(3, 4)


def test_a_frame_that_cannot_be_opened_keeps_what_was_done(tmp_path, capsys):
    name = folder_of(tmp_path / "frames", FRAMES[:3])
    (tmp_path / name / "f4.png").symlink_to("gone.png")
    code, summary, err = command(capsys, name, "-o", "out")
    assert (code, summary["frames"], len(decoded("out/masks.mkv")[0])) == (1, 3, 3)
    assert "f4.png: No such file" in err


def test_force_spares_a_masks_folder_of_the_users_own(tmp_path, capsys):
    folder_of(tmp_path / "masks", TRUTHS[:1], "drawn{}.png")
    arguments = film("a.mkv", FRAMES[:2]), "--force", "-o"
    assert command(capsys, *arguments, ".")[0] == 0
    assert "not results" in command(capsys, *arguments, ".", "--png")[2]
    assert (tmp_path / "masks" / "drawn1.png").exists()
    assert command(capsys, *arguments, "out", "--png")[0] == 0
    assert command(capsys, *arguments, "out")[0] == 0
    assert not (tmp_path / "out" / "masks").exists()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.mp4", {"codec": "libx264", "pixels": "yuv444p", "movflags": "faststart"}),
    ],
)
def test_a_truncated_video_keeps_what_was_done(tmp_path, capsys, name, options):
    assert command(capsys, film(name, **options))[0] == 0
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 4 // 5])
    code, summary, err = command(capsys, name, "-o", "out")
    assert code == 1
    assert "cut short" in err
    assert f"after frame {summary['frames'] - 1}" in err
    assert 10 < len(decoded("out/masks.mkv")[0]) == summary["frames"] < 50


def test_ctrl_c_keeps_whole_frames(capsys, monkeypatch, request):
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def write(self, index, *rest, original=ResultWriter.write):
        if index == 20:
            signal.raise_signal(signal.SIGINT)
        original(self, index, *rest)

    monkeypatch.setattr(ResultWriter, "write", write)
    code, _, err = command(capsys, film("a.mkv"), "-o", "out")
    assert code == 130
    assert "after frame 20" in err
    assert len(decoded("out/masks.mkv")[0]) == len(decoded("out/overlay.mp4")[0]) == 21


def test_a_frame_of_another_size_is_named(tmp_path, capsys):
    name = folder_of(tmp_path / "frames", [*FRAMES[:5], FRAMES[5, :30]])
    code, summary, err = command(capsys, name)
    assert (code, summary["frames"]) == (1, 5)
    assert "f6.png: Frame 5 is 87x30" in err


def test_resuming_the_next_recording(capsys):
    assert command(capsys, film("a.mkv", FRAMES[:25]), "-o", "a", "--save-state")[0] == 0
    assert command(capsys, film("b.mkv", FRAMES[25:]), "-o", "b", "--resume", "a/state.npz")[0] == 0
    assert np.array_equal(decoded("b/masks.mkv")[0], expected_masks()[25:])
    assert "saved options" in command(capsys, "b.mkv", "--resume", "a/state.npz", "--hold", "5")[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("empty.mp4", ""),
        ("table.csv", "a,b\n1,2\n"),
        ("bad.tif", "II*"),
        ("list.mp4", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_other_files_and_playlists_are_refused(tmp_path, capsys, name, text):
    film("a.ts", FRAMES[:5], codec="libx264", pixels="yuv444p")
    (tmp_path / name).write_text(text)
    code, _, err = command(capsys, name, "-o", "out")
    assert (code, err.count("\n")) == (1, 1)
    assert name in err
    assert not (tmp_path / "out").exists()


def test_results_never_replace_an_input(tmp_path, capsys):
    assert "is an input" in command(capsys, film("masks.mkv"), "-o", ".", "--force")[2]
    name = folder_of(tmp_path / "frames", FRAMES[:2])
    assert "holds the frames" in command(capsys, name, "-o", name)[2]
    assert "No such file" in command(capsys, "absent.mp4")[2]


def test_a_file_is_learned_first_unless_live(tmp_path, capsys):
    stage = Stage(0.55)
    frames, truths = map(np.array, zip(*scenes.never_empty(stage), strict=True))
    command(capsys, film("a.mkv", frames), "-o", "whole")
    assert f_measure(decoded(tmp_path / "whole" / "masks.mkv")[0][:5], truths[:5]) > 0.9
    with Image.open(tmp_path / "whole" / "background.png") as image:
        assert np.quantile(np.abs(image - stage.ground), 0.995) < 10
    command(capsys, "a.mkv", "--live", "-o", "live")
    command(capsys, film("b.mkv", frames[:20]), "--live", "-o", "start")
    live, start = (decoded(tmp_path / name / "masks.mkv")[0] for name in ("live", "start"))
    assert np.array_equal(live, expected_masks(frames, live=True))
    assert np.array_equal(live[:20], start)
