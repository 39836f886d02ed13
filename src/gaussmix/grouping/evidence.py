"""`Evidence`: the ridges of the rows' density, and the ensemble's mixtures."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.columns.points import Points, principal
from gaussmix.data.axes import leading_axes
from gaussmix.fitting.view import View
from gaussmix.grouping import ensemble
from gaussmix.grouping.boundaries import Spaces
from gaussmix.grouping.dips import Dips
from gaussmix.grouping.ensemble import Family, Member
from gaussmix.grouping.ridges import CLEAR_DIP, find_dips
from gaussmix.kernels import threads
from gaussmix.model.part import Part

_USUAL_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 13)
SEGMENTS = 6  # that may be suggested for rows with no groups, so every family goes this far
_ROWS_A_GROUP = 5
_THREADED_CELLS = 5000  # in a resample
RIDGE_AXES, _PROFILE_AXES = 10, 20


def _fitted(sweeps: list[Iterator[Member]], needed: int) -> list[list[Member]]:
    """So many members of each family, and the larger ones too unless most families have turned."""
    with progress.track("Comparing models", 2 * len(sweeps)) as advance:

        def taken(count: int | None, sweep: Iterator[Member]) -> list[Member]:
            found = [*islice(sweep, count)]
            advance(1)
            return found

        each = threads.run(partial(taken, needed), sweeps)
        if sum(map(ensemble.has_turned, each)) > len(each) / 2:
            return each
        return [*map(add, each, threads.run(partial(taken, None), sweeps))]


@dataclass(frozen=True, eq=False)
class Evidence:
    points: Points
    dips: Dips | None  # levels have gaps between them, so mostly discrete rows have none
    n_modes: int  # that clear dips part
    families: list[Family]
    members: list[Member]
    counts: list[int]  # the sizes that most families have
    most: int  # groups that the ridges leave room for

    @staticmethod
    def of(points: Points, classes: Part[Any] | None, wanted: int, seed: int) -> "Evidence":
        """`classes` models the points' levels. The ensemble must try `wanted` groups."""
        dips, modes, faint = None, 1, 1
        if points.numeric and len(points) >= 2 * _ROWS_A_GROUP:
            places = principal(points.even, RIDGE_AXES)
            dips, modes = find_dips(places, seed, points.mapped)
            faint = min(1 + int((dips.depths > CLEAR_DIP / 2).sum()), 3 * modes)
        more = np.geomspace(modes, 1.15 * faint, 4).round() if faint > 8 else np.ones(1)
        usual = _USUAL_COUNTS if modes < 12 else (1, 2, 4)
        most = max(len(points) / _ROWS_A_GROUP, 1)
        sizes = sorted({wanted, *(int(k) for k in (*usual, *more) if k <= most)})
        needed = max(SEGMENTS, wanted, modes + 1, int(more[-1]))
        families = ensemble.families(points, classes)
        sweeps = [
            ensemble.members(*own, points, sizes, needed, seed) for own in enumerate(families)
        ]
        with threads.only_if(points.weighted[:1000].size > _THREADED_CELLS):
            each = _fitted(sweeps, sum(k <= needed for k in sizes))
        members = [member for found in each for member in found]
        sizes = sizes[: max(sorted(map(len, each))[len(each) // 2], sizes.index(wanted) + 1)]
        return Evidence(points, dips, modes, families, members, sizes, int(more[-1]))

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces(self.points)

    @cached_property
    def favourites(self) -> list[Member]:
        """Each family's best by BIC."""
        ranked = sorted(self.members, key=lambda member: -member.fit.bic)
        return [*{member.family: member for member in ranked}.values()]

    @cached_property
    def profiles(self) -> Array:
        """Each row's responsibilities under all the members. Rows of one group have like ones."""
        resp = np.hstack([member.resp for member in self.members])
        resp -= resp.mean(axis=0)
        axes = leading_axes(resp[:: 1 + len(resp) // 500], max(_PROFILE_AXES, self.counts[-1]))[1]
        return (resp @ axes).astype(float)

    def _halves(self, rows: Array, seed: int) -> tuple[float, Array]:
        """The sum of squares that the best cut in two explains, and the rows that would leave."""
        rng, best = np.random.default_rng([seed, len(rows)]), (0.0, rows[:0])
        # Where the ensemble sees no cut, a count that was asked for may still need one.
        twins = self.points.twins[rows]
        own = np.hstack([self.profiles[twins], 0.01 * self.points.weighted[twins]])
        view, whole = View(own, np.ones(len(rows))), own.var(axis=0).sum() * len(rows)
        for _ in range(3 * (len(rows) > 1)):
            cost, _, second = view.lloyd(view.seeds(2, rng), 15)
            if second.any() and not second.all() and whole - cost > max(best[0], 1e-15):
                best = whole - cost, rows[second > 0]
        return best

    def finer(self, labels: Array, seed: int) -> Iterator[Array]:
        """One more group at a time, by the cut that the ensemble is surest of."""
        halves = partial(self._halves, seed=seed)
        cuts = [halves(np.flatnonzero(labels == group)) for group in range(labels.max() + 1)]
        while cuts[parent := max(range(len(cuts)), key=lambda group: cuts[group][0])][0]:
            labels, leaving = labels.copy(), cuts[parent][1]
            labels[leaving] = len(cuts)
            yield labels
            cuts[parent] = halves(np.flatnonzero(labels == parent))
            cuts.append(halves(leaving))
