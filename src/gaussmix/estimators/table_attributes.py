"""What a fitted `TableMixture` says of its columns and components."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from gaussmix.checks import Array
from gaussmix.data.schema import Column
from gaussmix.distribution import Mixture
from gaussmix.estimators.tabular import TabularMixture
from gaussmix.model.parts.structures import as_matrices
from gaussmix.model.transforms.by_kind import ByKind, scaled, within_pools
from gaussmix.model.transforms.projection import Projection


def _frozen(array: Array) -> Array:
    """A copy that refuses edits, which the model would not follow."""
    array = np.array(array)
    array.flags.writeable = False
    return array


def by_value(column: Column, table: Array) -> pd.DataFrame:
    if column.masses:
        return pd.DataFrame(table[:, 1:], columns=list(column.masses))
    if column.kind == "count":
        return pd.DataFrame(table, columns=[*range(table.shape[1] - 1), "more"])
    return pd.DataFrame(table[:, column.pools] * within_pools(column), columns=list(column.levels))


class TableAttributesMixin(TabularMixture):
    def __sklearn_is_fitted__(self) -> bool:
        return self._current is not None

    @property
    def scale_(self) -> ByKind:
        """The transform from cells to the parts' columns."""
        scale = self.fitted_.model.transforms[-1]
        assert isinstance(scale, ByKind)
        return scale

    @property
    def projection_(self) -> Projection | None:
        """What takes a wide table's cells to a few axes."""
        first = self.fitted_.model.transforms[0]
        return first if isinstance(first, Projection) else None

    @property
    def coefficients_(self) -> pd.DataFrame:
        return self.odds_

    @property
    def scale_names_(self) -> list[str]:
        return self.scale_.scale_names

    @property
    def log_columns_(self) -> Array:
        """The positions, in `scale_names_`, of the amounts that are fitted as logarithms."""
        columns = [self.scale_.schema.columns[j] for j in self.scale_.schema.continuous]
        each = zip(columns, self.scale_.powers, strict=True)
        return np.flatnonzero([not power and not column.whole for column, power in each])

    @property
    def weights_(self) -> Array:
        return _frozen(self.fitted_.weights)

    @property
    def means_(self) -> Array:
        return _frozen(self.fitted_.means[:, : len(self.scale_.powers)])

    @property
    def covariances_(self) -> Array:
        m = len(self.scale_.powers)
        return _frozen(as_matrices(self.fitted_.summary.covariances)[:, :m, :m])

    covariance_matrices_ = covariances_

    @property
    def precisions_(self) -> Array:
        return _frozen(np.linalg.inv(self.covariances_))

    @property
    def precisions_cholesky_(self) -> Array:
        return _frozen(np.linalg.inv(np.linalg.cholesky(self.covariances_)).mT)

    @property
    def spreads_(self) -> Array:
        return _frozen(np.sqrt(self.covariances_.diagonal(0, 1, 2)))

    @property
    def probabilities_(self) -> dict[str, pd.DataFrame]:
        part: Any = self.fitted_.model.parts[-1]
        columns = [self.scale_.schema.columns[each.position] for each in self.scale_.discrete]
        tables = part.tables(self.fitted_.params.parts[-1]) if columns else []
        return {c.name: by_value(c, table) for c, table in zip(columns, tables, strict=True)}

    @property
    def distribution_(self) -> Mixture:
        """The Gaussian part alone, whose columns are called `scale_names_`."""
        if not self.scale_.powers:
            raise AttributeError("distribution_ needs a continuous column; see probabilities_.")
        fields = self.means_, self.covariances_, self.fitted_.summary.tails, self.scale_names_
        return Mixture(self.weights_ / self.weights_.sum(), *fields)

    def cdf(self, column: Any, value: float) -> float:
        """The probability that a column of numbers is at most `value`, noise apart."""
        schema = self.scale_.schema
        numbers = [own.name for own in schema.only("modelled").columns if not own.worded]
        if str(column) not in numbers:
            raise ValueError(f"{column!r:.60} is not among the model's columns of numbers.")
        own = schema.columns[j := schema.names.index(str(column))]
        table = self.probabilities_.get(own.name, pd.DataFrame(index=range(self.n_components_)))
        values = np.array([own.high + 1 if v == "more" else v for v in table.columns], float)
        chances = table.to_numpy(float) @ (values <= value)
        if own.continuous:
            i = schema.continuous.index(j)
            place = scaled(own, self.scale_.powers[i], np.array([value], float))[0]
            tails = np.inf if self.fitted_.summary.tails is None else self.fitted_.summary.tails
            below = stdtr(tails, (place - self.means_[:, i]) / self.spreads_[:, i])
            if own.kind != "measurement" and not 0 < value < (own.whole or np.inf):
                below = np.full(len(below), value > 0)
            chances += (1 - table.to_numpy(float).sum(axis=1)) * below
        return float(self.weights_ @ chances / self.weights_.sum())
