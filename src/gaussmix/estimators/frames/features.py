"""A frame as plain numbers, for the estimators that are built of Gaussians alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gaussmix.data.block import Block
from gaussmix.data.histogram import Histogram
from gaussmix.data.schema import Column, Schema
from gaussmix.estimators.common import Estimator
from gaussmix.estimators.frames.reading import Encoded, as_frame, encode, is_numeric
from gaussmix.estimators.frames.sources import survey
from gaussmix.estimators.frames.states import read_schema, schema_fields
from gaussmix.estimators.frames.survey import Wishes
from gaussmix.estimators.validation import check_columns, check_rows
from gaussmix.estimators.weights import check_weights
from gaussmix.kernels.compile import Array
from gaussmix.model.state import State
from gaussmix.model.transforms.by_kind import pools, scaled

_MARKED_LEVELS = 20  # of a category; the rarer ones share a mark
_LOPSIDED = 2.0  # the ratio of the upper reach to the lower, from which an amount is logged


def _log_shift(column: Column, values: Array, weights: Array | None, asked: bool) -> float | None:
    """What to add to an amount before its logarithm, unless it is better left as it is.

    It is logged if its bulk is lopsided, and less so in logarithms. Quantiles decide, since a few
    wild rows must not change the scale on which they are judged.
    """
    if column.kind != "amount":
        return None
    numbers = Histogram.of(np.where(values > 0, values, np.nan), weights)
    marks = np.array([numbers.quantile(share) for share in (0.1, 0.5, 0.9)])
    if not asked:
        if numbers.total < 20 or not np.diff(marks).all():
            return None
        plain, logged = (np.divide(*np.diff(own)[::-1]) for own in (marks, np.log(marks)))
        if not (plain > _LOPSIDED and abs(np.log(logged)) < np.log(plain) / 2):
            return None
    return float(marks[0]) if column.masses else 0.0


@dataclass(frozen=True)
class Features:
    """A number stays as it is or becomes its logarithm, and a level gets a mark of 0 or 1."""

    schema: Schema
    logged: dict[int, float]  # positions in the schema, and the shifts

    @staticmethod
    def of(X: Encoded, weights: Array | None, logs: Any = ()) -> "Features":
        each = zip(X.schema.columns, X.cells.T, strict=False)
        shifts = (
            _log_shift(column, values, weights, column.name in logs) for column, values in each
        )
        return Features(X.schema, {j: shift for j, shift in enumerate(shifts) if shift is not None})

    @cached_property
    def _marks(self) -> list[Array | None]:
        """For each category, the marks of each of its levels."""
        found: list[Array | None] = []
        for column in self.schema.columns:
            if not column.coded or column.kind == "rating":
                found.append(None)
                continue
            sizes = np.bincount(places := pools(column), column.sizes)
            ranks = np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), _MARKED_LEVELS)
            found.append(np.eye(ranks.max() + 1)[ranks[places], 1:])  # the commonest has none
        return found

    @cached_property
    def sources(self) -> Array:
        """The position in the schema that each feature comes from."""
        widths = [1 if marks is None else marks.shape[1] for marks in self._marks]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def names(self) -> list[str]:
        names = []
        for j, (column, marks) in enumerate(zip(self.schema.columns, self._marks, strict=True)):
            if marks is None:
                names.append(f"log({column.name})" if j in self.logged else column.name)
            else:
                names += [f"{column.name}: {column.levels[i]}" for i in marks.argmax(axis=0)]
        return names

    def block(self, cells: Array, weights: Array | None = None) -> Block:
        rows = np.empty((len(cells), len(self.sources)))
        for j, (column, marks) in enumerate(zip(self.schema.columns, self._marks, strict=True)):
            values = np.asarray(cells[:, j])
            if marks is not None:
                table = np.vstack([marks, np.full(marks.shape[1], np.nan)])
                rows[:, self.sources == j] = table[np.nan_to_num(values, nan=-1).astype(np.intp)]
            else:
                values = (
                    scaled(column, 0.0, values + self.logged[j])[0] if j in self.logged else values
                )
                rows[:, self.sources == j] = values[:, None]
        return Block(rows, weights, gaps=bool(np.isnan(rows).any()))

    def by_column(self, scores: Array) -> Array:
        """From a z-score for each feature to one for each column. A category's has no sign."""
        firsts = np.flatnonzero(np.diff(self.sources, prepend=-1))
        largest = np.fmax.reduceat(np.abs(scores), firsts, axis=1)
        return np.where([marks is None for marks in self._marks], scores[:, firsts], largest)


@dataclass(eq=False, repr=False, kw_only=True)
class FeatureEstimator(Estimator):
    """Takes a frame with columns of any kind, as `TableMixture` does. An array is all numbers."""

    kinds: Any = None
    missing: Any = None
    real: Any = None
    log_columns: Any = None

    @property
    def _features(self) -> Features | None:
        return vars(self).get("features_")

    @property
    def _width(self) -> int:
        return len(self._features.sources) if self._features else self.n_features_in_

    def _has_kinds(self, X: pd.DataFrame) -> bool:
        """Whether a frame is to be read by its schema, although no option asks for that."""
        return not all(is_numeric(series) for _, series in X.items())

    def _training_block(self, X: Any, sample_weight: Any) -> Block:
        self.__dict__.pop("features_", None)
        given = any(each is not None for each in (self.kinds, self.missing, self.log_columns))
        if not (
            given or isinstance(X, Encoded) or (isinstance(X, pd.DataFrame) and self._has_kinds(X))
        ):
            return check_rows(self, X, True, sample_weight)
        logs = [
            str(name) for name in np.ravel([] if self.log_columns is None else self.log_columns)
        ]
        wishes = Wishes.of(self.kinds, self.missing, self.real)
        wishes = replace(wishes, kinds=dict.fromkeys(logs, "amount") | {**wishes.kinds})
        schema, self._all_names, _ = survey(X, sample_weight, wishes)
        check_columns(self, X, len(self._all_names), True)
        cells = X.cells if isinstance(X, Encoded) else encode(X, schema)
        weights = check_weights(sample_weight, len(cells))
        self.features_ = Features.of(Encoded(schema, cells), weights, logs)
        return self.features_.block(cells, weights)

    def _block(self, X: Any) -> Block:
        check_is_fitted(self)
        if not (features := self._features):
            return check_rows(self, X, False)
        if isinstance(X, Encoded):
            return features.block(X.cells)
        check_columns(self, X, (frame := as_frame(X)).shape[1], False)
        return features.block(encode(frame.set_axis(self._all_names, axis=1), features.schema))

    def _by_column(self, scores: Array) -> Array:
        """A score for each column of X. One that is left out has NaN."""
        if not (features := self._features):
            return scores
        whole = np.full((len(scores), len(self._all_names)), np.nan)
        whole[:, [*map(self._all_names.index, features.schema.names)]] = features.by_column(scores)
        return whole

    def to_state(self) -> dict[str, Any]:
        if not (features := self._features):
            return super().to_state()
        own = {"schema": schema_fields(features.schema), "logged": [*features.logged.items()]}
        return super().to_state() | {"features": own | {"names": self._all_names}}

    def _restore_features(self, state: State, width: int) -> None:
        self.n_features_in_ = width
        if not state.has("features"):
            return
        schema = read_schema((own := state.group("features")).group("schema"))
        logged = own.array("logged", None, 2) if own.get("logged", list) else ()
        self.features_ = Features(schema, {int(j): float(shift) for j, shift in logged})
        self._all_names = list(own.words("names"))
        self.n_features_in_ = len(self._all_names)
        if self._width != width or not {*schema.names} <= {*self._all_names}:
            raise ValueError("the features do not suit the model")
