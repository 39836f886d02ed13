"""Images and scans, as people save them."""

import struct

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from image_scenes import as_bytes, coloured, grey, regions, write_series
from PIL import Image, ImageOps
from pydicom import dcmread, examples
from skimage.color import rgb2xyz

from gaussmix.io.dicom_series import list_series
from gaussmix.io.images import read_image
from gaussmix.io.layers import read_labels, read_mask

TRUTH = regions(3, (30, 44))
GREY, RGB = as_bytes(grey(TRUTH)), as_bytes(coloured(TRUTH))
VOLUME = np.random.default_rng(0).integers(0, 4000, (5, 12, 3), np.uint16)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_each_mode(tmp_path, suffix, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(path := tmp_path / f"a.{suffix}")
    expected = np.asarray(image.convert("RGB") if mode == "P" else image)
    pixels = read_image(path).pixels.squeeze()
    assert np.array_equal(pixels > 0 if mode == "1" else pixels, expected)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "CMYK", {"quality": 100}),
        ("a.tif", "CMYK", {}),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}),
        ("a.tif", "RGB", {"compression": "jpeg", "quality": 100}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.avif", "RGB", {"quality": 100, "subsampling": "4:4:4", "speed": 10}),
        ("a.ppm", "RGB", {}),
        ("misnamed.png", "RGB", {"format": "JPEG", "quality": 100, "subsampling": 0}),
    ],
)
def test_colours_survive(tmp_path, name, mode, options):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **options)
    file = read_image(tmp_path / name)
    assert file.rgb and not file.alpha
    np.testing.assert_allclose(file.pixels, RGB.astype(int), atol=5)


def test_a_gif_is_read_and_other_kinds_are_named(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.gif")
    assert np.array_equal(read_image(path).pixels[..., 0], GREY)
    Image.fromarray(GREY).save(path, save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(ValueError, match="animation"):
        read_image(path)
    path.write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(ValueError, match="HEIC"):
        read_image(path)


ADOBE = imagecodecs.cms_profile("adobergb")


def in_adobe_rgb(srgb):
    """From 0 to 1, by the two spaces' published definitions."""
    matrix = [
        [2.04159, -0.56501, -0.34473],
        [-0.96924, 1.87597, 0.04156],
        [0.01344, -0.11836, 1.01517],
    ]
    return (rgb2xyz(srgb) @ np.transpose(matrix)).clip(0, 1) ** (256 / 563)


def test_colour_profiles_become_srgb(tmp_path):
    wide = in_adobe_rgb(RGB)
    stored = as_bytes(255 * wide)
    Image.fromarray(np.dstack([stored, GREY])).save(tmp_path / "a.png", icc_profile=ADOBE)
    tifffile.imwrite(tmp_path / "a.tif", np.rint(65535 * wide).astype("u2"), iccprofile=ADOBE)
    assert np.abs(stored - RGB.astype(int)).mean() > 10
    assert np.abs(read_image(tmp_path / "a.png").colours - RGB.astype(int)).mean() < 0.6
    assert np.array_equal(read_image(tmp_path / "a.png").pixels[..., 3], GREY)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").pixels / 257, RGB, atol=1)
    assert np.array_equal(read_image(tmp_path / "a.png", srgb=False).colours, stored)


@pytest.mark.parametrize("profile", [imagecodecs.cms_profile("srgb"), ADOBE[:150]])
def test_an_srgb_or_damaged_profile_changes_nothing(tmp_path, profile):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read_image(tmp_path / "a.png").pixels, RGB)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_press_profile_says_what_the_inks_look_like(tmp_path, name):
    # A made-up press: paper is white, and any ink is a neutral grey of lightness 50.
    ramp, inks = bytes(range(256)), b"\xff\x80\x80" + b"\x80\x80\x80" * 15
    table = b"mft1\0\0\0\0\4\3\2\0" + (65536 * np.eye(3)).astype(">i4").tobytes()
    table += 4 * ramp + inks + 3 * ramp
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / name, icc_profile=profile)
    np.testing.assert_allclose(read_image(tmp_path / name).pixels, 119, atol=2)


@pytest.mark.parametrize("pixels", [GREY, RGB])
def test_sixteen_bits_are_kept(tmp_path, pixels):
    deep = pixels.astype(np.uint16) * 3
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "a.tif", deep, compression="lzw", byteorder=">")
    for name in "a.png", "a.tif":
        assert np.array_equal(read_image(tmp_path / name).pixels.squeeze(), deep)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / "a.png", exif=image.getexif())
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(0x0112, "H", 1, orientation)])
    for name in "a.png", "a.tif":
        assert np.array_equal(read_image(tmp_path / name).pixels, ImageOps.exif_transpose(image))


def test_alpha_is_what_the_file_says(tmp_path):
    four = np.dstack([RGB, GREY])
    Image.fromarray(four).save(tmp_path / "rgba.tif")
    Image.fromarray(RGB).quantize(8).save(tmp_path / "keyed.png", transparency=0)
    tifffile.imwrite(tmp_path / "infrared.tif", four, photometric="rgb", extrasamples=[0])
    found = [read_image(tmp_path / name) for name in ("rgba.tif", "keyed.png", "infrared.tif")]
    assert [(file.alpha, file.rgb) for file in found] == [(True, True)] * 2 + [(False, False)]


def test_tiff_axes_come_from_metadata(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VOLUME, photometric="minisblack")
    assert read_image(path).pixels.shape == (5, 12, 3, 1)
    tifffile.imwrite(path, VOLUME, imagej=True, metadata={"axes": "CYX"}, photometric="minisblack")
    assert np.array_equal(read_image(path).pixels, np.moveaxis(VOLUME, 0, -1))
    tifffile.imwrite(path, np.moveaxis(RGB, -1, 0), photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_image(path).pixels, RGB)
    tifffile.imwrite(path, 255 - GREY, photometric="miniswhite")
    assert np.array_equal(read_image(path).pixels[..., 0], GREY)
    for page in VOLUME:
        tifffile.imwrite(tmp_path / "appended.tif", page, append=True)
    assert np.array_equal(read_image(tmp_path / "appended.tif").pixels[..., 0], VOLUME)
    tifffile.imwrite(path, np.zeros((2, 5, 8, 8), "u1"), imagej=True, metadata={"axes": "TZYX"})
    with pytest.raises(ValueError, match="TZYX"):
        read_image(path)


@pytest.mark.parametrize(
    ("notes", "spacing", "unit"),
    [
        ({"spacing": 300, "unit": "micron", "zunit": "nm"}, (0.3, 0.25, 0.5), "um"),
        ({"spacing": -2, "unit": "\\u00B5m"}, (2, 0.25, 0.5), "um"),
        (
            {"spacing": 2, "unit": "nm", "yunit": "\\u00C5", "zunit": "Microns"},
            (2e3, 0.025, 0.5),
            "nm",
        ),
        ({"spacing": 2, "unit": "millimeters", "zunit": "inch"}, (50.8, 0.25, 0.5), "mm"),
        ({"spacing": 2, "unit": "pixel"}, (2, 0.25, 0.5), None),
        ({"spacing": 2, "unit": "um", "zunit": "sec"}, None, None),
    ],
)
def test_imagej_spacing(tmp_path, notes, spacing, unit):
    options = {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "ZYX", **notes}}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY] * 5), **options)
    file = read_image(tmp_path / "a.tif")
    assert (file.spacing, file.unit) == (pytest.approx(spacing), unit)


@pytest.mark.parametrize(
    ("function", "terms", "wanted"),
    [
        (0, [-32768, 1], -32758),
        (1, [1, 2, 3], 321),
        (2, [1, 2, 3, 4], 4321),
        (3, [1, 2, 3, 4, 5], 54321),
        (4, [2, 0.1], 2 * np.e),
        (5, [3, 2], 300),
        (6, [2, np.e / 10], 2),
        (7, [1, 2, 5, 11], 9),
        (8, [6, 3, 2, 4], 48 / np.e),
        (9, [1, 2, 10 - np.e], 3),
        (10, [1, 2, 5, 11], 15),
        (11, [2, 0.1, 1], 2 / np.e + 1),
        (12, [1, 3, 6, 2], 1 + 2 / np.e**2),
        (13, [2, 0.1, 1], 3 - 2 / np.e),
        (20, [], 10),
        (21, [], np.log10(25.5)),
    ],
)
def test_imagej_calibration(tmp_path, function, terms, wanted):
    notes = {"cf": function} | {f"c{i}": term for i, term in enumerate(terms)}
    tifffile.imwrite(path := tmp_path / "a.tif", 0 * GREY + 10, imagej=True, metadata=notes)
    np.testing.assert_allclose(read_image(path).pixels, wanted, rtol=1e-6)
    assert (read_image(path, calibrate=False).pixels == 10).all()


def test_imagej_keeps_signed_labels_and_clips_on_request(tmp_path):
    path, notes = tmp_path / "a.tif", {"cf": 0, "c0": -32768, "c1": 1}
    stored = (TRUTH + 32767).astype(np.uint16)
    tifffile.imwrite(path, stored, imagej=True, metadata=notes)
    assert np.array_equal(read_labels("truth", path, read_image(path)), TRUTH - 1)
    tifffile.imwrite(path, stored, imagej=True, metadata=notes | {"zeroclip": "true"})
    assert np.array_equal(read_image(path).pixels[..., 0], (TRUTH - 1).clip(0))


@pytest.mark.parametrize("greatest", [3, 255, 256, 4095, 65535])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_netpbm_keeps_its_values(tmp_path, kind, greatest):
    values = np.random.default_rng(0).integers(0, greatest + 1, (4, 5, 3 if kind in (3, 6) else 1))
    values[0, 0, 0] = min(ord("\n"), greatest)
    text = "\n# 7\n".join(map(str, values.ravel())).encode()
    body = text if kind < 4 else values.astype("u1" if greatest < 256 else ">u2").tobytes()
    head = f"P{kind}\r\n# made in 2024\n5\t4 # size\n{greatest}\n".encode()
    (path := tmp_path / "a.pnm").write_bytes(head + body)
    file = read_image(path)
    assert np.array_equal(file.pixels, values) and file.rgb == (kind in (3, 6))
    path.write_bytes(head + body[: len(body) // 2])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


@pytest.mark.parametrize("lossless", [True, False])
@pytest.mark.parametrize("extras", [{}, {"icc_profile": ADOBE + b"\0"}, {"xmp": b"VP8L"}])
def test_webp_is_lossy_only_if_its_pixels_are(tmp_path, lossless, extras):
    for pixels in RGB, np.dstack([RGB, GREY]):
        Image.fromarray(pixels).save(tmp_path / "a.webp", lossless=lossless, **extras)
        assert read_image(tmp_path / "a.webp").lossy != lossless


def test_ome_spacing(tmp_path):
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    notes = {"axes": "ZCYX", "PhysicalSizeZ": 2, **sizes}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", np.zeros((5, 2, 8, 9), "u1"), metadata=notes)
    file = read_image(path)
    assert (file.pixels.shape, file.spacing, file.unit) == ((5, 8, 9, 2), (2, 0.5, 0.25), "um")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "a.nii.gz", "a.nii", "a.dcm"])
@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_a_file_cut_short(tmp_path, name, share):
    path = tmp_path / name
    if "nii" in name:
        nibabel.save(nibabel.Nifti1Image(grey(regions(3, (9, 9, 9))), np.eye(4)), path)
    elif "dcm" in name:
        examples.ct.save_as(path)
    else:
        Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"{name} is (damaged|not a)"):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"metadata": None}])
def test_a_stack_cut_short_is_not_taken_for_a_thinner_one(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack([GREY] * 9), **options)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


def test_the_pixel_limit_is_checked_before_decoding(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.bmp")
    data = bytearray(path.read_bytes())
    data[18:26] = np.array([30_000, 30_000], "<i4").tobytes()
    path.write_bytes(data)
    with pytest.raises(ValueError, match="900,000,000 pixels, and the limit is 250,000,000"):
        read_image(path)


def test_a_dicom_series_is_in_order_and_in_hounsfield_units(tmp_path):
    units = VOLUME.astype(int) - 1000
    write_series(tmp_path, units)
    (tmp_path / "notes.txt").write_text("not a slice")
    file = read_image(tmp_path)
    assert np.array_equal(file.pixels[..., 0], units)
    assert file.spacing == (2.5, 0.5, 0.75)


def test_an_exported_study_is_searched_for_its_series(tmp_path):
    (first := tmp_path / "DICOM" / "ST1" / "SE1").mkdir(parents=True)
    for index in "DICOMDIR", "DICOMDIR.bak":
        (tmp_path / index).write_bytes(examples.get_path("dicomdir").read_bytes())
    write_series(first, VOLUME)
    assert np.array_equal(read_image(tmp_path).pixels[..., 0], VOLUME)
    (second := first.with_name("SE0")).mkdir()
    examples.mr.save_as(second / "IM0")
    with pytest.raises(ValueError, match=r"2 series; .*1.1 \(MR, 1 x 64 x 64\), 1.2 \(CT, 5 x"):
        read_image(tmp_path)
    assert np.array_equal(read_image(tmp_path, series="1.2").pixels[..., 0], VOLUME)


def test_a_series_is_chosen_by_number_description_or_uid(tmp_path):
    for number, description in (10, "Bone"), (2, "Lung"), (3, "Lung"):
        for path in write_series(tmp_path, VOLUME + number):
            image = dcmread(path)
            image.SeriesNumber, image.SeriesDescription = number, description
            image.SeriesInstanceUID = f"1.2.{number}"
            image.save_as(f"{path}-{number}")
            path.unlink()
    found = list_series(tmp_path)
    assert [(each.number, each.shape) for each in found] == [
        (n, VOLUME.shape) for n in ("2", "3", "10")
    ]
    assert "Doe" not in repr(found)
    for wanted, number in (2, 2), ("bone", 10), ("1.2.3", 3):
        assert np.array_equal(read_image(tmp_path, series=wanted).pixels[..., 0], VOLUME + number)
    for wanted, words in ("Lung", "2 series called Lung"), (7, r"no series called 7.* 10 \(Bone"):
        with pytest.raises(ValueError, match=words):
            read_image(tmp_path, series=wanted)


@pytest.mark.parametrize(("start", "step"), [(0, 2.5), (0, -2.5), (-40, 2.5)])
def test_a_dose_grid_has_its_own_step_and_scale(tmp_path, start, step):
    dose = examples.rt_dose
    dose.ImagePositionPatient, dose.SliceThickness = [1, 2, -40], 9
    dose.GridFrameOffsetVector = (start + step * np.arange(15)).tolist()
    dose.save_as(tmp_path / "a.dcm")
    file, grays = read_image(tmp_path / "a.dcm"), dose.pixel_array * float(dose.DoseGridScaling)
    np.testing.assert_allclose(file.pixels[..., 0], grays[:: int(np.sign(step))], rtol=1e-6)
    assert file.spacing == (2.5, 10, 10)
    assert file.affine[:3, 3].tolist() == [-1, -2, -40 + min(14 * step, 0)]


@pytest.mark.parametrize(
    ("slope", "intercept", "unit", "wanted"),
    [
        (2, -1024, "HU", lambda stored: 2.0 * stored - 1024),
        (1, 0, None, lambda stored: stored),
        (1, 0, "US", lambda stored: 4095 - stored),
        (None, None, None, lambda stored: 4095 - stored),
    ],
)
def test_monochrome1_changes_no_measurement(tmp_path, slope, intercept, unit, wanted):
    image = examples.ct
    image.set_pixel_data(VOLUME[0], "MONOCHROME1", 12)
    del image.PixelPaddingValue
    image.RescaleSlope, image.RescaleIntercept, image.RescaleType = slope, intercept, unit
    image.save_as(tmp_path / "a.dcm")
    assert np.array_equal(read_image(tmp_path / "a.dcm").pixels[..., 0], wanted(VOLUME[0]))


def test_a_tilted_gantry_adds_no_volume(tmp_path):
    for z, path in enumerate(write_series(tmp_path, VOLUME)):
        image = dcmread(path)
        image.ImagePositionPatient[1] += z
        image.save_as(path)
    assert read_image(tmp_path).spacing == pytest.approx((2.5, 0.5, 0.75))


def test_a_dicom_file():
    file, stored = read_image(examples.get_path("ct")), examples.ct
    assert np.array_equal(file.pixels[..., 0], stored.pixel_array + stored.RescaleIntercept)
    assert read_image(examples.get_path("palette_color")).rgb
    assert read_image(examples.get_path("rt_dose")).shape == (15, 10, 10)


def test_doubtful_dicom_folders(tmp_path):
    with pytest.raises(ValueError, match="no DICOM files"):
        read_image(tmp_path)
    paths = write_series(tmp_path, VOLUME)
    paths[2].unlink()
    with pytest.warns(UserWarning, match="missing slices"):
        read_image(tmp_path)
    copy = dcmread(paths[0])
    copy.save_as(tmp_path / "copy")
    with pytest.raises(ValueError, match="at one place"):
        read_image(tmp_path)
    copy.SeriesInstanceUID = "1.2.3"
    copy.save_as(tmp_path / "copy")
    with pytest.raises(ValueError, match="2 series"):
        read_image(tmp_path)


def test_masks_as_people_paint_them(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    wanted, image = TRUTH > 0, read_image(tmp_path / "a.png")
    white = as_bytes(255 * wanted)
    painted = {
        "bits.png": wanted,
        "ones.png": as_bytes(wanted),
        "lossy.jpg": white,
        "red.bmp": np.dstack([white, 0 * white, 0 * white]),
        "opaque.png": np.dstack([white, 0 * white + 255]),
        "layer.png": np.dstack([0 * white, white]),
    }
    for name, pixels in painted.items():
        Image.fromarray(pixels).save(tmp_path / name)
        assert np.array_equal(read_mask(tmp_path / name, image), wanted), name


@pytest.mark.parametrize(
    "save",
    [
        tifffile.imwrite,
        lambda path, mask: tifffile.imwrite(path, mask, metadata=None),
        lambda path, mask: tifffile.imwrite(path, mask, software="mine"),
        lambda path, mask: tifffile.imwrite(path, mask, ome=True),
        lambda path, mask: tifffile.imwrite(path, mask, photometric="minisblack"),
        lambda path, mask: Image.fromarray(mask).save(path),
        # A paint program or a scanner that writes white for zero means it.
        lambda path, mask: Image.fromarray(mask).save(path, tiffinfo={262: 0}),
        # ImageJ shows a mask's 255 as black.
        lambda path, mask: tifffile.imwrite(path, as_bytes(255 * mask), imagej=True, photometric=0),
    ],
)
def test_a_tiff_mask_keeps_its_sense(tmp_path, save):
    save(path := tmp_path / "a.tif", TRUTH > 0)
    image = read_image(path)
    assert np.array_equal(read_mask(path, image), TRUTH > 0)
    assert np.array_equal(read_labels("truth", path, image) > 0, TRUTH > 0)


def test_label_images(tmp_path):
    Image.fromarray(as_bytes(coloured(TRUTH, 0))).save(path := tmp_path / "colours.png")
    image = read_image(path)
    assert np.array_equal(read_labels("truth", path, image), TRUTH)
    Image.fromarray(GREY).save(tmp_path / "a.jpg")
    with pytest.raises(ValueError, match="JPEG"):
        read_labels("truth", tmp_path / "a.jpg", image)


def test_a_nifti_mask_is_turned_to_its_image(tmp_path):
    scan = nibabel.Nifti1Image(VOLUME, np.diag([1.0, 2, 3, 1]))
    mask = nibabel.Nifti1Image(as_bytes(VOLUME > 2000), scan.affine)
    nibabel.save(scan, tmp_path / "scan.nii")
    nibabel.save(mask.as_reoriented([[1, -1], [2, 1], [0, -1]]), tmp_path / "mask.nii")
    found = read_mask(tmp_path / "mask.nii", read_image(tmp_path / "scan.nii"))
    assert np.array_equal(found, VOLUME > 2000)
