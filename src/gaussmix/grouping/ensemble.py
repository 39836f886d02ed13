"""An ensemble of mixtures, of several families and sizes, each family on its own resample.

Each family goes wrong in its own way: one shared covariance is drawn to outliers, free ones to
skew, and diagonal ones to correlation. What they have in common is mostly the real groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns.points import Points, principal
from gaussmix.data.block import Block
from gaussmix.fitting.dataset import by_columns
from gaussmix.fitting.quick import Quick, quick_fit
from gaussmix.fitting.view import View, one_hot
from gaussmix.model.model import Model
from gaussmix.model.part import Part
from gaussmix.model.parts.gaussian import Gaussian

_ROWS, _ROWS_EACH = 1000, 50  # of a resample: in all, or for each component if that is more
AXES = 14  # that a full covariance is estimated on
_FLOOR = 1e-3  # of a variance, where the column's is 1


@dataclass(frozen=True, eq=False)
class Family:
    """Gaussians of one covariance type on `numbers`, and latent classes on any `levels`."""

    code: str
    numbers: Array
    levels: Array | None = None
    classes: Part[Any] | None = None  # the part that models those

    @cached_property
    def block(self) -> Block:
        cells = [self.numbers] if self.levels is None else [self.numbers, self.levels]
        return by_columns(Block(np.hstack(cells)))

    def model(self, k: int) -> Model[Any]:
        m, parts = self.numbers.shape[1], [self.classes] if self.classes else []
        parts = [Gaussian(self.code, floor=np.full((2, m), _FLOOR))] * bool(m) + parts
        columns = np.split(np.arange(self.block.rows.shape[1]), [m]) if len(parts) > 1 else ()
        return Model(k, tuple(parts), columns=tuple(columns))


class Member(NamedTuple):
    family: int
    fit: Quick
    resp: Array  # of all the rows


def families(points: Points, classes: Part[Any] | None) -> list[Family]:
    """The first is of all the columns as they are, so its likelihood is the table's."""
    weighted, plain = points.weighted, principal(points.plain, AXES)
    found = [
        Family("VVI", points.plain if points.mapped else points.even, points.levels, classes),
        Family("EII", weighted),
        Family("EEE", principal(weighted, 8)),
        Family("VVV", principal(weighted, 5)),
    ]
    if points.mapped:
        return [*found[:2], Family("EII", plain), Family("EEE", plain)]
    if not points.even.size:
        return [found[0], *found]
    even = principal(points.even, AXES)
    if points.marks.size:
        found.append(Family("VVV", even, points.levels, classes))
    found = found if weighted.shape[1] > 5 or points.marks.size else found[:2]
    return found + [Family(code, own) for code in ("EEE", "VVV") for own in (plain, even)]


def _starts(
    views: Sequence[View], k: int, smaller: Array | None, rng: np.random.Generator
) -> Iterator[Array]:
    """k-means in each view, and the smaller fit with its widest component cut in two."""
    for view in views:
        yield one_hot(view.thorough(k, rng, (k > 13) * k // 5, 10).labels, k)
    yield one_hot(views[-1].ward(k), k)
    if smaller is not None and smaller.shape[1] == k - 1:
        rows, shares = views[0].rows, smaller.T
        means = shares @ rows / (shares.sum(axis=1, keepdims=True) + 1e-9)
        widest = (shares @ (rows**2).sum(axis=1) - shares.sum(1) * (means**2).sum(1)).argmax()
        second = View(rows, shares[widest] + 1e-12).kmeans(2, rng, 10)
        resp = np.c_[smaller, shares[widest] * second]
        resp[:, widest] *= 1 - second
        yield resp


def members(
    place: int, family: Family, points: Points, counts: Sequence[int], seed: int
) -> list[Member]:
    """The family's mixtures of these sizes."""
    rng, n = np.random.default_rng([seed, place]), len(points)
    some = rng.permutation(n)[: min(max(_ROWS, _ROWS_EACH * counts[-1]), n - n // 10)]
    own = points.weighted if family.levels is not None else family.numbers
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(own[some].T, ddof=0)))
    whitened = own[some] @ axes / np.sqrt(variances + _FLOOR)
    other = own[some] if family.code in ("EII", "VVI") else whitened
    views = [View(rows, np.ones(len(some))) for rows in (points.weighted[some], other)]
    block, found, smaller = by_columns(family.block[some]), [], None
    for k in (k for k in counts if k <= len(some)):
        starts = _starts(views, k, smaller, rng) if k > 1 else [np.ones((len(some), 1))]
        if fit := quick_fit(family.model(k), block, starts):
            resp = fit.model.responsibilities(fit.end.params, family.block)
            found.append(Member(place, fit, resp.astype(np.float32)))
            smaller = resp[some]
    return found
