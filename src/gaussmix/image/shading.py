"""A bias field: the smooth gain that uneven lighting or an MRI coil puts on an image."""

from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.polynomial import legendre

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.em import Stop, climb
from gaussmix.image.features import intensity
from gaussmix.image.mixture import best_fit, partitions, spherical
from gaussmix.image.picture import Picture, Spots
from gaussmix.image.sample import PixelSample, draw, neighbours

_DEGREE, _PIXELS, _ROUNDS = 3, 10_000, 15
_APART = 0.04  # of the image's size: near enough that two pixels mostly share a segment


def _terms(picture: Picture) -> Array:
    """Which coefficients are free: those of a low total degree that each axis can bear."""
    degrees = np.indices([_DEGREE + 1] * len(picture.shape))
    borne = [4 * own < n for own, n in zip(degrees, picture.shape, strict=True)]
    return np.logical_and.reduce(borne) & (degrees.sum(axis=0) <= _DEGREE)


def _basis(picture: Picture, spots: Spots) -> Array:
    axes = [legendre.legvander(2 * along - 1, _DEGREE) for along in picture.places_of(spots)]
    products = reduce(lambda a, b: np.einsum("n...,nj->n...j", a, b), axes)
    return products[:, _terms(picture)]


def _regress(basis: Array, target: Array, weights: Array) -> Array:
    normal = basis.T * weights @ basis
    ridge = 1e-9 * np.trace(normal) + 1e-300
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), basis.T @ (weights * target))


def _from_slopes(sample: PixelSample, basis: Array) -> Array:
    """A first field, from the ratios of nearby pixels. Pairs across an edge are outliers."""
    picture = sample.picture
    offsets = np.diag(np.ceil(_APART * np.array(picture.shape)).astype(int))
    partners, _ = neighbours(picture, sample.spots, offsets)
    spots = tuple(index.ravel() for index in partners)
    here = np.tile(intensity(sample.calm), len(offsets))
    there = intensity(PixelSample(picture, spots, np.ones(len(here))).calm)
    slopes = _basis(picture, spots) - np.tile(basis, (len(offsets), 1))
    level = np.maximum((here + there) / 2, 1e-3 * np.abs(here).mean() + 1e-300)
    coefficients = np.zeros(basis.shape[1])
    for _ in range(_ROUNDS):
        misfit = np.abs(there - here - level * (slopes @ coefficients))
        weights = level**2 / (1 + np.square(misfit / (2 * np.median(misfit) + 1e-6 * level))) ** 2
        coefficients = _regress(slopes, (there - here) / level, weights)
    return coefficients


def with_shading(picture: Picture, k: int | None, seed: int) -> Picture:
    """The picture with its bias field, whose geometric mean is 1.

    Given k, the field and a mixture of k colours are improved in turn (Van Leemput et al. 1999).
    """
    rng = np.random.default_rng(seed)
    picture = replace(picture, shading=None)
    sample = draw(picture, _PIXELS, rng)
    if np.quantile(intensity(sample.calm), 0.25) < -0.1 * np.abs(sample.calm).max():
        raise ValueError("A bias field multiplies brightness, so it needs values from 0 upward.")
    basis, share = _basis(picture, sample.spots), sample.weights / sample.weights.sum()
    coefficients, params = _from_slopes(sample, basis), None
    values = (sample.values + sample.calm) / 2  # denoising alone would blur thin structures
    for _ in range(2 * _ROUNDS if k else 0):
        coefficients[0] -= share @ basis @ coefficients
        block = Block(values / np.exp((basis @ coefficients).clip(-5, 5))[:, None], sample.weights)
        # With a variance each, pure colours steer the field; blends would pass anatomy off as it.
        model = spherical(block, k or 1, "VII", 1e-3)
        if params is None:
            params = best_fit(model, block, partitions(block, k or 1, 4, rng), rng, 30).params
        params = climb(model, block, params, Stop(3, 0.1)).params
        trust = model.responsibilities(params, block) / params.parts[0].covariances[:, 0]
        power = trust @ np.square(params.means).sum(axis=1) + 1e-300
        excess = (block.rows * (trust @ params.means)).sum(axis=1) / power - 1
        coefficients += _regress(basis, excess, sample.weights * power)
    coefficients[0] -= share @ basis @ coefficients
    shading = np.zeros(_terms(picture).shape)
    shading[_terms(picture)] = coefficients
    return replace(picture, shading=shading)
