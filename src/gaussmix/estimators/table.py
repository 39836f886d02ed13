"""`TableMixture`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from gaussmix.checks import check_number
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.data.schema import Schema
from gaussmix.data.source import Source
from gaussmix.estimators import knowledge, options, table_states
from gaussmix.estimators.base import BaseMixture, Skipped
from gaussmix.estimators.covariates import (
    compare_with_covariates,
    odds_table,
)
from gaussmix.estimators.frames import sources, writing
from gaussmix.estimators.frames.reading import Encoded, as_frame
from gaussmix.estimators.frames.sparse import fullest_columns, in_chunks
from gaussmix.estimators.frames.survey import Wishes
from gaussmix.estimators.inputs import Inputs, open_inputs
from gaussmix.estimators.powers import choose_powers
from gaussmix.estimators.table_attributes import TableAttributesMixin
from gaussmix.fitting.dataset import Dataset
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.part import Part
from gaussmix.model.parts.censored import Censored
from gaussmix.model.parts.discrete import Discrete
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.parts.structures import structure
from gaussmix.model.state import State
from gaussmix.model.transforms.by_kind import ByKind
from gaussmix.model.transforms.covariates import Covariates
from gaussmix.model.transforms.projection import Projection
from gaussmix.storage import matlab

_BESIDE_LEVELS = ["EEI", "VVI", "EEE", "VVV"]  # the structures that "auto" then compares
_REDRAWS = 4


@dataclass(eq=False, repr=False, kw_only=True)
class TableMixture(TableAttributesMixin, BaseMixture):
    """A mixture for a table with columns of any kind, and blanks in any of them.

    Measurements, amounts and shares have one correlated Gaussian in each component. Categories,
    ratings and counts are independent within it. Identifiers, dates and free text are left out.

    Parameters
    ----------
    n_components : int, list or "auto"
        Several are compared by BIC.
    kinds : dict, optional
        For any column, one of "measurement", "amount", "share", "count", "rating", "category"
        and "yes/no"; "ignore" to leave it out; or "auto" to use it as whatever it seems to be.
    smoothing : float
        The prior on categories, ratings and counts: each component has this many extra rows,
        spread as the whole table is. 0 gives maximum likelihood.
    covariance_type : str
        Of the Gaussian, as for `GaussianMixture`. By default it is chosen by BIC.
    missing : list, optional
        Words and numbers that stand for a missing cell, besides the usual ones.
    real : list, optional
        Values such as 9999 that look like missing codes, but are not.
    covariates : list of names, optional
        Columns that set each row's weights, by a multinomial logit. Rows that lack one are left
        out of the fit, and get the mean weights afterwards.
    log_columns : list of names, optional
        Amounts whose scale is to be the logarithm, and not the best of several powers.

    `tol`, `max_iter`, `n_init`, `fixed_weights`, `warm_start`, `random_state`, `n_jobs` and
    `verbose` are as for `GaussianMixture`.

    Attributes
    ----------
    kinds_, left_out_, missing_codes_ : dict
        By column: its kind, why it is not used, and the codes that were found in it.
    weights_ : (K,)
    probabilities_ : dict of DataFrame
        For each category, yes/no column, rating and count, each component's probability of each
        value; and for an amount or share, that of each of its point masses.
    means_, covariances_, precisions_, spreads_ : array
        Of the Gaussian, on the scales that `scale_names_` lists. The matrices are (K, m, m).
    scale_names_ : list
        Such as `["age", "log(income)"]`.
    coefficients_ : DataFrame
        With covariates: each class's log odds against class 0, which is the largest, with
        standard errors, odds ratios and their 95% intervals.
    log_likelihood_ : float
        The training rows' total, with no prior or penalty.

    The other attributes are those of `GaussianMixture`. None can be assigned.

    Examples
    --------
    >>> import pandas as pd
    >>> from gaussmix import TableMixture
    >>> X = pd.DataFrame({"plan": ["basic", "Plus ", "plus"] * 9, "age": range(20, 74, 2)})
    >>> TableMixture(1).fit(X).probabilities_["plan"].round(2)
       basic  Plus
    0   0.33  0.67
    """

    kinds: Any = None
    smoothing: float = 1.0
    covariance_type: Any = "auto"
    missing: Any = None
    real: Any = None
    covariates: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    # From X to cells.

    def rows_of(self, X: Any, sample_weight: Any = None) -> Source:
        schema, d = self.schema_, self.n_features_in_
        if issparse(X) and X.shape[1] == d:
            X, sample_weight = in_chunks(X, [*map(int, schema.names)], sample_weight), None
        elif issparse(X):
            raise ValueError(f"X has {X.shape[1]} features, but the model is expecting {d}.")
        if not isinstance(X, Encoded) and sources.in_memory(X) and not hasattr(X, "columns"):
            if (X := as_frame(X)).shape[1] != d:
                raise ValueError(
                    f"X has {X.shape[1]} features, but TableMixture is expecting {d} features as "
                    "input."
                )
            X = X.set_axis(vars(self).get("feature_names_in_", X.columns), axis=1)
        return sources.open_cells(X, schema, self.n_jobs, not schema.wide, sample_weight, None)

    def block_of(self, X: Any, sample_weight: Any = None) -> Block:
        if issparse(X):  # only the model's own columns are made dense
            chunks = self.rows_of(X, sample_weight).map(lambda block: [block])
            return (
                Block.concat(chunks)
                if sample_weight is not None
                else replace(Block.concat(chunks), weights=None)
            )
        if not sources.in_memory(X):
            raise ValueError("This needs rows in memory; give it one chunk at a time.")
        rows = self.rows_of(X, sample_weight)
        assert isinstance(rows, Memory)
        return rows.block

    def as_input(self, rows: Array) -> Encoded:
        return Encoded(self.schema_, rows)

    def logged_names(self) -> list[str]:
        given = self.log_columns
        given = [] if given is None else [given] if isinstance(given, str | Integral) else given
        return [str(name) for name in given]

    @contextmanager
    def opened(
        self,
        X: Any,
        counts: list[int],
        sample_weight: Any,
        labels: Any,
        checkpoint: Any,
        warm: bool = False,
        projected: bool = False,
    ) -> Iterator[Inputs]:
        """The arguments of `fit`, checked and ready for models with these counts."""
        check_number("smoothing", self.smoothing, 0)
        if self.fixed_means is not None:
            raise ValueError("TableMixture takes no fixed_means; GaussianMixture does.")
        wishes, logged = (
            Wishes.of(self.kinds, self.missing, self.real, projected),
            self.logged_names(),
        )
        with self._fitting():
            width = X.shape[1] if issparse(X) else None
            if width is not None:
                X, sample_weight = in_chunks(X, fullest_columns(X), sample_weight), None
            if warm:
                schema = self.schema_
            else:
                self.projection_ = None
                wishes = replace(wishes, kinds=dict.fromkeys(logged, "amount") | {**wishes.kinds})
                schema, names, named = sources.survey(X, sample_weight, wishes)
                self.n_features_in_ = width or len(names)
                self.__dict__.pop("feature_names_in_", None)
                if named:
                    self.feature_names_in_ = np.array(names, object)
            rows = sources.open_cells(
                X, schema, self.n_jobs, schema.censored, sample_weight, labels
            )
            with open_inputs(self, rows, counts, checkpoint) as inputs:
                if projected and schema.wide:  # the caller will `project`, which sets the scale
                    self.training_scale = ByKind(schema, (1.0,) * len(schema.continuous))
                    yield inputs
                    return
                scale = self.scale_ if warm else self._scale(schema, inputs.data, counts)
                self.training_scale = scale
                yield self._scaled(inputs.data, scale)

    def _scale(self, schema: Schema, data: Dataset, counts: list[int]) -> ByKind:
        def pilot(rows: Dataset, scale: ByKind, k: int) -> Model[Any]:
            m = len(scale.powers)
            name = "VVV" if rows.total >= 10 * k * m else "EEE" if rows.total >= 5 * m else "VVI"
            model = self._model(self._scaled(rows, scale), k, name if m <= 30 else "VVI")
            return replace(model, gate=Weights())

        unlabelled = replace(data, labelled=False)
        vars(unlabelled)["sample"] = replace(
            data.sample, block=replace(data.sample.block, offsets=None)
        )
        return choose_powers(schema, self.logged_names(), unlabelled, counts, pilot)

    def _scaled(self, data: Dataset, scale: ByKind) -> Inputs:
        """A table of plain measurements is fitted just as `GaussianMixture` fits it."""
        self.training_scale = scale
        plain = (
            not scale.discrete and {*scale.powers} == {1} and data.n_columns == len(scale.powers)
        )
        return Inputs(data, () if plain else (scale,), None, len(scale.powers))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **inputs: Any) -> Self:
        """As `GaussianMixture.fit`. With covariates, the rows must be in memory."""
        if self.covariates is None or not np.size(self.covariates):
            return super().fit(X, y, sample_weight, **inputs)
        self._counts()
        given = self.n_components, self.covariance_type, "bic"
        best = self.compare_models(X, *given, sample_weight=sample_weight, **inputs)[0][0][0]
        chosen = self.get_params(deep=False)
        self.__dict__ = vars(best) | chosen
        return self

    def compare_models(
        self, X: Any, counts: Any, covariance_types: Any, criterion: str, **inputs: Any
    ) -> tuple[list[tuple[Self, dict[str, float]]], list[Skipped]]:
        if self.covariates is None or not np.size(self.covariates):
            return super().compare_models(X, counts, covariance_types, criterion, **inputs)
        return compare_with_covariates(self, X, counts, covariance_types, criterion, **inputs)

    # From cells to a model.

    def _covariance_types(self, names: Any, d: int) -> list[str]:
        scale = self.training_scale
        if not scale.powers:
            return ["VVV"]  # there is no Gaussian, so any one name will do
        auto = isinstance(names, str) and names == "auto"
        if auto and len(scale.powers) > 1 and (scale.discrete or scale.schema.censored):
            return _BESIDE_LEVELS
        return options.check_types(names, len(scale.powers))

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Any]:
        scale, shape = self.training_scale, structure(covariance_type)
        censored = inputs.data.n_columns > len(scale.schema.columns)
        transforms = inputs.transforms(shape if scale.powers and not censored else None)
        data, parts = inputs.data.through(transforms), list[Part[Any]]()
        columns = np.split(np.arange(data.n_columns), [m := data.n_columns - len(scale.discrete)])
        if m:
            options.check_size(k, m, shape.diagonal)
            floor = np.ascontiguousarray(data.floor.variances[:, :m])
            parts.append((Censored if censored else Gaussian)(covariance_type, floor=floor))
        if scale.discrete:
            _, families, sizes = zip(*scale.discrete, strict=True)
            parts.append(
                Discrete.of(data.block.with_columns(columns[1]), families, sizes, self.smoothing)
            )
        gate = Weights(fixed=knowledge.fixed_weights(self, k), labelled=data.labelled)
        return Model(k, tuple(parts), gate, transforms, tuple(columns) if len(parts) > 1 else ())

    def project(self, projection: Projection) -> None:
        """While `opened`: let the models see these axes, in place of the continuous columns."""
        self.projection_, narrow = projection, projection.narrow
        self.training_scale = ByKind(narrow, (1.0,) * len(narrow.continuous))

    def models_of(self, data: Dataset) -> Callable[[int, str], Model[Any]]:
        """While `opened`: what builds a model of some of its rows, from K and a covariance type."""
        return partial(self._model, self._scaled(data, self.training_scale))

    def _hold(self, fitted: Fitted[Any]) -> None:
        """Whatever was fitted, the model that is kept reads cells of any kind, censored or not."""
        model, (first, *others) = fitted.model, fitted.model.parts
        if type(first) is Gaussian:
            transforms = (*filter(None, [self.projection_]), self.training_scale)
            model = replace(
                model, parts=(Censored(first.covariance_type), *others), transforms=transforms
            )
        self._current = replace(fitted, model=model)

    def holding(self, outcome: Any, pinned: bool = False) -> Self:
        twin = type(self)(**self.get_params(deep=False))
        shared = {"n_features_in_", "feature_names_in_", "training_scale", "projection_"}
        twin.__dict__.update({name: vars(self)[name] for name in shared & vars(self).keys()})
        twin.adopt(outcome)
        return twin.pinned() if pinned else twin

    # What a fit does for its caller.

    def draw_cells(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        schema, (cells, labels) = self.schema_, self.fitted_.draw(n, rng)
        for j in (
            () if self.projection_ else schema.continuous
        ):  # a value far outside the table's range is drawn again
            low, high = schema.columns[j].limits
            for _ in range(_REDRAWS):
                if (wild := (cells[:, j] < low) | (cells[:, j] > high)).any():
                    again = cells[wild]
                    again[:, j] = np.nan
                    cells[wild, j] = self.fitted_.complete(again, rng)[:, j]
        return writing.recorded(schema, cells), labels

    def sample(self, n_samples: int = 1) -> tuple[pd.DataFrame, Array]:
        """Draw rows, and return them as a frame, with their components.

        The values are possible ones: known levels, whole counts, and numbers to the columns'
        precision and near their range.
        """
        n = check_number("n_samples", n_samples, 1, whole=True)
        cells, labels = self.draw_cells(n, self.generator)
        frame = writing.decode(self.schema_, cells)
        return frame.drop(columns=list(getattr(self.projection_, "names", ()))), labels

    def impute(self, X: Any, draw: bool = False) -> Any:
        """A copy of X with each missing cell filled by its best guess, or with `draw` at random.

        The guess is a category's likeliest level, or the mean on the fitted scale. Every other
        cell stays as it is, be it censored, an unseen level, or in a column that is left out.
        """
        if issparse(X):
            raise ValueError("impute takes no sparse matrix, whose absent cells are zeros.")
        cells, schema = self.block_of(X).rows, self.schema_
        filled = np.array(cells[:, : len(schema.columns)])
        if (gappy := np.isnan(filled).any(axis=1)).any():
            whole = self.fitted_.complete(cells[gappy], self.generator if draw else None)
            filled[gappy] = np.where(
                np.isnan(filled[gappy]), writing.recorded(schema, whole), filled[gappy]
            )
        if isinstance(X, Encoded):
            return Encoded(schema, filled)
        if hasattr(X, "columns"):
            return writing.fill(X, schema, filled)
        frame = as_frame(X)
        frame = frame.set_axis(vars(self).get("feature_names_in_", frame.columns), axis=1)
        frame = writing.fill(frame, schema, filled)
        return frame.iloc[:, 0].rename(X.name) if isinstance(X, pd.Series) else frame.to_numpy()

    def _fitted_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = table_states.fitted_fields(self.fitted_) | {
            "n_columns": self.n_features_in_
        }
        if isinstance(self.projection_, Covariates):
            errors = self.coefficients_["standard_error"].fillna(0.0)
            fields["covariates"]["standard_errors"] = errors
        return fields

    def _read_fitted(self, state: State) -> Fitted[Any]:
        self.n_features_in_ = state.count("n_columns")
        fitted, self.training_scale, self.projection_ = table_states.read_fitted(state)
        if isinstance(own := self.projection_, Covariates):
            errors = state.group("covariates").array(
                "standard_errors", own.n_parameters + len(fitted.weights) - 1
            )
            self.coefficients_ = odds_table(own, np.where(errors > 0, errors, np.nan))
        return fitted

    def check_matlab(self) -> None:
        matlab.refuse("a TableMixture")
