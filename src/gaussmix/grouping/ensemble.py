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
from gaussmix.fitting.moves import Moves
from gaussmix.fitting.quick import Quick, quick_fit
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import View, one_hot
from gaussmix.model.model import Model
from gaussmix.model.part import Part
from gaussmix.model.parts.gaussian import Gaussian

_ROWS, _ROWS_EACH = 1000, 50  # of a resample: in all, or for each component if that is more
_MANY_COLUMNS = 50
AXES = 14  # that a full covariance is estimated on
_PATIENCE = 2  # sizes in a row that are no better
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


def has_turned(found: list[Member]) -> bool:
    """Whether a family's last few sizes are no better by BIC than a smaller one."""
    return bool(found and np.argmin([own.fit.bic for own in found]) < len(found) - _PATIENCE)


def members(
    place: int, family: Family, points: Points, counts: Sequence[int], needed: int, seed: int
) -> Iterator[Member]:
    """The family's mixtures of these sizes. Past those `needed`, it stops once BIC has turned."""
    rng, n = np.random.default_rng([seed, place]), len(points)
    # A discrete cell tells less than a number, unless there are many of them.
    least = _ROWS * (2 if 0 < points.levels.shape[1] < _MANY_COLUMNS else 1)
    some = rng.permutation(n)[: min(max(least, _ROWS_EACH * counts[-1]), n - n // 10)]
    own = points.weighted if family.levels is not None else family.numbers
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(own[some].T, ddof=0)))
    whitened = own[some] @ axes / np.sqrt(variances + _FLOOR)
    other = own[some] if family.code in ("EII", "VVI") else whitened
    views = [View(rows, np.ones(len(some))) for rows in (points.weighted[some], other)]
    block, found = by_columns(family.block[some]), list[Member]()
    space = Starts(Block(views[0].rows), coordinates=np.asarray)
    for k in (k for k in counts if k <= len(some)):
        if k > needed and has_turned(found):
            break
        each = [view.thorough(k, rng, (k > 13) * k // 5, 10).labels for view in views if k > 1]
        starts = [one_hot(labels, k) for labels in (*each, views[-1].ward(k))]
        if found and found[-1].resp.shape[1] == k - 1:  # the smaller fit, with a component split
            starts.append(Moves(found[-1].resp[some].astype(float), space, rng).split(0))
        if fit := quick_fit(family.model(k), block, starts):
            resp = fit.model.responsibilities(fit.end.params, family.block)
            found.append(Member(place, fit, resp.astype(np.float32)))
            yield found[-1]
