"""Fitting regions to a photograph: by joining superpixels, or by a cut between marks."""

from dataclasses import replace

import numpy as np

from gaussmix.checks import Array
from gaussmix.image.features import Features
from gaussmix.image.marks import Marks
from gaussmix.image.photo.miniature import Miniature
from gaussmix.image.photo.regions import Codebooks, Photograph, RegionEvidence, Regions
from gaussmix.image.picture import Picture


def miniature(picture: Picture, white: float, marks: Marks | None) -> Miniature:
    return Miniature.of(picture, white, marks.window if marks and marks.box else picture.bounds())


def learn(
    picture: Picture, white: float, marks: Marks | None, seed: int
) -> tuple[Photograph, Array]:
    """The photograph under codebooks of its own, and their log-likelihood at each step."""
    small = miniature(picture, white, marks)
    codebooks, trace = Codebooks.fit(small, marks, np.random.default_rng(seed))
    return Photograph(small, codebooks), trace


def _cut(photo: Photograph, marks: Marks, k: int) -> tuple[Regions, Array]:
    labels = photo.cut(marks, k)
    regions = Regions.of(photo, labels, k)
    if marks.box is not None:  # beyond the window, all is background
        regions = replace(regions, places=regions.places + 1e-3 * (np.arange(k) == 0)[:, None])
    return regions, labels == np.arange(k)[:, None, None]


def fit_regions(photo: Photograph, marks: Marks | None, k: int) -> tuple[Regions, Array]:
    """The model, and its posteriors for the cells. Without marks, segments run dark to bright."""
    if marks is not None:
        return _cut(photo, marks, k)
    labels = photo.joined(k)
    rows = np.c_[np.ones(labels.size), photo.small.lab[0].ravel()]
    areas, lightness = photo.totals(labels, k, rows).T
    if not areas.all():
        raise ValueError(f'The image is too small for {k} regions; give method="pixels".')
    regions = Regions.of(photo, (lightness / areas).argsort().argsort()[labels], k)
    return regions, regions.posteriors(photo)


def evidence_for(
    regions: Regions, picture: Picture, white: float, marks: Marks | None
) -> RegionEvidence:
    """What a model says of another picture. Marks that show every segment are cut anew."""
    k, photo = len(regions.colours), Photograph(miniature(picture, white, marks), regions.codebooks)
    if marks is not None and marks.name_all(k):
        return RegionEvidence(*_cut(photo, marks, k), photo.small, white)
    return RegionEvidence(regions, regions.posteriors(photo), photo.small, white)


def moments(
    picture: Picture, features: Features, small: Miniature, posteriors: Array
) -> tuple[Array, Array, Array]:
    """Each segment's weight, mean and covariance, which sum it up but do not define it."""
    cells = picture.part(np.ix_(*small.centres))
    rows = features.rows(cells)
    shares = (posteriors * cells.mask).reshape(len(posteriors), -1) + 1e-12
    counts = shares.sum(axis=1)
    means = shares @ rows / counts[:, None]
    least = np.diag(1e-4 * rows.var(axis=0) + 1e-12)
    covariances = np.array([np.cov(rows.T, aweights=own, bias=True) + least for own in shares])
    return counts / counts.sum(), means, (covariances + covariances.mT) / 2
