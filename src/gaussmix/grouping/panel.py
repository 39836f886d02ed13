"""A panel of mixtures, of several families and sizes, that each give an opinion on the groups.

Each family goes wrong in its own way: one shared covariance is drawn to outliers, free ones to
skew, and diagonal ones to correlation. What they have in common is mostly the real groups.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.agreement import rand_index
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.options import Options
from gaussmix.kernels import threads
from gaussmix.model.fitted import freeze
from gaussmix.model.model import Model

_STEPS, _TOLERANCE = 50, 0.2
_FULL_EFFORT = 1e6  # multiply-adds in a pass, above which there are fewer starts
_FRESH, _SPLITS = 8, 2  # starts for each size


class Family(NamedTuple):
    """Models of one kind."""

    of_cells: bool  # whether they model the table's own cells, so that their likelihoods compare
    code: str  # the covariance type
    data: Dataset
    model: Callable[[int], Model[Any]]
    rows: Block  # all the rows that are to be grouped, as its models take them
    votes: int = 1


class Opinion(NamedTuple):
    family: int
    k: int
    resp: Array
    log_likelihood: float
    n_parameters: int
    certainty: float  # the log probability of the rows' likeliest labels
    bic: float  # with the penalty for small samples and tied values

    @property
    def aic(self) -> float:
        return 2 * (self.n_parameters - self.log_likelihood)


def _opinions(place: int, family: Family, counts: Sequence[int]) -> list[Opinion]:
    found, smaller = [], None
    for k in (k for k in counts if k <= len(family.data.block)):
        model = family.model(k)
        seen = family.data.through(model.transforms)
        search = Options[Any](max_iter=_STEPS).search(model, seen)
        search.race.tolerance, search.race.threads = _TOLERANCE, 1
        count = round(_FRESH * min(_FULL_EFFORT / search.costs.a_pass, 1.0) ** 0.5)
        starts = list(islice(search.fresh(k % 3 * (k > 2)), max(count, 2) if k > 1 else 1))
        if smaller and smaller.model.n_components == k - 1:
            starts += map(smaller.moves().split, range(_SPLITS))
        search.attempt(starts[::-1], settle=True)
        smaller = search if search.finished else None
        for best in search.finished[:1]:
            resp = model.responsibilities(best.params, model.forward(family.rows))
            share = seen.total / family.rows.total
            certainty = share * float(family.rows.counts @ np.log(resp.max(axis=1)))
            size = model.n_parameters(k, seen.n_columns)
            whole = freeze(model, best.params, seen.n_columns, False).totals(family.data.block)[1]
            bic = size * math.log(seen.total) - 2 * (whole - max(best.penalty, 0.0))
            found.append(Opinion(place, k, resp.astype(np.float32), whole, size, certainty, bic))
    return found


@dataclass(frozen=True)
class Panel:
    families: Sequence[Family]
    opinions: list[Opinion]
    weights: Array  # of the rows

    @staticmethod
    def convene(families: Sequence[Family], counts: Sequence[int], workers: int) -> "Panel":
        for family in families:  # threads must not race to work out what they share
            _ = family.data.through(family.model(1).transforms).starts.views
        with progress.track("Comparing models", len(families)) as advance:

            def ask(place: int) -> list[Opinion]:
                found = _opinions(place, families[place], counts)
                advance(1)
                return found

            each = threads.run(ask, range(len(families)), workers)
        return Panel(families, [one for found in each for one in found], families[0].rows.counts)

    @cached_property
    def _splitting(self) -> list[Opinion]:
        return [opinion for opinion in self.opinions if opinion.k > 1]

    @cached_property
    def profiles(self) -> Array:
        """Each row's responsibilities under all the models. Rows of one group have like ones."""
        each = (
            one.resp * np.float32(self.families[one.family].votes ** 0.5) for one in self._splitting
        )
        return np.hstack([np.zeros((len(self.weights), 1), np.float32), *each])

    @cached_property
    def _labels(self) -> list[Array]:
        return [opinion.resp.argmax(axis=1) for opinion in self._splitting]

    def _best_count(self, opinions: Sequence[Opinion]) -> int:
        return min(opinions, key=lambda opinion: opinion.bic).k if opinions else 1

    @cached_property
    def best_counts(self) -> list[int]:
        """Each family's number of components by BIC."""
        families = range(len(self.families))
        return [
            self._best_count([one for one in self.opinions if one.family == f]) for f in families
        ]

    @cached_property
    def likeliest(self) -> Opinion:
        """The best model of the cells, by BIC."""
        own = (one for one in self.opinions if self.families[one.family].of_cells)
        return min(own, key=lambda opinion: opinion.bic)

    @property
    def gain(self) -> float:
        """Half the BIC by which it beats the first model: one component, of independent columns."""
        return (self.opinions[0].bic - self.likeliest.bic) / 2

    def agreement(self, labels: Array, rows: Array | slice = slice(None)) -> float:
        """How closely the families reproduce a grouping of some rows, each at its best size.

        It is their mean adjusted Rand index.
        """
        best, weights = np.zeros(len(self.families)), self.weights[rows]
        for opinion, own in zip(self._splitting, self._labels, strict=True):
            best[opinion.family] = max(best[opinion.family], rand_index(labels, own[rows], weights))
        return float(np.average(best, weights=[family.votes for family in self.families]))
