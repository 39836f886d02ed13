"""Regions, cut-outs and palettes, on pictures whose answers are known."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from image_scenes import agreement, as_bytes
from PIL import Image
from scipy import ndimage
from sklearn.cluster import KMeans

import gaussmix
from gaussmix import quantize, segment
from gaussmix.cli import run
from gaussmix.image.photo.cutting import _BORDER, Graph
from gaussmix.image.photo.miniature import Miniature
from gaussmix.image.photo.superpixels import Superpixels
from gaussmix.image.picture import check_picture

SAVED = Path(__file__).parents[1] / "saved"
BOX = 42, 40, 66, 56


def landscape(zoom=1, shift=0, seed=0):
    """Sky, speckled grass, and a striped animal whose pale stripes are the colour of the sky.

    A second animal, far off, is too small for a segment. The truth is 0 grass, 1 animal, 2 sky.
    """
    rng = np.random.default_rng(seed)
    y, x = np.indices((round(120 * zoom), round(180 * zoom))) / zoom
    truth = np.where(y < 30 + 0.05 * x, 2, 0)
    truth[((x - 75 - shift) / 30) ** 2 + ((y - 68) / 24) ** 2 < 1] = 1
    speckle = ndimage.zoom(rng.normal(size=(60, 90)), 2 * zoom, order=1)[..., None]
    grass = np.array([55, 100, 40]) * (1 + 0.25 * speckle)
    sky = np.array([170, 195, 235]) - 0.5 * y[..., None]
    coat = np.where((x - shift)[..., None] % 6 < 2, sky, [170, 90, 40])
    far = (np.hypot(x - 160, y - 100) < 5)[..., None]
    image = np.choose(truth[..., None], [np.where(far, coat, grass), coat, sky])
    return as_bytes(image + rng.normal(0, 3, image.shape)), truth


def iou(found, wanted):
    return (found & wanted).sum() / (found | wanted).sum()


def strokes(shape, zoom=1):
    marks = np.full(shape, -1)
    for label, (top, left, width) in enumerate([(105, 10, 90), (66, 60, 30), (10, 20, 100)]):
        marks[top * zoom : (top + 2) * zoom, left * zoom : (left + width) * zoom] = label
    return marks


@pytest.mark.parametrize("zoom", [1, 2.5, 6])
def test_a_striped_object_is_one_region(zoom):
    image, truth = landscape(zoom)
    result = segment(image, 3)
    assert result.model.method_ == "regions"
    assert (result.labels == truth).mean() > 0.98
    assert np.array_equal(result.labels, result.posteriors.argmax(axis=-1))
    np.testing.assert_allclose(result.posteriors.sum(axis=-1), 1, atol=1e-5)


def test_regions_of_one_mean_colour_differ_by_texture():
    y, x = np.indices((120, 160))
    truth = np.hypot(x - 70, y - 60) < 35
    grey = 120 + np.random.default_rng(0).normal(size=truth.shape) * np.where(truth, 35, 3)
    assert agreement(segment(as_bytes(grey), 2, method="regions").labels, truth) > 0.9


@pytest.mark.parametrize("hint", [{}, {"box": BOX}])
def test_a_model_follows_its_object_into_the_next_image(tmp_path, hint):
    image, _ = landscape()
    result = segment(image, 2 if hint else 3, **hint)
    result.model.save(tmp_path / "model.json")
    model = gaussmix.load(tmp_path / "model.json")
    assert np.array_equal(model.segment(image, **hint).posteriors, result.posteriors)
    moved, truth = landscape(1.5, shift=45, seed=1)
    assert iou(model.segment(moved).labels == 1, truth == 1) > 0.9


def test_a_saved_model_of_regions_opens():
    image, truth = landscape()
    assert (gaussmix.load(SAVED / "regions-v2.json").segment(image).labels == truth).mean() > 0.98


@pytest.mark.parametrize(
    "spoil",
    [
        lambda regions: regions.pop("places"),
        lambda regions: regions["colours"].pop(),
        lambda regions: regions["textures"][0].__setitem__(0, -1),
        lambda regions: regions["colour_codebook"]["variances"][0].__setitem__(0, 0),
    ],
)
def test_damaged_regions_are_refused(tmp_path, spoil):
    document = json.loads((SAVED / "regions-v2.json").read_text())
    spoil(document["fitted"]["regions"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        gaussmix.load(tmp_path / "model.json")


@pytest.mark.parametrize("hint", [{"n_segments": 3}, {"box": BOX}])
def test_excluded_pixels_do_not_touch_regions(hint):
    image, truth = landscape()
    mask = np.ones(truth.shape, bool)
    mask[:, 120:140] = mask[:8] = False
    first = segment(image, mask=mask, **hint)
    assert np.array_equal(first.labels < 0, ~mask)
    assert iou(first.labels == 1, truth == 1) > 0.9
    other = segment(np.where(mask[..., None], image, 255), mask=mask, **hint)
    assert np.array_equal(other.posteriors, first.posteriors)


def test_a_stained_section_is_a_mixture_of_pixels():
    section = skimage.data.immunohistochemistry()[::3, ::3]
    result = segment(section, 3)
    assert result.model.method_ == "pixels"
    assert np.array_equal(result.labels, segment(section, 3, method="pixels").labels)


@pytest.mark.parametrize("zoom", [1, 4])
def test_strokes_cut_out_what_they_touch(zoom):
    image, truth = landscape(zoom)
    marks = strokes(truth.shape, zoom)
    assert (segment(image, scribbles=marks).labels == truth).mean() > 0.98
    found = segment(image, scribbles=np.where(marks == 2, 0, marks)).labels
    assert iou(found == 1, truth == 1) > 0.85  # the sky's stroke claims the pale stripes too
    assert not found[:, 140 * zoom :].any()  # the second animal has the same colours


@pytest.mark.parametrize("zoom", [1, 5])
@pytest.mark.parametrize("convert", [np.asarray, lambda x: x / 255, lambda x: x[..., 0]])
def test_a_box_cuts_out_its_object(zoom, convert):
    image, truth = landscape(zoom)
    result = segment(image := convert(image), box=np.multiply(BOX, zoom))
    assert iou(result.labels == 1, truth == 1) > 0.92
    cut = result.cutout()
    assert not cut[result.labels == 0].any()
    assert np.array_equal(
        cut[result.labels == 1][:, :-1].ravel(), image[result.labels == 1].ravel()
    )


def test_scribbles_correct_a_box_and_a_box_may_overhang():
    image, truth = landscape()
    marks = np.full(truth.shape, -1)
    marks[60:76, 92:94], marks[67, 50:70] = 0, 1
    labels = segment(image, box=BOX, scribbles=marks).labels
    assert np.array_equal(labels[marks >= 0], marks[marks >= 0])
    whole = segment(image[35:100, 35:115], box=(-5, -5, 500, 500)).labels
    assert iou(whole == 1, truth[35:100, 35:115] == 1) > 0.9


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_the_cut_against_every_labelling(seed, k):
    rng = np.random.default_rng(seed)
    picture = check_picture(rng.integers(100, 140, (3, 3, 3), np.uint8).repeat(6, 0).repeat(6, 1))
    graph = Graph(pieces := Superpixels(Miniature.of(picture, 255.0, picture.bounds()), 9))
    scores = rng.normal(0, 3, (n := pieces.count, k))

    def value(labels):
        broken = labels[..., pieces.first] != labels[..., pieces.second]
        return scores[np.arange(n), labels].sum(axis=-1) - _BORDER * broken @ graph.bonds

    every, found = np.array(list(product(range(k), repeat=n))), graph.best_labels(scores)
    # With two labels it is the best of all; with more, of those that one label's growth reaches.
    near = [((every == found) | (every == label)).all(axis=1) for label in range(k)]
    rivals = every if k == 2 else every[np.any(near, axis=0)]
    assert n >= 6
    assert value(found) > value(rivals).max() - 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"box": (1, 2, 3)}, "left, top, width, height"),
        ({"box": (1, 2, 0, 4)}, "left, top, width, height"),
        ({"box": "1234"}, "left, top, width, height"),
        ({"box": (500, 2, 9, 9)}, "outside the image"),
        ({"box": BOX, "n_segments": 3}, "one object"),
        ({"box": (0, 0, 20, 20), "scribbles": strokes((120, 180)).clip(-1, 1)}, "widen the box"),
        ({"box": BOX, "channel_axis": None}, "2-D"),
        ({"method": "regions", "position": 2}, "position is an option"),
        ({"method": "regions", "n_segments": 4, "scribbles": strokes((120, 180))}, "all segments"),
    ],
)
def test_bad_marks_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        segment(landscape()[0], **options)


@pytest.mark.parametrize("shape", [(1, 40), (2, 2), (300, 3)])
def test_slim_pictures_have_regions_too(shape):
    truth = (np.arange(np.prod(shape)) >= np.prod(shape) // 2).reshape(shape)
    image = as_bytes(np.where(truth[..., None], [200, 180, 40], [30, 40, 120]))
    assert np.array_equal(segment(image, 2, method="regions", smoothing=0).labels, truth)
    assert segment(image, box=(0, 0, 1, 1)).labels.shape == shape


@pytest.mark.parametrize("k", [2, 16, 256])
def test_a_palette_is_at_least_as_faithful_as_k_means(k):
    photo = skimage.data.astronaut()[::4, ::4]
    reduced, rows = quantize(photo, k), photo.reshape(-1, 3).astype(float)
    peer = KMeans(k, random_state=0).fit(rows)
    error = np.mean((reduced.image.reshape(-1, 3) - rows) ** 2)
    assert error == pytest.approx(reduced.mean_squared_error)
    assert error <= 1.0001 * np.mean((peer.cluster_centers_.round()[peer.labels_] - rows) ** 2)
    assert (reduced.image.dtype, len(reduced.palette)) == (np.uint8, k)
    assert np.array_equal(quantize(photo, k, n_jobs=3).labels, reduced.labels)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(1, 9), st.sampled_from(["u1", "i2", "f4"]), st.sampled_from([(), (3,)]))
def test_a_picture_of_few_colours_is_kept_exactly(count, dtype, channels):
    rng = np.random.default_rng(count)
    image = (100 * rng.random((count, *channels))).astype(dtype)[rng.integers(count, size=(9, 11))]
    assert np.array_equal(quantize(image, 9).image, image)


def test_a_palette_leaves_out_what_is_masked():
    image, truth = landscape()
    reduced = quantize(image, 4, mask=truth == 2)
    assert np.array_equal(reduced.labels >= 0, truth == 2)
    assert reduced.palette[:, 2].min() > 200
    with pytest.raises(ValueError, match="limit is 256"):
        quantize(image, 257)


def test_the_commands_write_a_cutout_and_a_palette(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    image, truth = landscape()
    Image.fromarray(image).save("a.png")
    assert run(["segment", "a.png", "--box", ",".join(map(str, BOX)), "-o", "out"]) == 0
    cut = np.array(Image.open("out/cutout.png"))
    assert iou(inside := cut[..., 3] == 255, truth == 1) > 0.92
    assert np.array_equal(cut[..., :3], image * inside[..., None])
    assert run(["quantize", "a.png", "-k", "8", "-o", "b.png"]) == 0
    with Image.open("b.png") as file:
        assert file.mode == "P"
        assert np.array_equal(file.convert("RGB"), quantize(image, 8).image)
    assert run(["quantize", "out/cutout.png", "-k", "2", "-o", "c.png"]) == 0
    assert np.array_equal(np.array(Image.open("c.png"))[..., 3], cut[..., 3])
    capsys.readouterr()
    for bad in (
        ["quantize", "a.png", "-o", "a.png", "--force"],
        ["segment", "a.png", "--box", "1,2"],
    ):
        assert run(bad) == 1
        assert capsys.readouterr().err.count("\n") == 1


def test_regions_find_their_own_count():
    image, truth = landscape(2)
    assert agreement(segment(image).labels, truth) > 0.97
