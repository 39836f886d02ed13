"""`RegressionMixture`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.chunks import is_frame, to_pandas
from gaussmix.columns.hints import Hints
from gaussmix.columns.sources import Frames, as_frame
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.data.schema import Column, Design, Schema, Table
from gaussmix.data.source import Source
from gaussmix.estimators import knowledge, reading
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.common import Reader
from gaussmix.estimators.saving import column_names
from gaussmix.kernels.threads import thread_count
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.state import State
from gaussmix.storage import matlab, mixtures
from gaussmix.tabular.covariates import refuse_collinear
from gaussmix.tabular.inputs import Inputs


def _joined(X: Any, y: Any, place: int) -> Any:
    """The predictors with the response among them."""
    if not reading.in_memory(X):
        raise ValueError("Give a stream or a Dask frame as one table, with the response in it.")
    if np.ndim(y) != 1 or len(y) != len(X):
        raise ValueError(f"y needs one number for each of the {len(X)} rows of X.")
    frame = to_pandas(X).copy() if is_frame(X) else as_frame(np.reshape(X, (len(X), -1)))
    name = getattr(y, "name", None) or "y"
    while name in frame:
        name = f"{name}_"
    frame.insert(place % (frame.shape[1] + 1), name, np.asarray(y))
    return frame if Frames(X).named else frame.to_numpy()


def _design(schema: Schema) -> Design:
    return schema.design("predictor", "response")


def _expanded(design: Design, block: Block) -> Block:
    rows = design.rows(block.rows)
    return replace(block, rows=rows, gaps=bool(np.isnan(rows).any()))


@dataclass(eq=False, repr=False, kw_only=True)
class RegressionMixture(BaseMixture, Reader):
    """A mixture of linear regressions, each with its own line and noise.

    Wherever no y is given, X is the whole table with the response in it. That is how `select`,
    `bootstrap` and `report` take it. A frame is read as `TableMixture` reads it, and a category
    enters against its commonest level. Rows with a missing cell are left out of the fit.

    Parameters
    ----------
    n_components : int, list or "auto"
    response : name or position
        The response's column in a whole table; by default, the last.
    kinds, missing, real : optional
        How to read a frame, as for `TableMixture`.

    `tol`, `max_iter`, `n_init`, `fixed_weights`, `warm_start`, `random_state`, `n_jobs` and
    `verbose` are as for `GaussianMixture`.

    Attributes
    ----------
    weights_, intercept_, sigma_ : (K,)
        `sigma_` is the residuals' standard deviation.
    coef_ : (K, terms)
        One for each number, and for each level but the reference.
    kinds_, left_out_, missing_codes_ : dict
        As for `TableMixture`.
    means_ : (K, terms + 1)
        The middle of each component's rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import RegressionMixture
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> y = x * np.tile([2, -1], 200) + 0.1 * noise
    >>> np.sort(RegressionMixture(2).fit(x[:, None], y).coef_[:, 0]).round(1)
    array([-1.,  2.])
    """

    _EDITABLE = ()

    response: Any = -1

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Self:
        """Fit y on the columns of X, with an intercept."""
        if y is not None and self.response != -1:
            raise ValueError("Give y or response, but not both.")
        if y is None:
            return super().fit(X, None, sample_weight, **options)
        super().fit(_joined(X, y, -1), None, sample_weight, **options)
        for model in self, *self.alternatives_:  # as in scikit-learn, these describe X alone
            model.n_features_in_ -= 1
            if (names := column_names(model)) is not None:
                model.feature_names_in_ = names[:-1]
        return self

    def _read(self, X: Any, sample_weight: Any, warm: bool) -> Table:
        if self.fixed_means is not None or self.log_columns:
            raise ValueError("RegressionMixture takes no fixed_means or log_columns.")
        if isinstance(X, Table):
            return reading.read_table(self, X, None, Hints())
        frames, hints = Frames(X), Hints.of(self, rest="predictor")
        if (d := len(names := [*frames.head.frame])) < 2:
            raise ValueError("A regression needs a response and at least one predictor.")
        called = names if frames.named else [f"x{j}" for j in range(d)]
        if self.response not in (*names, *called, *range(-d, d)):
            raise ValueError(f"response={self.response!r} is not a column of X.")
        j = [*names, *called, *range(-d, d)].index(self.response) % d
        if not (frames.named or hints.kinds or hints.missing) and len(frames.head.numeric) == d:
            # An array gets no guess.
            plain = replace(self._as_numbers(names, j), header=tuple(names))
            return reading.record(self, Table(plain, frames.cells(plain, False)), names, False)
        hints = replace(hints, roles={names[j]: "response"})
        return reading.read_table(self, X, sample_weight, hints)

    @property
    def schema_(self) -> Schema:
        """All that is known of each column."""
        return self._schema or self._as_numbers(super().schema_.names, self.response_)

    @staticmethod
    def _as_numbers(names: list[str], response: int) -> Schema:
        roles = {name: "response" if j == response else "predictor" for j, name in enumerate(names)}
        return Schema(tuple(Column(name, "measurement", role=roles[name]) for name in names))

    def _is_read(self, X: Any) -> bool:
        return True

    def _rows(self, X: Any, table: Table, weights: Any, labels: Any = None) -> Source:
        rows = super()._rows(X, table, weights, labels)
        block = _expanded(_design(table.schema), reading.gathered(rows))
        return Memory(block, thread_count(self.n_jobs))

    def as_input(self, rows: Array) -> Table:
        """Each term is a column of its own."""
        return Table(self._as_numbers(_design(self.schema_).terms, self._place), rows)

    def _needed(self) -> Array:
        return np.arange(len(_design(self.schema_).sources))

    def _scaled(self, inputs: Inputs, counts: list[int], warm: bool) -> Inputs:
        if not self._resampled:
            refuse_collinear(inputs.held.rows, _design(self.schema_), "predictor")
        return inputs

    @property
    def names(self) -> list[str]:
        """Those of the terms, with the response in its place."""
        terms = _design(self.schema_).terms
        return [f"x{term}" for term in terms] if column_names(self) is None else terms

    def _fitted_names(self) -> Any:
        return None if column_names(self) is None else self.names

    @property
    def _place(self) -> int:
        (j,), sources = self.schema_.positions("response"), _design(self.schema_).sources
        return sources.tolist().index(j)

    def _covariance_types(self, names: Any, inputs: Inputs) -> list[str]:
        return ["VVV"]  # there is no covariance, so any one name will do

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Lines]:
        gate = Weights(fixed=knowledge.fixed_weights(self, k), labelled=inputs.data.labelled)
        return Model(k, (Regression.suited_to(inputs.data.block, self._place),), gate)

    def _attributes(self, fitted: Fitted[Lines]) -> dict[str, Any]:
        (part,), (own,) = fitted.model.parts, fitted.params.parts
        assert isinstance(part, Regression)
        return super()._attributes(fitted) | {
            "response_": part.response,
            "intercept_": part.lines(own, np.zeros((1, own.means.shape[1])))[0],
            "coef_": np.delete(own.slopes, part.response, axis=1),
            "sigma_": np.sqrt(own.variances),
            "covariance_type_": "",
        }

    @property
    def coefficients_(self) -> pd.DataFrame:
        """A row for each component: its weight, intercept, slopes and sigma."""
        names = np.delete(self.names, self.response_)
        values = np.c_[self.weights_, self.intercept_, self.coef_, self.sigma_]
        return pd.DataFrame(values, columns=["weight", "intercept", *names, "sigma"])

    def whole(self, X: Any, y: Any) -> Any:
        """The table with the response in its place, if X holds only the predictors."""
        if isinstance(X, Table) or (y is None and not reading.in_memory(X)):
            return X
        (name,), names = self.schema_.only("response").names, reading.names_of(self, self.schema_)
        if is_frame(X) and column_names(self) is not None:
            frame = as_frame(X)
            if y is None and name not in frame and {*frame} - {*names}:
                raise ValueError(f"X lacks the model's response, {name!r}; give it as y.")
            given = {name: np.nan if y is None else np.asarray(y)}
            return frame if y is None and name in frame else frame.assign(**given)
        if y is None and np.ndim(X) == 2 and np.shape(X)[1] == len(names):
            return X
        y = np.full(len(X), np.nan) if y is None else y
        return _joined(np.asarray(X), y, names.index(name))

    def predict_each(self, X: Any) -> Array:
        """Each component's expected response, of shape (n, K)."""
        fitted = self.fitted_
        unknown = (
            np.full(len(X), np.nan) if is_frame(X) and column_names(self) is not None else None
        )
        (part,), block = fitted.model.parts, self.block_of(self.whole(X, unknown))
        assert isinstance(part, Regression)
        return part.lines(fitted.params.parts[0], np.asarray(block.on_host().rows, float))

    def predict(self, X: Any) -> Array:
        """The expected response, over all components."""
        return self.predict_each(X) @ self.weights_

    def predict_proba(self, X: Any, y: Any = None) -> Array:
        """Each row's probability of each component, given its response."""
        return super().predict_proba(self.whole(X, y))

    def fit_predict(self, X: Any, y: Any = None, **fit_options: Any) -> Array:
        """Fit, and return each row's likeliest component."""
        return self.fit(X, y, **fit_options).predict_proba(X, y).argmax(axis=1)

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """The log density of each row's response."""
        return super().score_samples(self.whole(X, y))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the responses."""
        return super().score(self.whole(X, y), None, sample_weight)

    def completed(self, table: Table, rng: np.random.Generator | None) -> Array:
        cells, rows = np.array(table.cells, float), self.block_of(table).rows
        (j,) = table.schema.positions("response")
        cells[:, j] = self.fitted_.complete(rows, rng)[:, self.response_]
        return cells

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Refused, since the predictors have no distribution."""
        raise ValueError("A mixture of regressions cannot draw predictors; impute draws responses.")

    def _read_fitted(self, state: State) -> Fitted[Any]:
        return mixtures.read_fitted(state, Regression)

    def check_matlab(self) -> None:
        matlab.refuse("a RegressionMixture")
