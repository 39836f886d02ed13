"""What is measured of each candidate partition. `score` makes its terms of these."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import entr

from gaussmix.checks import Array
from gaussmix.columns.points import principal
from gaussmix.fitting.em import Stop
from gaussmix.fitting.quick import quick_fit
from gaussmix.fitting.view import one_hot
from gaussmix.grouping import candidates
from gaussmix.grouping.boundaries import Boundaries
from gaussmix.grouping.candidates import Overlaps, numbered
from gaussmix.grouping.ensemble import AXES, Family
from gaussmix.grouping.evidence import RIDGE_AXES, Evidence
from gaussmix.grouping.thin import is_thin
from gaussmix.kernels import threads
from gaussmix.kernels.em_pass import DENSITIES
from gaussmix.model import passes
from gaussmix.model.parts.elliptical import Ellipsoids, as_components

_ALIKE, _OF_ONE_SIZE = 0.96, 6  # a Jaccard index above which one will do; candidates that are kept
_DOF = 4.0  # of a Student's t, whose scale matrix is then half its covariance
_CHANCE_FALL = 0.3  # of the log density along a thin shape, for each column
_FITTED_ROWS, _ONE_STEP = 1500, Stop(1, 0.0, plain=True)


def _likelihoods(family: Family, labels: Array) -> tuple[float, float, float]:
    """Half the BIC and the ICL of the partition's mixture, and its least sure group's doubt."""
    k, labels = labels.max() + 1, labels[:_FITTED_ROWS]
    if not (fit := quick_fit(family.model(k), family.block, [one_hot(labels, k)], _ONE_STEP)):
        return 1e9, 1e9, 1.0
    own = fit.model.responsibilities(fit.end.params, family.block)[np.arange(len(labels)), labels]
    doubts = np.bincount(labels, 1 - own) / np.bincount(labels).clip(1)
    cost = fit.bic / 2
    if family.code == "VVV":  # heavy tails must not pass for a further, wide group
        weights, (own_part,) = fit.end.params
        shapes = Ellipsoids(own_part.means, own_part.covariances / 2, np.full(k, _DOF))
        heavy = passes.evaluate(as_components(shapes, np.log(weights)), family.block, DENSITIES)
        cost -= max(heavy.sum() - fit.end.objective, 0.0)
    return cost, cost - np.log(own.clip(1e-3)).sum(), doubts.max()


class Field:
    """The candidates that are worth measuring, in a table with their `place` in `partitions`."""

    def __init__(self, evidence: Evidence, wanted: int, seed: int) -> None:
        self.evidence, points = evidence, evidence.points
        members = [member for member in evidence.members if member.resp.shape[1] > 1]
        consensus, between, ridges, voters, lines = threads.together(
            lambda: candidates.of_consensus(evidence, wanted, seed),
            lambda: [*candidates.between_sizes(evidence, seed)],
            lambda: [np.zeros(len(points), np.intp), *candidates.of_ridges(evidence, wanted)],
            lambda: [numbered(member.resp.argmax(axis=1)) for member in members],
            lambda: [*candidates.of_lines(evidence)],
        )
        self.partitions: list[Array] = [*ridges, *voters, *consensus, *between, *lines]
        if (points.twins != np.arange(len(points))).any():
            self.partitions = [candidates.unparted(own, points.twins) for own in self.partitions]
        self.overlaps = overlaps = Overlaps(self.partitions)
        counts, rand = overlaps.counts, overlaps.rand
        self.voters = len(ridges) + np.arange(len(voters))
        self.families = np.array([member.family for member in members], np.intp)
        best = [any(member is own for own in evidence.favourites) for member in members]
        votes = rand[:, self.voters]
        self.table = table = pd.DataFrame({"k": counts, "agreement": self.vote(votes)})
        table["favour"] = self.vote(votes * best)
        table["repeats"] = self.vote(votes * (counts[:, None] == counts[self.voters]))
        table["of_classes"] = (votes * (self.families == 0)).max(axis=1, initial=0)
        table["modes"] = rand[np.argmax(counts[: len(ridges)] == evidence.n_modes)]

        kept = [*range(len(ridges))]
        spared = {*self.voters[best], *range(len(table) - len(lines), len(table))}
        for i in table.sort_values("agreement", ascending=False, kind="stable").index:
            rivals = [j for j in kept if counts[j] == counts[i]]
            room = len(rivals) < _OF_ONE_SIZE or i in spared
            kept += [i] * bool(room and overlaps.worst[i, rivals].max(initial=0) < _ALIKE)
        self.table = table.loc[kept].reset_index(names="place")
        self._measure()

    @property
    def likeness(self) -> Array:
        """Of each pair of candidates: by their rows, and by the group that differs most."""
        pairs = np.ix_(self.table.place, self.table.place)
        return 0.75 * self.overlaps.rand[pairs] + 0.25 * self.overlaps.worst[pairs]

    def vote(self, rand: Array) -> Array:
        """The families' mean of their best Rand indices, of which the last axis has the voters'."""
        each = range(len(self.evidence.families))
        return np.mean([rand[..., self.families == f].max(axis=-1, initial=0) for f in each], 0)

    def _measure(self) -> None:
        evidence, points, table = self.evidence, self.evidence.points, self.table
        labels, some = [self.partitions[i] for i in table.place], slice(_FITTED_ROWS)
        spaces = points.scales if points.numeric else [principal(points.weighted, 8)]
        first = evidence.families[0]
        families = [Family(first.code, first.numbers[some], points.levels[some], first.classes)]
        families += [Family(c, principal(x, AXES)[some]) for x in spaces for c in ("EEE", "VVV")]
        fits = threads.run(lambda f: [*map(partial(_likelihoods, f), labels)], families)
        bic, icl, doubt = np.transpose(fits)
        for name, own in ("bic", bic), ("icl", icl):  # behind the best, on the kinder scale
            own = own[:, 1:].reshape(len(own), -1, 2).min(axis=2)
            table[name] = (own - own.min(axis=0)).min(axis=1)
        table["tiles"] = table.k[bic[:, -2:].min(axis=1).argmin()] / table.k
        table["classes"] = bic[:, 0] - bic[:, 0].min()
        table["doubt"] = doubt[:, 1:].min(axis=1)
        table["entropy"] = [entr(np.bincount(own) / len(own)).sum() for own in labels]
        between = threads.run(evidence.spaces.boundaries, labels)
        table["dip"] = [min(own.dips, default=0.0) for own in between]
        table["gap"] = [min(own.gaps, default=0.0) for own in between]
        table["hidden"] = self._hidden(between)
        table["saddles"], breaks = self._saddles(labels)
        table["mapped"], table["rows"] = points.mapped, min(len(points), _FITTED_ROWS)
        table["continuous"], table["discrete"] = points.even.shape[1], points.levels.shape[1]
        of_best, turning = between[table.bic.argmin()], bic[:, 1::2].min() - bic[:, 2::2].min()
        known = evidence.dips is not None and not points.mapped
        table["thin"] = known and is_thin(table, of_best, breaks, turning)
        table["saddles"] = table.saddles.mask(table.thin, breaks)
        few = points.even.shape[1] <= 3 or (points.planar and evidence.n_modes > 1)
        table["few_columns"] = table.thin | (few and points.numeric and not points.mapped)

    def _saddles(self, labels: list[Array]) -> Array:
        """Their mean depths: as they are, and beyond what chance does to a thin shape."""
        if not (dips := self.evidence.dips):
            return np.zeros((2, len(labels)))
        falls = _CHANCE_FALL * np.array(
            [[0], [min(self.evidence.points.even.shape[1], RIDGE_AXES)]]
        )
        return np.transpose([dips.around(own, falls).clip(0, 5).mean(axis=1) for own in labels])

    def _hidden(self, between: list[Boundaries]) -> Array:
        """The deepest boundary of another candidate that lies inside one of each one's groups.

        It counts as far as mixtures of about that size draw it too.
        """
        overlaps, ends, depths = self.overlaps, [], []
        sizes = overlaps.counts[overlaps.owners] * np.isin(overlaps.owners, self.voters)
        for place, k, own in zip(self.table.place, self.table.k, between, strict=True):
            near = (sizes >= min(k, sizes.max())) & (sizes <= 1.5 * k + 2)
            shares = overlaps.shared[overlaps.groups(place), near]
            shares = shares / (np.linalg.norm(shares, axis=1, keepdims=True) + 1e-9)
            depths.append(own.dips.clip(0, 4) * (1 - shares[own.ends].prod(axis=0).sum(axis=1)))
            ends.append(overlaps.firsts[place] + own.ends)
        at = np.hstack(ends)
        inside = (overlaps.shared[:, at] > 0.8 * overlaps.sizes[at]).all(axis=1)
        deepest = (inside * np.hstack(depths)).max(axis=1, initial=0)
        return np.maximum.reduceat(deepest, overlaps.firsts)[self.table.place]
