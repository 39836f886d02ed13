"""What "auto" means: which pixels a fit sees, how many segments it has, and on what features."""

import math
from collections.abc import Sequence

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.image import blends
from gaussmix.image.count import MOST, Colours
from gaussmix.image.features import Features, white_level
from gaussmix.image.mixture import best_fit, colour_floor, partitions
from gaussmix.image.photo.regions import Photograph
from gaussmix.image.picture import Picture
from gaussmix.image.shading import with_shading
from gaussmix.model.model import Model
from gaussmix.model.parts.gaussian import Gaussian

_WORKING_PIXELS = {2: 600_000, 3: 2_200_000}
_WIDE = 0.4  # with fewer pixels on no edge, tissues are as thin as their edges, and have no sides
_REGION_PIXELS = 500  # for each segment


def survey(picture: Picture, seed: int) -> Colours:
    """The colours of the picture, which is thinned if it has more pixels than a fit needs."""
    most = _WORKING_PIXELS[len(picture.shape)] // max(picture.channels // 8, 1)
    return Colours(picture.thinned(most, np.random.default_rng(seed)), seed)


def shaded(colours: Colours, k: int | None) -> Colours:
    """The survey anew, with the bias field that suits k segments."""
    return Colours(with_shading(colours.picture, k, colours.seed), colours.seed)


def without_blends(picture: Picture, colours: Colours) -> Picture:
    """The picture as a mixture of pure tissues sees it, if it is grey and has wide enough ones."""
    sample = colours.sample
    if sample.grey and len(np.unique(sample.values)) > MOST and sample.level_share >= _WIDE:
        return blends.unblended(picture, math.sqrt(sample.noise))
    return picture


def count(colours: Colours, bias_field: bool, most: int) -> int:
    if bias_field:
        colours = shaded(colours, shaded(colours, None).count(most))
    return colours.count(most)


def criteria(colours: Colours, counts: Sequence[int]) -> Array:
    """A row for each count, with the AIC and BIC of a plain mixture of the sampled pixels."""
    sample, lines = colours.sample, []
    values = (sample.values[:, :1] if sample.grey else sample.values).astype(float)
    block, d = Block(values, sample.weights), values.shape[1]
    part = Gaussian("VVV" if d <= 4 else "VVI", floor=colour_floor(block))
    distinct = len(np.unique(values, axis=0))
    for k in (k for k in counts if k <= distinct):
        model, rng = Model(k, (part,)), np.random.default_rng([colours.seed, k])
        size = model.n_parameters(k, d)
        fit = best_fit(model, block, partitions(block, k, 6, rng), rng, 100).objective
        lines.append([k, 2 * size - 2 * fit, size * math.log(block.total) - 2 * fit])
    return np.reshape(lines, (-1, 3))


def choose_features(colours: Colours, k: int, space: str, position: float | None) -> Features:
    """Lab with position for a photograph; the values as they are for anything else."""
    values, channels = colours.sample.values, colours.picture.channels
    if space in ("rgb", "lab") and channels != 3:
        raise ValueError(f"{space} features need 3 channels, but the image has {channels}.")
    if space == "auto" and colours.sample.grey:
        space = "intensity"
    white = white_level(values) if channels == 3 else 1.0
    coloured = channels == 3 and space in ("auto", "rgb", "lab") and values.mean(axis=0).min() >= 0
    # Where k flat colours stand apart, they are the segments, and position could only split them.
    scene = coloured and len(colours.picture.shape) == 2 and not colours.flat(k)
    if space == "auto":
        space = "lab" if scene else "rgb" if coloured else "channels"
    return Features(space, float(scene) if position is None else position, white)


def choose_covariance(features: Features, scribbled: bool) -> str:
    """Tied where it can be, or a wide segment would claim both the darkest and the brightest."""
    return "full" if scribbled or features.position or features.space == "lab" else "tied"


def is_photograph(picture: Picture, colours: Colours, k: int, marked: bool) -> bool:
    """Whether it is in colour and has room for regions, and is `marked` or else no flat drawing."""
    pixels = math.prod(picture.shape) if picture.valid is None else picture.valid.sum()
    if len(picture.shape) != 2 or picture.channels != 3 or pixels < _REGION_PIXELS * k:
        return False
    coloured = not colours.sample.grey and colours.sample.values.mean(axis=0).min() >= 0
    return bool(coloured and (marked or not colours.flat(k)))


def is_pattern(photo: Photograph, colours: Colours, white: float) -> bool:
    """Whether its colours recur all over, as in a stained section, so that regions mean little.

    A tissue has some layout too. But it is bright, with some clear glass, and its absorbances
    are mixtures of two stains.
    """
    absorbances = -np.log((colours.sample.values / white).clip(0) + 1 / 256)
    spreads = np.linalg.svd(absorbances, compute_uv=False)
    stained = spreads[2] < 0.03 * spreads[0] < 0.4 * spreads[1]
    stained &= (np.quantile(photo.small.lab[0], [0.5, 0.99]) > [45, 85]).all()
    return photo.layout() < (0.3 if stained else 0.05)
