"""What the estimators share that are made of Gaussians alone, and take any frame."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array
from gaussmix.columns.chunks import is_frame, to_pandas
from gaussmix.columns.hints import Hints, as_names
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema, Table
from gaussmix.estimators import reading
from gaussmix.estimators.common import Reader
from gaussmix.estimators.validation import check_columns, check_rows
from gaussmix.model.state import State
from gaussmix.storage.schemas import read_schema, schema_fields
from gaussmix.tabular.features import Features


@dataclass(eq=False, repr=False, kw_only=True)
class FeatureEstimator(Reader):
    """Reads a frame as `TableMixture` does. An array is all measurements."""

    _ROLE: ClassVar[str]  # of the columns

    log_columns: Any = None

    @property
    def _features(self) -> Features | None:
        return vars(self).get("features_")

    @property
    def schema_(self) -> Schema:
        """All that is known of each column, if the fit read a frame."""
        return self.features_.schema

    @property
    def _width(self) -> int:
        return len(self._features.design.sources) if self._features else self.n_features_in_

    def _training_block(self, X: Any, sample_weight: Any) -> Block:
        self.__dict__.pop("features_", None)
        given = any(each is not None for each in (self.kinds, self.missing, self.log_columns))
        if not (given or isinstance(X, Table) or is_frame(X) or not reading.in_memory(X)):
            return check_rows(self, X, True, sample_weight)
        hints = Hints.of(self, rest=self._ROLE, constants=self._ROLE == "modelled")
        schema, cells = reading.read_table(self, X, sample_weight, hints)
        block = reading.gathered(reading.open_cells(self, cells, X, sample_weight))
        self.features_ = Features.of(schema, block, as_names(self.log_columns))
        return self.features_.block(block)

    def _block(self, X: Any) -> Block:
        check_is_fitted(self)
        if not (features := self._features):
            return check_rows(self, X, False)
        if is_frame(X):  # scikit-learn asks for the same columns, in the same order
            check_columns(self, X := to_pandas(X), X.shape[1], False)
            X = X.set_axis(reading.names_of(self, features.schema), axis=1)
        cells = reading.table_of(self, features.schema, X).cells
        return features.block(reading.gathered(reading.open_cells(self, cells, X, None)))

    def _by_column(self, scores: Array) -> Array:
        """From a score for each column of the schema to one for each of X, or NaN if unused."""
        if not (features := self._features):
            return scores
        names = reading.names_of(self, features.schema)
        whole = np.full((len(scores), len(names)), np.nan)
        for column, own in zip(features.schema.columns, scores.T, strict=True):
            j = names.index(column.heading)
            whole[:, j] = np.fmax(whole[:, j], own)
        return whole

    def to_state(self) -> dict[str, Any]:
        if not (features := self._features):
            return super().to_state()
        own = {"schema": schema_fields(features.schema), "logged": [*features.logged.items()]}
        own["names"] = reading.names_of(self, features.schema)
        return super().to_state() | {"features": own}

    def _restore_features(self, state: State, width: int) -> None:
        self.n_features_in_ = width
        if not state.has("features"):
            return
        schema = read_schema((own := state.group("features")).group("schema"))
        logged = own.array("logged", None, 2) if own.get("logged", list) else ()
        self.n_features_in_ = len(names := own.words("names"))
        if not state.has("columns") and names != tuple(map(str, range(len(names)))):
            schema = replace(schema, header=names)
        self.features_ = Features(schema, {int(j): float(shift) for j, shift in logged})
        if self._width != width or not {*schema.sources} <= {*names}:
            raise ValueError("the features do not suit the model")
