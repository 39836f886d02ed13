"""`RegressionMixture`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gaussmix.data.block import Block
from gaussmix.estimators import knowledge, states
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.covariates import standardiser
from gaussmix.estimators.frames.sources import in_memory
from gaussmix.estimators.inputs import Inputs
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.validation import numbers
from gaussmix.kernels.compile import Array
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.state import State
from gaussmix.storage import matlab


def _joined(X: Any, y: Any, place: int = -1) -> Any:
    """The predictors with the response among them."""
    if y is None:
        return X
    if np.ndim(y) != 1 or len(y) != len(X):
        raise ValueError(f"y needs one number for each of the {len(X)} rows of X.")
    X = X.to_frame() if isinstance(X, pd.Series) else X
    if not isinstance(X, pd.DataFrame):
        X = numbers(np.reshape(X, (len(X), -1))).astype(float)
        return np.insert(X, place % (X.shape[1] + 1), np.asarray(y, float), axis=1)
    X, name = X.copy(), getattr(y, "name", None) or "y"
    name = name if isinstance(X.columns[0], str) else X.shape[1]
    X.insert(place % (X.shape[1] + 1), name, np.asarray(y))
    return X


@dataclass(eq=False, repr=False, kw_only=True)
class RegressionMixture(BaseMixture):
    """A mixture of linear regressions, each with its own line and noise.

    Wherever no y is given, X is the whole table with the response in it. That is how `select`,
    `bootstrap` and `report` take it. Rows with a missing cell are left out of the fit.

    Parameters
    ----------
    n_components : int, list or "auto"
    response : name or position
        The response's column in a whole table; by default, the last.

    `tol`, `max_iter`, `n_init`, `fixed_weights`, `warm_start`, `random_state`, `n_jobs` and
    `verbose` are as for `GaussianMixture`.

    Attributes
    ----------
    weights_, intercept_, sigma_ : (K,)
        `sigma_` is the residuals' standard deviation.
    coef_ : (K, predictors)
    means_ : (K, columns)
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
        return super().fit(_joined(X, y), None, sample_weight, **options)

    @contextmanager
    def opened(
        self, X: Any, counts: list[int], sample_weight: Any, labels: Any, *rest: Any, **named: Any
    ) -> Iterator[Inputs]:
        if self.fixed_means is not None or self.log_columns or not in_memory(X):
            raise ValueError("RegressionMixture takes no stream, fixed_means or log_columns.")
        X = X if isinstance(X, pd.DataFrame) else numbers(X)
        if X.ndim != 2 or X.shape[1] < 2:
            raise ValueError("A regression needs a response and at least one predictor.")
        known = ~np.isnan(numbers(X)).any(axis=1)
        sample_weight, labels = (
            None if each is None else np.asarray(each)[known] for each in (sample_weight, labels)
        )
        with super().opened(X[known], counts, sample_weight, labels, *rest, **named) as inputs:
            names, rows = self.names, inputs.data.sample.block.rows
            design = np.c_[np.ones(len(rows)), np.delete(rows, j := self._place(), axis=1)]
            standardiser(design, ["intercept", *names[:j], *names[j + 1 :]], "predictor")
            yield inputs

    @property
    def names(self) -> list[str]:
        """Those of the whole table's columns."""
        names = column_names(self)
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)

    def _place(self) -> int:
        d, names = self.n_features_in_, self.names
        if self.response not in (*names, *range(-d, d)):
            raise ValueError(f"response={self.response!r} is not a column of X.")
        return names.index(self.response) if self.response in names else int(self.response) % d

    def _covariance_types(self, names: Any, d: int) -> list[str]:
        return ["VVV"]  # there is no covariance, so any one name will do

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Lines]:
        gate = Weights(fixed=knowledge.fixed_weights(self, k), labelled=inputs.data.labelled)
        return Model(k, (Regression.suited_to(inputs.data.block, self._place()),), gate)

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
        if y is None and np.ndim(X) == 2 and np.shape(X)[1] == self.n_features_in_:
            return X
        y = np.full(len(X), np.nan) if y is None else y
        y = pd.Series(np.asarray(y), name=self.names[self.response_])
        return _joined(X, y, self.response_)

    def predict_each(self, X: Any) -> Array:
        """Each component's expected response, of shape (n, K)."""
        fitted = self.fitted_
        (part,), block = fitted.model.parts, self.block_of(self.whole(X, None))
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

    def draw_responses(self, block: Block, rng: np.random.Generator) -> Array:
        """The block's rows, each with a new response."""
        rows = np.array(block.rows, float)
        rows[:, self.response_] = np.nan
        return self.fitted_.complete(rows, rng)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Refused, since the predictors have no distribution."""
        raise ValueError("A mixture of regressions cannot draw predictors; impute draws responses.")

    def _read_fitted(self, state: State) -> Fitted[Any]:
        return states.read_fitted(state, Regression)

    def check_matlab(self) -> None:
        matlab.refuse("a RegressionMixture")
