"""From an estimator's options and a caller's rows to fitted attributes, for every family."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gaussmix import progress
from gaussmix.core import copies, fitting, separation
from gaussmix.core.em import Fit, Stop, step
from gaussmix.core.fitting import MOST_STEPS, Limits
from gaussmix.core.gaussian import Gaussian
from gaussmix.core.passes import row_cost
from gaussmix.core.problem import Problem, Table
from gaussmix.core.search import Search, stiffer
from gaussmix.core.structures import Structure
from gaussmix.core.types import Family, Params
from gaussmix.estimators.base import BaseMixture, block_totals
from gaussmix.estimators.guards import unchanged_on_failure
from gaussmix.estimators.problems import opened
from gaussmix.estimators.saving import State
from gaussmix.estimators.validation import check_choice, check_number
from gaussmix.kernels.compile import Array
from gaussmix.kernels.em_pass import DENSITIES
from gaussmix.limits import COVARIANCE_CELLS

SINGULAR = (
    "A covariance became singular. Leave reg_covar at its default, raise it, or fit fewer "
    "components."
)


@dataclass
class Attempt:
    """One structure and one K, on one problem."""

    table: Table
    structure: Structure
    k: int
    model: Family
    stop: Stop
    search: Search | None = None


class Trained(BaseMixture):
    """A subclass says how to build its core model, and how to take that model's parameters."""

    n_init: int | str
    max_iter: int | str
    tol: float | str
    verbose: int
    alternatives_: list[Any]
    _labelled = False  # whether the fit was given known labels

    def _train(self, problem: Problem) -> None:
        raise NotImplementedError

    def _model(self, table: Table, structure: Structure, k: int) -> Family:
        raise NotImplementedError

    def _take(self, attempt: Attempt, params: Params, renumber: bool) -> None:
        """Set the parameters' attributes. `renumber` sorts the components by their means."""
        raise NotImplementedError

    def _params(self) -> Params:
        """The reverse of `_take`."""
        raise NotImplementedError

    def _count_parameters(self, structure: Structure, k: int, d: int) -> int:
        raise NotImplementedError

    def _become(self, covariance_type: str, k: int) -> None:
        """Take the options of one cell in a grid of models."""
        self.covariance_type = self.covariance_type_ = covariance_type
        self.n_components: int | str = k

    def _ridge(self) -> float:
        """A numeric `reg_covar`, or NaN for floor and shrinkage."""
        ridge = check_number("reg_covar", getattr(self, "reg_covar", "auto"), 0, auto=True)
        return math.nan if ridge is None else ridge

    def _table(self, problem: Problem, structure: Structure) -> Table:
        return problem.table(structure if math.isnan(self._ridge()) else None)

    def _row_cost(self, structure: Structure, k: int, d: int) -> float:
        return row_cost(k, d, structure.diagonal)

    def _attempt(self, problem: Problem, structure: Structure, k: int) -> Attempt:
        d = problem.n_columns
        if k * d * (1 if structure.diagonal else d) > COVARIANCE_CELLS:
            raise ValueError(
                f"{k} covariances on {d:,} columns are past the limit of {COVARIANCE_CELLS:,} "
                'numbers; use covariance_type="diag" or FactorMixture.'
            )
        if (distinct := problem.distinct_rows(k)) < k:
            raise ValueError(
                f"n_components={k} is more than the {distinct} distinct "
                f"row{'s' * (distinct != 1)} of X (n_samples={problem.total:g})."
            )
        steps = check_number("max_iter", self.max_iter, 0, whole=True, auto=True)
        limits = Limits(steps, check_number("tol", self.tol, 0, auto=True))
        table = self._table(problem, structure)
        model = self._model(table, structure, k)
        return Attempt(
            table, structure, k, model, limits.stop(problem, getattr(model, "hard", False))
        )

    def _searcher(self, attempt: Attempt) -> Search:
        table, problem = attempt.table, attempt.table.problem
        rng = np.random.default_rng([problem.seed, attempt.k, *attempt.structure.code.encode()])
        d = len(table.columns.kept)
        cost = len(table.block) * self._row_cost(attempt.structure, attempt.k, d)
        if attempt.structure.code[2] == "V" and table.floor.steps.any():
            cost += 60 * attempt.k * d**3  # the floor takes each covariance's eigenvalues
        warm_up = stiffer(attempt.model) if isinstance(attempt.model, Gaussian) else None
        steps = min(attempt.stop.steps, MOST_STEPS // 10)
        attempt.search = Search(
            attempt.model, table.block, table.starts, rng, cost, problem.threads, steps, warm_up
        )
        varied = self._init_method() == "kmeans"
        classic = self._classic(attempt) if not varied else iter(())
        attempt.search.fresh = partial(self._varied, attempt, rng) if varied else lambda _: classic
        return attempt.search

    def _varied(self, attempt: Attempt, rng: np.random.Generator, skip: int) -> Iterator[Array]:
        return attempt.table.starts.varied(attempt.k, rng, attempt.structure.unit_free, skip)

    def _classic(self, attempt: Attempt) -> Iterator[Array]:
        method, rng = self._init_method(), np.random.default_rng(attempt.table.problem.seed)
        return attempt.table.starts.classic(attempt.k, rng, attempt.structure.unit_free, method)

    def _init_method(self) -> str:
        method = getattr(self, "init_params", "kmeans")
        check_choice("init_params", method, ("kmeans", "k-means++", "random", "random_from_data"))
        return method

    def _search(self, attempt: Attempt) -> None:
        """Fit with no start given: by the default search, or by `n_init` plain restarts."""
        table, model = attempt.table, attempt.model
        restarts = check_number("n_init", self.n_init, 1, whole=True, auto=True)
        if restarts is None:
            search = self._searcher(attempt)
            self._explore(attempt, search, search.fresh(0))
            self._finish(attempt)
        else:
            shares = self._classic(attempt)
            starts = (model.start(table.block, next(shares)) for _ in range(restarts))
            self._adopt(attempt, fitting.best_of(model, table.data, starts, attempt.stop))

    def _see_past_copies(self, attempt: Attempt, optima: list[Fit]) -> None:
        """Adopt any grouping that a much-copied row has hidden, and put it first in `optima`."""
        table, model = attempt.table, attempt.model
        if attempt.k == 1 or not attempt.stop.steps or not math.isnan(self._ridge()):
            return
        if not (copied := copies.copied_rows(table.block)).any():
            return
        thinned = replace(attempt, table=replace(table))
        thinned.table.block = copies.counted_once(table.block, copied)
        search = self._searcher(thinned)
        self._explore(thinned, search, search.fresh(0))
        for found in search.finished[:1]:
            params = copies.reweighted(model, table.data, found.params)
            present = table.columns.reduce_params(self._params())
            if copies.groups_better(model, table.block, copied, params, present):
                objective = step(model, table.data, params)[0]
                self._adopt(attempt, Fit(params, np.full(2, objective), found.converged))
                optima.insert(0, replace(found, params=params))

    def _continue(self, attempt: Attempt, name: str) -> None:
        """Fit from the present parameters."""
        table, problem = attempt.table, attempt.table.problem
        before = np.shape(self.means_), getattr(self, "covariance_type_", name)
        if before != ((attempt.k, problem.n_columns), name):
            raise ValueError("warm_start needs the same options and columns as the last fit.")
        start, data = (
            table.columns.reduce_params(self._params()),
            table.columns.reduce(problem.data),
        )
        previous = getattr(self, "lower_bound_", -math.inf) * problem.total
        fit = fitting.converge(attempt.model, data, start, attempt.stop, previous)
        self._adopt(attempt, fit, renumber=False)

    def _explore(self, attempt: Attempt, search: Search, partitions: Iterator[Array]) -> None:
        rows, d = search.block.counts.sum(), len(attempt.table.columns.kept)
        free = attempt.structure.code[2] == "V" and not getattr(self, "noise", False)
        if free and (strength := separation.strength(rows, attempt.k, d)):
            search.judge = partial(separation.judge, strength * rows)
        # Past a sample, finer differences are left to the larger one.
        search.run(partitions, attempt.k, 1.0 if attempt.table.problem.sample.whole else 0.6)

    def _finish(self, attempt: Attempt, thorough: bool = True) -> Self:
        """Converge on the best optimum that the attempt's search has found, and adopt it."""
        if attempt.search is None or not (found := attempt.search.finished):
            raise ValueError(SINGULAR)
        model, table, stop = attempt.model, attempt.table, attempt.stop
        best = fitting.finish(table, attempt.search, stop, thorough)
        self._adopt(attempt, best)
        others = fitting.other_stories(model, table, best, found, stop) if thorough else []
        self.alternatives_ = [copy.copy(self)._adopt(attempt, fit, sampled=True) for fit in others]
        self._see_past_copies(attempt, found)
        return self

    def _adopt(
        self, attempt: Attempt, fit: Fit, renumber: bool = True, sampled: bool = False
    ) -> Self:
        """Set the fitted attributes. A `sampled` fit has seen only the search's rows."""
        if not math.isfinite(fit.objective):
            raise ValueError(SINGULAR)
        table, problem, trace = attempt.table, attempt.table.problem, fit.trace
        for name in ("_stream", "_online"):
            self.__dict__.pop(name, None)
        self._take(attempt, fit.params, renumber and not problem.labelled)
        self._labelled = problem.labelled
        d, exact = len(table.columns.kept), getattr(attempt.model, "exact", False)
        self.n_parameters_ = self._count_parameters(attempt.structure, attempt.k, d)
        if sampled and not problem.sample.whole:
            trace = trace * (problem.total / table.block.counts.sum())
        self.log_likelihood_ = fit.objective
        if d < problem.n_columns or sampled or self._logs or not exact:
            densities, cost = self._evaluator(DENSITIES)
            totals = problem.data.map(partial(block_totals, densities, None), cost)
            self.log_likelihood_ = float(totals[1])
        # Set-aside columns and logarithms add the same to the likelihood at every step.
        self._unfitted_likelihood = self.log_likelihood_ - trace[-1] if exact else 0.0
        self._record(trace + self._unfitted_likelihood, problem.total, fit.converged)
        self.alternatives_ = []
        return self

    def _record(self, trace: Array, total: float, converged: bool) -> None:
        self._trace, self.n_rows_, self.converged_ = trace, total, converged
        self.history_, self.n_iter_ = trace[1:], len(trace) - 1
        self.lower_bounds_ = (trace[:-1] / total).tolist()
        self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf

    @property
    def bic_(self) -> float:
        """`bic` of the training rows, without another pass over them."""
        return self._criteria(self.n_rows_, self.log_likelihood_, 0.0)["bic"]

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Show progress if asked, and leave the model as it was if the work fails."""
        with unchanged_on_failure(self), progress.shown(bool(self.verbose)):
            yield

    def _fit(self, X: Any, most_components: int, **inputs: Any) -> Self:
        with self._fitting(), opened(self, X, most_components, **inputs) as problem:
            self._train(problem)
        if not self.converged_ and self.n_iter_:
            own = self.max_iter != "auto" or self.tol != "auto"
            cure = "raise max_iter or tol" if own else "fit fewer components"
            message = f"The fit did not converge in {self.n_iter_} steps; {cure}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _state(self) -> dict[str, Any]:
        state = super()._state() | {"n_parameters": self.n_parameters_}
        if hasattr(self, "history_"):
            state["training"] = {
                "n_rows": self.n_rows_,
                "log_likelihood": self.log_likelihood_,
                "converged": self.converged_,
                "labelled": self._labelled,
                "trace": self._trace,
                "grid_excess": self._grid_excess,
                "alternatives": [other._state() for other in self.alternatives_],
            }
        return state

    def _restore(self, state: State) -> Self:
        self.n_parameters_ = state.count("n_parameters")
        if state.has("training"):
            training = State(state.get("training", dict))
            trace, total = training.array("trace", None), training.number("n_rows")
            if not len(trace) or total <= 0:
                raise ValueError("the record of training is empty")
            self._record(trace, total, training.get("converged", bool))
            self.log_likelihood_ = training.number("log_likelihood")
            self._labelled = training.get("labelled", bool)
            self._grid_excess = training.number("grid_excess")
            others, options = training.get("alternatives", list), self.get_params(deep=False)
            self.alternatives_ = [type(self)(**options)._restore(State(each)) for each in others]
        return super()._restore(state)
