"""`Options`: how a model is to be fitted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Stop
from gaussmix.fitting.search import Search
from gaussmix.kernels.compile import Array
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
        steps = MOST_STEPS if self.max_iter is None else self.max_iter
        if self.tol is not None:
            return Stop(steps, self.tol * data.total, plain=True)
        if model.hard:  # until no row moves
            return Stop(steps, 1e-12 * data.total, plain=True)
        # Far below what chance moves the likelihood by, and above its rounding error.
        a_row = 1e-6 if data.single else min(1e-12 * data.total, 5e-7)
        return Stop(steps, 1e-5 + a_row * data.total, leap_below=1e-3 * data.total)

    def partitions(self, model: Model[P], data: Dataset) -> Iterator[Array]:
        """Starts without end, of the kind that `init_method` names."""
        rng = np.random.default_rng(data.seed)
        k = min(model.n_components, len(data.block))
        return data.starts.classic(k, rng, model.unit_free, self.init_method)

    def search(self, model: Model[P], data: Dataset) -> Search[P]:
        """The default search on transformed rows, before it has begun."""
        k, d, codes = model.n_components, data.n_columns, "".join(p.code for p in model.parts)
        rng = np.random.default_rng([data.seed, k, *codes.encode()])
        cost = len(data.block) * model.row_cost(k, d)
        if data.floor.steps.any():
            each = zip(model.parts, model.widths(d), strict=True)
            cost += sum(part.floor_cost(k, width) for part, width in each)
        steps = min(self.stop(model, data).steps, MOST_STEPS // 10)
        classic = None if self.init_method == "kmeans" else self.partitions(model, data)
        return Search(model, data.starts, rng, cost, steps, data.threads, classic)
