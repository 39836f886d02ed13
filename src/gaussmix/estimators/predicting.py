"""What a fitted mixture does for its caller: label, score, complete and draw rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array, check_choice, check_number
from gaussmix.columns.chunks import is_frame
from gaussmix.data.block import Block
from gaussmix.data.sample import weighty
from gaussmix.data.schema import Schema, Table
from gaussmix.data.source import Source
from gaussmix.data.weights import as_survey
from gaussmix.distribution import Mixture
from gaussmix.estimators import reading
from gaussmix.estimators.attributes import AttributesMixin
from gaussmix.estimators.common import Estimator
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.sources import open_rows
from gaussmix.estimators.validation import check_rows
from gaussmix.model.fitted import Fitted
from gaussmix.model.transforms.logs import Logs
from gaussmix.tabular.covariates import complete_rows


class PredictingMixin(AttributesMixin, Estimator):
    """Each method checks its input, and hands it to `fitted_`."""

    weight_type: str | None
    _schema: Schema | None = None  # of the table that was read for the fit

    @property
    def n_components_(self) -> int:
        return len(self.fitted_.weights)

    @property
    def n_parameters_(self) -> int:
        return self.fitted_.n_parameters

    @property
    def covariance_type_(self) -> str:
        """Empty if the model has no such structure, as when no column is continuous."""
        return self.fitted_.summary.covariance_type

    @property
    def noise_weight_(self) -> float:
        return self.fitted_.noise_weight

    @property
    def spreads_(self) -> Array:
        """The square roots of the covariances' diagonals, of shape (K, d)."""
        return self.fitted_.summary.spreads

    @property
    def distribution_(self) -> Mixture:
        """The components as a frozen distribution, without any noise.

        A column that is fitted as a logarithm stays one, and is called `log(name)`.
        """
        summary, weights, names = self.fitted_.summary, self.fitted_.weights, self._fitted_names()
        for logs in self._logs:
            names = logs.renamed(map(str, range(self.n_features_in_)) if names is None else names)
        fields = summary.means, summary.along(None), summary.tails, names
        return Mixture(weights / weights.sum(), *fields)

    def _fitted_names(self) -> Any:
        return column_names(self)

    @property
    def _logs(self) -> tuple[Logs, ...]:
        return tuple(t for t in self.fitted_.model.transforms if isinstance(t, Logs))

    @property
    def log_columns_(self) -> Array:
        """The positions of the columns that are fitted as logarithms."""
        return self._logs[0].columns if self._logs else np.arange(0)

    @property
    def log_shifts_(self) -> Array:
        """For each of `log_columns_`, what is added before the logarithm is taken."""
        return self._logs[0].shifts if self._logs else np.zeros(len(self.log_columns_))

    def to_fitted_scale(self, X: Any) -> Array:
        """An array of rows with the log columns logged: the scale of the parameters."""
        return self.fitted_.model.forward(Block(np.asarray(X, float))).rows

    def from_fitted_scale(self, Z: Any) -> Array:
        """The reverse of `to_fitted_scale`."""
        return self.fitted_.backward(np.asarray(Z, float))

    @property
    def schema_(self) -> Schema:
        """All that is known of each column. Unless a table was read, they are all measurements."""
        if not self._schema:
            check_is_fitted(self)
        return self._schema or Schema.of_numbers(reading.names_of(self, Schema(())))

    def _is_read(self, X: Any) -> bool:
        """Whether X goes through the schema, and is not taken as plain numbers."""
        if isinstance(X, Table) or not self._schema:
            return isinstance(X, Table)
        coded = self._schema.missing or any(column.codes for column in self._schema.columns)
        return bool(coded or is_frame(X) or not self._schema.plain)

    def _rows(self, X: Any, table: Table, weights: Any, labels: Any = None) -> Source:
        """The table that was read from X, as the rows that the model takes."""
        return reading.open_cells(self, table.cells, X, weights, labels)

    def _weighed(self, sample_weight: Any) -> Any:
        check_choice("weight_type", self.weight_type or "counts", ("counts", "survey"))
        if not (self.weight_type and hasattr(sample_weight, "__len__")):
            return sample_weight
        if self.weight_type == "counts" and (np.asarray(sample_weight, float) % 1 > 0).any():
            raise ValueError(
                "Counts are whole numbers; round the weights, or call them a survey's."
            )
        return as_survey(sample_weight) if self.weight_type == "survey" else sample_weight

    def rows_of(self, X: Any, sample_weight: Any = None) -> Source:
        """X, checked, as the rows that `fitted_` takes."""
        sample_weight = self._weighed(sample_weight)
        if not self._is_read(X):
            return open_rows(self, X, False, sample_weight)
        return self._rows(X, reading.table_of(self, self.schema_, X, sample_weight), sample_weight)

    def block_of(self, X: Any, sample_weight: Any = None) -> Block:
        """The same, in memory."""
        if not self._is_read(X):
            return check_rows(self, X, False, self._weighed(sample_weight))
        return reading.gathered(self.rows_of(X, sample_weight))

    def as_input(self, rows: Array) -> Any:
        """The reverse of `block_of`: such rows as an X."""
        if self._schema:
            return Table(self._schema, rows)
        names = column_names(self)
        return rows if names is None else pd.DataFrame(rows, columns=names, copy=False)

    def fitted_rows(self, X: Any, sample_weight: Any = None) -> Block:
        """`block_of`, with no weight for the rows that lack a covariate or a predictor."""
        return complete_rows(self._needed(), self.block_of(X, sample_weight).on_host())

    def used_rows(self, X: Any, sample_weight: Any = None) -> Block:
        """Those of them that have weight."""
        return weighty(self.fitted_rows(X, sample_weight))

    def _needed(self) -> Array:
        """The columns of `block_of` without which a row is left out of a fit."""
        return np.arange(0)

    def _each_row(self, X: Any, method: Callable[[Fitted[Any], Block], Array]) -> Array:
        fitted = self.fitted_
        return self.rows_of(X).collect(partial(method, fitted), fitted.cost)

    def predict(self, X: Any) -> Array:
        """The likeliest component of each row, of shape (n,). Noise is -1."""
        return self._each_row(X, Fitted.labels)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each component, of shape (n, K). Noise adds a last column."""
        return self._each_row(X, Fitted.posteriors)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row's observed cells, of shape (n,)."""
        return self._each_row(X, Fitted.log_density)

    def mahalanobis(self, X: Any) -> Array:
        """The squared Mahalanobis distance from each row to each mean, of shape (n, K).

        Squared, as in scikit-learn's covariance estimators and MATLAB's `mahal`.
        """
        return self._each_row(X, Fitted.distances)

    def _totals(self, X: Any, sample_weight: Any, entropy: bool = False) -> Array:
        fitted = self.fitted_
        rows = self.rows_of(X, sample_weight)
        return rows.map(partial(fitted.totals, entropy=entropy), fitted.cost)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        n, log_likelihood, _ = self._totals(X, sample_weight)
        return float(log_likelihood / n)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return self.fitted_.criteria(*self._totals(X, sample_weight))["aic"]

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better; mclust's has the other sign."""
        return self.fitted_.criteria(*self._totals(X, sample_weight))["bic"]

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """BIC plus a charge for overlap (Biernacki, Celeux and Govaert 2000). Lower is better."""
        return self.fitted_.criteria(*self._totals(X, sample_weight, entropy=True))["icl"]

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows, in random order, and return them with their components.

        Each call continues one stream, which `random_state` seeds after each fit.
        """
        fitted = self.fitted_
        return fitted.draw(check_number("n_samples", n_samples, 1, whole=True), self.generator)

    def impute(self, X: Any, draw: bool = False, fill_unasked: bool = False) -> Any:
        """A copy of X with each NaN replaced by its mean given the row's other cells.

        With `draw`, by a random draw, from the stream that `sample` uses. A DataFrame comes back
        as a DataFrame. A log column gets the mean of its logarithm, turned back into an amount.
        `fill_unasked` matters only to the models of tables.
        """
        fitted, rng = self.fitted_, self.generator if draw else None
        if self._is_read(X) or issparse(X) or not reading.in_memory(X):
            return reading.imputed(self, X, partial(self.completed, rng=rng))
        filled = _complete(fitted, check_rows(self, X, False).rows, rng)
        if not hasattr(X, "iloc"):
            return filled
        if X.ndim == 1:
            return type(X)(filled[:, 0], index=X.index, name=X.name)
        return type(X)(filled, index=X.index, columns=X.columns)

    def completed(self, table: Table, rng: np.random.Generator | None) -> Array:
        """The table's cells, without any sides, and with the missing ones filled."""
        rows = self.block_of(table).on_host().rows
        return _complete(self.fitted_, rows, rng, len(table.schema.columns))


def _complete(
    fitted: Fitted[Any], rows: Array, rng: np.random.Generator | None, d: int | None = None
) -> Array:
    filled = np.array(rows[:, :d], float)
    if (gappy := np.isnan(filled).any(axis=1)).any():
        filled[gappy] = fitted.complete(np.asarray(rows[gappy], float), rng)
    return filled
