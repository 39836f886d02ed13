"""`Options`, which say how to fit a model, and `Result`, which says how the fit ended."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Climb, Stop
from gaussmix.fitting.search import Search
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import COARSE_ROWS, Fitted, freeze
from gaussmix.model.model import Model, Params
from gaussmix.model.part import P

MOST_STEPS = 5000


class SingularFit(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "A covariance became singular. Leave reg_covar at its default, raise it, or fit fewer "
            "components."
        )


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
        return data.starts.classic(model.n_components, rng, model.unit_free, self.init_method)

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


@dataclass(frozen=True)
class Result(Generic[P]):
    fitted: Fitted[P]
    n_rows: float
    log_likelihood: float
    trace: Array  # the objective at the start and after each step
    converged: bool
    labelled: bool  # whether the fit was given known labels
    alternatives: tuple["Result[P]", ...] = ()

    @staticmethod
    def of(
        model: Model[P], data: Dataset, end: Climb[Params[P]], renumber: bool, sampled: bool = False
    ) -> "Result[P]":
        """From the end of a climb on all the rows or, if `sampled`, on the search's."""
        if not math.isfinite(end.objective):
            raise SingularFit
        seen, trace = data.through(model.transforms), end.trace
        fitted = freeze(model, end.params, seen.n_columns, renumber and not model.pinned)
        if data.total > COARSE_ROWS and not fitted.model.transforms:
            (part, *_), (own, *_) = model.parts, end.params.parts
            if part.floored:
                fitted = replace(
                    fitted, grid_excess=part.grid_excess(own, end.params.gate, seen.floor)
                )
        if sampled and not data.sample.whole:
            trace = trace * (data.total / seen.block.counts.sum())
        log_likelihood = end.objective
        if model.transforms or sampled or not model.maximizes_likelihood:
            log_likelihood = float(data.rows.map(fitted.totals, fitted.cost)[1])
        if model.maximizes_likelihood:  # the transforms add the same at every step
            trace = trace + (log_likelihood - trace[-1])
        return Result(fitted, data.total, log_likelihood, trace, end.converged, data.labelled)
