"""`BaseMixture`: check the input, build a `Model`, call `fit`, and expose the `Result`."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from gaussmix.checks import Array, check_choice
from gaussmix.columns.hints import Hints
from gaussmix.data.schema import Table
from gaussmix.data.source import Source
from gaussmix.estimators import options
from gaussmix.estimators.common import Estimator
from gaussmix.estimators.inputs import logs_for, open_inputs
from gaussmix.estimators.naming import Named
from gaussmix.estimators.predicting import PredictingMixin
from gaussmix.estimators.reading import read_table
from gaussmix.estimators.saving import column_names, copy_attributes
from gaussmix.estimators.sources import open_rows
from gaussmix.fitting.comparison import CRITERIA, Candidate, compare
from gaussmix.fitting.fit import fit
from gaussmix.fitting.options import Options
from gaussmix.fitting.result import Result
from gaussmix.fitting.sweep import Cell
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Model, Params
from gaussmix.model.parts import PARTS
from gaussmix.model.parts.structures import CODES, structure
from gaussmix.model.state import State
from gaussmix.storage import matlab, mixtures
from gaussmix.storage.schemas import read_schema, schema_fields
from gaussmix.tabular.covariates import complete_rows
from gaussmix.tabular.inputs import Inputs

Skipped = tuple[str, int, str]  # a covariance type, K and the reason


class NoModel(ValueError):
    """The rows support none of the models that were to be compared."""


@dataclass(eq=False, repr=False)
class BaseMixture(PredictingMixin, DensityMixin, Named, Estimator):
    """A subclass builds its `_model`, and turns parameters into attributes and back."""

    _PART: ClassVar[str]  # the name in `PARTS`
    _GAUSSIAN: ClassVar[bool] = True  # whether `gmdistribution` can hold its components
    _resampled = False

    n_components: Any = 1
    _: KW_ONLY
    tol: float | str = "auto"
    max_iter: int | str = "auto"
    n_init: int | str = "auto"
    fixed_weights: Any = None
    fixed_means: Any = None
    log_columns: Any = None
    warm_start: bool = False
    weight_type: str | None = None

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Any]:
        raise NotImplementedError

    def _covariance_types(self, names: Any, inputs: Inputs) -> list[str]:
        return options.check_types(names, inputs.data.n_columns)

    def _kept(self, result: Result[Any], inputs: Inputs) -> Result[Any]:
        """A fit as the estimator keeps it. Raises `ValueError` for one that is of no use."""
        return result

    def _given_starts(self, model: Model[Any], inputs: Inputs) -> Iterator[Params[Any]]:
        return iter(())

    def _can_resume(self) -> bool:
        return self.__sklearn_is_fitted__()

    def _warm_params(self) -> Params[Any]:
        return self.fitted_.params

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        checkpoint: Any = None,
        errors: Any = None,
    ) -> Self:
        """Fit to the rows of X.

        Parameters
        ----------
        X : (n, d) array, DataFrame, tensor, Dask collection or `Stream`
            NaN marks a missing cell.
        y : ignored
        sample_weight : (n,), optional
            Whole numbers are counts, and so are their shares and the heights of a histogram.
            Other weights are rescaled to sum to Kish's effective sample size, and so are whole
            ones if `weight_type` is "survey".
        labels : (n,), optional
            Each row's component where it is known, and -1 elsewhere.
        checkpoint : path, optional
            A file that lets an interrupted fit resume. It is deleted when the fit ends.
        errors : (n, d) or (n, d, d), optional
            For a `GaussianMixture`: each cell's standard deviation, or each row's covariance. The
            fit is then of the true values, without these errors.
        """
        counts = self._counts()
        warm = self.fitted_ if self.warm_start and self._can_resume() else None
        with self.opened(
            X, counts, sample_weight, labels, checkpoint, bool(warm), errors
        ) as inputs:
            names = self._covariance_types(self.covariance_type, inputs)
            if warm and len(counts) * len(names) > 1:
                counts, names = [self.n_components_], [self.covariance_type_ or names[0]]
            if len(counts) * len(names) > 1:
                result = self._compared(
                    inputs, counts, names, "bic", options.is_auto(self.n_components)
                )[0][0].result
            else:
                needed = self._fewest_rows(counts[0], inputs.data.total)
                options.check_distinct_rows(inputs.data, needed)
                model = self._model(inputs, counts[0], names[0])
                result = fit(model, inputs.data, self._fit_options(model, inputs, warm))
                result = self._kept(result, inputs)
            self.adopt(result)
        if not self.converged_ and self.n_iter_:
            own = self.max_iter != "auto" or self.tol != "auto"
            cure = "raise max_iter or tol" if own else "fit fewer components"
            message = f"The fit did not converge in {self.n_iter_} steps; {cure}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None, **fit_options: Any) -> Array:
        """Fit, and return `predict(X)`."""
        return self.fit(X, y, **fit_options).predict(X)

    def _fewest_rows(self, k: int, total: float) -> int:
        """The distinct rows that k components need. With a ridge, they may share one."""
        return k if self.reg_covar == "auto" or total < k else 1

    def _counts(self) -> list[int]:
        return options.check_counts(self.n_components)

    @contextmanager
    def opened(
        self,
        X: Any,
        counts: list[int],
        sample_weight: Any,
        labels: Any,
        checkpoint: Any,
        warm: bool = False,
        errors: Any = None,
    ) -> Iterator[Inputs]:
        """The arguments of `fit`, checked and ready for models with these counts."""
        with self._fitting():
            sample_weight = self._weighed(sample_weight)
            if table := self._read(X, sample_weight, warm):
                self._schema, rows = table.schema, self._rows(X, table, sample_weight, labels)
                if len(needed := self._needed()):
                    rows = rows.changed(partial(complete_rows, needed))
            else:
                self._schema, rows = None, open_rows(self, X, True, sample_weight, labels)
            with open_inputs(self, self._with_errors(rows, errors), counts, checkpoint) as inputs:
                yield self._scaled(inputs, counts, warm)

    def _with_errors(self, rows: Source, errors: Any) -> Source:
        if errors is not None:
            raise ValueError("Only a GaussianMixture takes errors.")
        return rows

    def _read(self, X: Any, sample_weight: Any, warm: bool) -> Table | None:
        """X with its schema, unless it is to be taken as plain numbers."""
        return read_table(self, X, sample_weight, Hints()) if isinstance(X, Table) else None

    def _scaled(self, inputs: Inputs, counts: list[int], warm: bool) -> Inputs:
        """The inputs, with the scales on which the columns are fitted."""
        logs = logs_for(self, inputs.data.rows, self._logs if warm else ())
        inputs.data.single &= not logs
        return replace(inputs, scales=logs)

    def _fit_options(
        self, model: Model[Any], inputs: Inputs, warm: Fitted[Any] | None
    ) -> Options[Any]:
        chosen = options.fit_options(self)
        if warm is None:
            return replace(chosen, starts=tuple(self._given_starts(model, inputs)))
        same_shape = warm.means.shape == (model.n_components, inputs.scaled.n_columns)
        if not (same_shape and model.nests(warm.model) and warm.model.nests(model)):
            raise ValueError("warm_start needs the same options and columns as the last fit.")
        before = vars(self).get("lower_bound_", -math.inf) * inputs.data.total
        return replace(chosen, starts=(model.reduced(self._warm_params()),), before=before)

    def _compared(
        self,
        inputs: Inputs,
        counts: Sequence[int],
        names: Sequence[str],
        criterion: str,
        grow: bool,
    ) -> tuple[list[Candidate[Any]], list[Skipped]]:
        """If it may `grow`, the comparison goes on while the best count is among the last three."""
        ranked, skipped = self._ranked(inputs, counts, names, criterion)
        top = counts[-1]
        most = min(options.MOST_AUTOMATIC, inputs.data.total / 5)
        while grow and top - 2 <= ranked[0].cell.k and top < most:
            counts = range(top + 1, min(top + top // 2, options.MOST_AUTOMATIC) + 1)
            with suppress(NoModel):
                more, unfit = self._ranked(inputs, counts, names, criterion, len(ranked))
                ranked = sorted(ranked + more, key=lambda each: each.criteria[criterion])
                skipped += unfit
            top = counts[-1]
        return ranked, skipped

    def _ranked(
        self,
        inputs: Inputs,
        counts: Sequence[int],
        names: Sequence[str],
        criterion: str,
        earlier: int = 0,
    ) -> tuple[list[Candidate[Any]], list[Skipped]]:
        check_choice("criterion", criterion, CRITERIA)
        options.refuse_starts(self)
        called = {CODES.index(structure(name).code): name for name in names}
        cells = [Cell(k, variant) for k in counts for variant in called]
        models = {cell: self._model(inputs, cell.k, called[cell.variant]) for cell in cells}
        chosen = options.fit_options(self)
        candidates, reasons = compare(models, inputs.data, chosen, criterion, earlier)
        skipped = [(called[cell.variant], cell.k, reason) for cell, reason in reasons.items()]
        kept = []
        for candidate in candidates:
            try:
                kept.append(replace(candidate, result=self._kept(candidate.result, inputs)))
            except ValueError as error:
                skipped.append((called[candidate.cell.variant], candidate.cell.k, str(error)[:-1]))
        if not kept:
            raise NoModel("No model can be fitted; for {} with K = {}, {}.".format(*skipped[0]))
        return kept, skipped

    def compare_models(
        self, X: Any, counts: Any, covariance_types: Any, criterion: str, **inputs: Any
    ) -> tuple[list[tuple[Self, dict[str, float]]], list[Skipped]]:
        """The work of `gaussmix.select`. `inputs` are the keywords of `fit`."""
        grow, counts = options.is_auto(counts), options.check_counts(counts)
        with self.opened(X, counts, warm=False, **inputs) as opened:
            names = self._covariance_types(covariance_types, opened)
            candidates, skipped = self._compared(opened, counts, names, criterion, grow)
        return [(self.holding(c.result, pinned=True), c.criteria) for c in candidates], skipped

    def holding(self, outcome: Result[Any] | Fitted[Any], pinned: bool = False) -> Self:
        """A new estimator with these options and column names that holds another fit.

        If `pinned`, its options name that fit's K and covariance type.
        """
        twin = type(self)(**self.get_params(deep=False)).with_columns_of(self).adopt(outcome)
        return twin.pinned() if pinned else twin

    def for_resamples(self) -> Self:
        """Mark it as one whose fits need no standard errors, and are never refused for them."""
        self._resampled = True
        return self

    def with_columns_of(self, other: Any) -> Self:
        """Take the record of the columns that another estimator was given."""
        names = "n_features_in_", "feature_names_in_", "_schema", "_constraints"
        copy_attributes(other, self, *names)
        return self

    def pinned(self) -> Self:
        """Set the options to the K and covariance type that were fitted."""
        self.n_components = self.n_components_
        if name := self.fitted_.summary.covariance_type:
            self.covariance_type = name
        return self

    def adopt(self, outcome: Result[Any] | Fitted[Any]) -> Self:
        """Take a fit as this estimator's own, and set the fitted attributes."""
        for name in ("generator", "_online", "cluster_names_"):
            self.__dict__.pop(name, None)
        self._hold(outcome.fitted if isinstance(outcome, Result) else outcome)
        if isinstance(outcome, Result):
            self.result_, trace = outcome, outcome.trace
            self.n_rows_, self.log_likelihood_ = outcome.n_rows, outcome.log_likelihood
            self.penalty_ = outcome.penalty
            self.history_, self.n_iter_ = trace[1:], len(trace) - 1
            self.converged_ = outcome.converged
            self.labelled_, self.deconvolved_ = outcome.labelled, outcome.deconvolved
            self.lower_bounds_ = (trace[:-1] / self.n_rows_).tolist()
            self.lower_bound_ = self.lower_bounds_[-1] if self.lower_bounds_ else -math.inf
            self.alternatives_ = [self.holding(other) for other in outcome.alternatives]
        return self

    @property
    def bic_(self) -> float:
        """`bic` of the training rows, without another pass over them."""
        return self.fitted_.criteria(self.result_.n_rows, self.log_likelihood_)["bic"]

    def _fitted_fields(self) -> dict[str, Any]:
        fields = mixtures.fitted_fields(self.fitted_)
        if self._schema:
            fields |= {"schema": schema_fields(self._schema), "n_columns": self.n_features_in_}
        return fields

    def _read_fitted(self, state: State) -> Fitted[Any]:
        return mixtures.read_fitted(state, PARTS[self._PART])

    def to_state(self) -> dict[str, Any]:
        state = super().to_state() | self._fitted_fields()
        if "result_" in vars(self):
            others = [other.to_state() for other in self.alternatives_]
            state["training"] = mixtures.training_fields(self.result_) | {"alternatives": others}
        return state

    def restore(self, state: State) -> Self:
        fitted = self._read_fitted(state)
        self.adopt(mixtures.read_result(state, fitted) if state.has("training") else fitted)
        if state.has("n_columns"):
            self.n_features_in_ = state.count("n_columns")
            self._schema = self._schema or read_schema(state.group("schema"))
        if state.has("training"):
            others, chosen = state.group("training").groups("alternatives"), self.get_params(False)
            self.alternatives_ = [type(self)(**chosen).restore(other) for other in others]
        super().restore(state)
        if state.has("missing"):  # versions 1 and 2 have only the command's --missing
            self._schema = replace(self.schema_, missing=state.words("missing"))
        return self

    def matlab_variables(self, covariance_type: str = "full") -> dict[str, Any]:
        if not self._GAUSSIAN:
            return super().matlab_variables()  # which refuses
        if self.noise:
            matlab.refuse("a noise component")
        if self.log_columns is not None and np.size(self.log_columns):
            matlab.refuse("columns fitted as logs")
        fields = self.fitted_.weights, self.fitted_.means, self.covariance_matrices_
        variables = matlab.variables(*fields, covariance_type, column_names(self))
        return variables | (matlab.record(self.result_) if "result_" in vars(self) else {})
