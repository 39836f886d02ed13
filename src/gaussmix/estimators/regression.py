"""`RegressionMixture`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import RegressorTags, column_or_1d

from gaussmix.checks import Array, check_number
from gaussmix.columns import writing
from gaussmix.columns.chunks import is_frame, to_pandas
from gaussmix.columns.hints import Hints
from gaussmix.columns.sources import Frames, as_frame
from gaussmix.data.block import Block
from gaussmix.data.schema import Column, Schema, Table
from gaussmix.estimators import options, reading
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.tabular import TabularMixture
from gaussmix.estimators.validation import check_width
from gaussmix.fitting.result import Result
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Model
from gaussmix.model.parts.regression import Lines, Regression
from gaussmix.model.state import State
from gaussmix.model.transforms.by_schema import ByTerm
from gaussmix.storage import mixtures
from gaussmix.storage.schemas import read_schema, schema_fields
from gaussmix.tabular import states
from gaussmix.tabular.building import has_wild_responses, regressions
from gaussmix.tabular.inputs import Inputs


def _joined(X: Any, y: Any, place: int) -> Any:
    """The predictors with the response among them."""
    if not reading.in_memory(X):
        raise ValueError("Give a stream or a Dask frame as one table, with the response in it.")
    if issparse(X):
        raise ValueError("RegressionMixture takes no sparse X; call toarray().")
    X, name = X if is_frame(X) else np.asarray(X), getattr(y, "name", None) or "y"
    y = np.asarray(y)
    y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
    if y.shape != (len(X),):
        raise ValueError(f"y needs one number for each of the {len(X)} rows of X.")
    frame = to_pandas(X).copy() if is_frame(X) else as_frame(X.reshape(len(X), -1))
    while name in frame:
        name = f"{name}_"
    frame.insert(place % (frame.shape[1] + 1), name, y)
    return frame if Frames(X).named else frame.to_numpy()


@dataclass(eq=False, repr=False, kw_only=True)
class RegressionMixture(TabularMixture):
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
    covariance_type : str
        "tied" gives all the lines one residual variance.
    covariates, dof, noise : optional
        As for `TableMixture`. The tails and the noise are those of the response. By default there
        is noise if some responses lie so far from the rest that they would take a line.

    `tol`, `max_iter`, `n_init`, `init_params`, `assignment`, `equal_weights`, `fixed_weights`,
    `warm_start`, `random_state`, `n_jobs` and `verbose` are as for `GaussianMixture`.

    Attributes
    ----------
    weights_, intercept_, sigma_ : (K,)
        `sigma_` is the residuals' standard deviation.
    coef_ : (K, terms)
        One for each number, and for each level but the reference.
    kinds_, left_out_, missing_codes_, odds_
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

    response: Any = -1
    noise: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **given: Any) -> Self:
        """Fit y on the columns of X, with an intercept."""
        if y is not None and self.response != -1:
            raise ValueError("Give y or response, but not both.")
        if y is None:
            return super().fit(X, None, sample_weight, **given)
        super().fit(_joined(X, y, -1), None, sample_weight, **given)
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
        described = frames.named or hints.kinds or hints.missing or self.covariates
        if not described and len(frames.head.numeric) == d:  # an array gets no guess
            plain = replace(self._as_numbers(names, j), header=tuple(names))
            return reading.record(self, Table(plain, frames.cells(plain, False)), names, False)
        hints = replace(hints, roles=self._covariate_roles | {names[j]: "response"})
        return reading.read_table(self, X, sample_weight, hints)

    @staticmethod
    def _as_numbers(names: list[str], response: int) -> Schema:
        roles = {name: "response" if j == response else "predictor" for j, name in enumerate(names)}
        return Schema(tuple(Column(name, "measurement", role=roles[name]) for name in names))

    def _is_read(self, X: Any) -> bool:
        return True

    def _scaled(self, inputs: Inputs, counts: list[int], warm: bool) -> Inputs:
        self._refuse_collinear(inputs)
        return replace(inputs, scales=(ByTerm(self.schema_),))

    @property
    def names(self) -> list[str]:
        """Those of the terms, with the response in its place."""
        terms = ByTerm(self.schema_).design.terms
        return [f"x{term}" for term in terms] if column_names(self) is None else terms

    def _fitted_names(self) -> Any:
        return None if column_names(self) is None else self.names

    def _covariance_types(self, names: Any, inputs: Inputs) -> list[str]:
        return ["VVV"] if options.is_auto(names) else options.check_types(names, 1)

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Lines]:
        variant = self._variant(k)
        if self.noise is None and self._current and (self.warm_start or self._resampled):
            variant = replace(variant, noise=bool(self._current.model.gate.noise))
        elif self.noise is None and not (variant.tails or variant.fixed or inputs.data.labelled):
            variant = replace(variant, noise=has_wild_responses(inputs))
        return regressions(inputs, k, covariance_type, variant)

    def _kept(self, result: Result[Any], inputs: Inputs) -> Result[Any]:
        """Noise that no one asked for is dropped if it got no rows."""
        fitted = result.fitted
        unasked = self.noise is None and fitted.model.gate.noise
        if unasked and fitted.noise_weight * result.n_rows < 0.1:
            gate, model = fitted.params.gate.copy(), fitted.model
            model.gate.weights(gate)[:] /= fitted.weights.sum()
            model = replace(model, gate=replace(model.gate, noise=None))
            fitted = Fitted(model, fitted.params._replace(gate=gate), fitted.n_parameters - 1)
        return super()._kept(replace(result, fitted=fitted), inputs)

    def _attributes(self, fitted: Fitted[Lines]) -> dict[str, Any]:
        (part,), (own,) = fitted.model.parts, fitted.params.parts
        assert isinstance(part, Regression)
        return super()._attributes(fitted) | {
            "response_": part.response,
            "intercept_": part.lines(own, np.zeros((1, own.means.shape[1])))[0],
            "coef_": np.delete(own.slopes, part.response, axis=1),
            "sigma_": np.sqrt(own.variances),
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
        X = np.asarray(X)
        if (width := X.shape[1] if X.ndim > 1 else 1) == len(names) and y is None:
            return X
        check_width(self, width, len(names) - 1, " Reshape your data." if X.ndim == 1 else "")
        y = np.full(len(X), np.nan) if y is None else y
        return _joined(X, y, names.index(name))

    def lines_at(self, terms: Array) -> Array:
        (part,), (own,) = self.fitted_.model.parts, self.fitted_.params.parts
        assert isinstance(part, Regression)
        return part.lines(own, terms)

    def _without_response(self, X: Any) -> Block:
        named = is_frame(X) and column_names(self) is not None
        cells = self.block_of(self.whole(X, np.full(len(X), np.nan) if named else None))
        block = replace(self.fitted_.model.forward(cells), gaps=True)
        block.rows[:, self.response_] = np.nan
        return block

    def predict_each(self, X: Any) -> Array:
        """Each component's expected response, of shape (n, K)."""
        return self.lines_at(self._without_response(X).rows)

    def predict(self, X: Any) -> Array:
        """The expected response, over all components."""
        block = self._without_response(X)
        priors = self.fitted_.untransformed.posteriors(block)[:, : self.n_components_]
        return np.average(self.lines_at(block.rows), axis=1, weights=priors)

    def predict_proba(self, X: Any, y: Any = None) -> Array:
        """Each row's probability of each component, given its response."""
        return super().predict_proba(self.whole(X, y))

    def _clusters_of(self, X: Any) -> Array:
        return super().predict(self.whole(X, None))

    def fit_predict(self, X: Any, y: Any = None, **fit_options: Any) -> Array:
        """Fit, and return each row's likeliest component."""
        self.fit(X, y, **fit_options)
        return self._clusters_of(self.whole(X, y))

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """The log density of each row's response."""
        return super().score_samples(self.whole(X, y))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the responses."""
        return super().score(self.whole(X, y), None, sample_weight)

    def sample(self, n_samples: int = 1) -> tuple[pd.DataFrame, Array]:
        """Draw rows, and return them as a frame, with their components.

        The model gives predictors no distribution. So numbers are drawn with their means and
        covariances in the component, and categories with their shares.
        """
        n, rng = check_number("n_samples", n_samples, 1, whole=True), self.generator
        fitted, scale = self.fitted_, ByTerm(schema := self.schema_)
        labels = rng.choice(self.n_components_, n, p=self.weights_ / self.weights_.sum())
        cells = np.full((n, len(schema.columns)), np.nan)
        for c in np.unique(labels):
            moments = fitted.means[c], fitted.summary.covariances[c]
            own = labels == c
            cells[own] = scale.predictors(*moments, own.sum(), rng)
            terms = scale.forward(Block(cells[own])).rows
            terms = fitted.model.parts[0].complete(fitted.params.parts[0], c, terms, rng)
            cells[own] = np.fmax(cells[own], scale.backward(terms))
        if (response := schema.columns[j := schema.positions("response")[0]]).low < response.high:
            cells[:, j] = response.recorded(cells[:, j])
        drawn = schema.only(*(roles := ("predictor", "response")))
        return writing.decode(drawn, cells[:, schema.positions(*roles)]), labels

    def _fitted_fields(self) -> dict[str, Any]:
        (part,), (own,) = self.fitted_.model.parts, self.fitted_.params.parts
        table = {"schema": schema_fields(self.schema_), "n_columns": self.n_features_in_}
        return table | states.gate_fields(self.fitted_) | part.to_state(own)

    def _read_fitted(self, state: State) -> Fitted[Any]:
        if state.has("schema"):
            self._schema = read_schema(state.group("schema"))
        else:  # version 2 has only numbers
            d = state.array("means", None, None).shape[1]
            names = state.names("columns", d) if state.has("columns") else range(d)
            self._schema = self._as_numbers([*map(str, names)], state.count("response"))
        return mixtures.with_training(states.read_regressions(state, self._schema), state)
