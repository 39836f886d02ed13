"""`Options`: how a model is to be fitted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from gaussmix.checks import Array
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.effort import FREE, negligible
from gaussmix.fitting.em import Stop
from gaussmix.fitting.search import Search
from gaussmix.model.model import Model, Params
from gaussmix.model.part import P

MOST_STEPS = 5000


@dataclass(frozen=True)
class Options(Generic[P]):
    """None is automatic. A number means what it does in scikit-learn."""

    max_iter: int | None = None
    tol: float | None = None
    n_init: int | None = None
    init_method: str = "kmeans"
    starts: tuple[Params[P], ...] = ()  # on the transformed columns; they skip the search
    before: float = -math.inf  # the objective one step before the start, in a warm start

    def stop(self, model: Model[P], data: Dataset) -> Stop:
        """When a climb on all the transformed rows has converged."""
        steps = MOST_STEPS if self.max_iter is None else self.max_iter
        if self.tol is not None:
            return Stop(steps, self.tol * data.total, plain=True)
        if model.hard:  # until no row moves
            return Stop(steps, 1e-12 * data.total, plain=True)
        # Far below what chance moves the likelihood by, and above its rounding error.
        a_row = 1e-6 if data.single else min(1e-12 * data.total, 5e-7)
        cost = data.costs(model).a_step * data.scale
        fine_steps = FREE / 5 // cost if cost < FREE / 50 else 0
        enough = negligible(model, data.n_columns, data.total)
        return Stop(steps, 1e-5 + a_row * data.total, False, 1e-3 * data.total, fine_steps, enough)

    def partitions(self, model: Model[P], data: Dataset) -> Iterator[Array]:
        """Starts without end, of the kind that `init_method` names."""
        rng = np.random.default_rng(data.seed)
        k = min(model.n_components, len(data.block))
        return data.starts.classic(k, rng, model.unit_free, self.init_method)

    def search(self, model: Model[P], data: Dataset) -> Search[P]:
        """The default search on transformed rows, before it has begun."""
        codes = "".join(part.code for part in model.parts)
        rng = np.random.default_rng([data.seed, model.n_components, *codes.encode()])
        steps = min(MOST_STEPS if self.max_iter is None else self.max_iter, MOST_STEPS // 10)
        classic = None if self.init_method == "kmeans" else self.partitions(model, data)
        return Search(model, data.starts, rng, steps, data.threads, classic, data.costs(model))
