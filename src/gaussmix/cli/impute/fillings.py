"""The new cells of a table, from a model of numbers or from one with a schema."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gaussmix.data.schema import Column
from gaussmix.estimators.frames.reading import Encoded, blank_cells
from gaussmix.io.tables import numbers
from gaussmix.io.tables.measurements import Measurements
from gaussmix.io.tables.table import Filling, Table
from gaussmix.kernels.compile import Array

_CHUNK_ROWS = 100_000


@dataclass(frozen=True)
class Gaps:
    """A table's rows as a model takes them, and which of their cells are missing."""

    table: Table
    data: Measurements
    encoded: Encoded | None

    @property
    def cells(self) -> Array:
        return self.encoded.cells if self.encoded else self.data.values

    @property
    def names(self) -> list[str]:
        """The model's columns, as the table calls them."""
        own = self.encoded.schema.names if self.encoded else self.data.names
        return own if {*own} <= {*self.data.all_names} else list(self.data.all_names)

    def marks(self, rows: slice) -> Array:
        """A level that the model never saw is no gap: it stays as it is."""
        if self.encoded is None:
            return np.isnan(self.cells[rows])
        frame = self.data.frame(rows)[self.names].set_axis(self.encoded.schema.names, axis=1)
        return blank_cells(frame, self.encoded.schema)

    def counts(self) -> Array:
        starts = range(0, len(self.cells), _CHUNK_ROWS)
        return np.sum([self.marks(slice(i, i + _CHUNK_ROWS)).sum(axis=0) for i in starts], axis=0)

    def filling(self, j: int, values: Array, marks: Array) -> Filling:
        """For the model's j-th column, from its completed cells."""
        position = self.data.all_names[self.names[j]]
        column = self.encoded.schema.columns[j] if self.encoded else None
        if column and column.coded:
            levels = np.array([*column.levels, np.nan], object if column.worded else float)
            values = levels[np.nan_to_num(values, nan=-1).astype(np.intp)]
        if position in self.data.words:
            assert column is not None
            return Filling(position, values.astype(object), marks, self._spelling(column))
        style = self.data.styles[self.data.positions.index(position)]
        return Filling(position, values, marks, partial(style.written, table=self.table))

    def _spelling(self, column: Column) -> Callable[[Any], Any]:
        if column.worded:
            return lambda level: level
        decimal = None if column.coded else column.decimal
        return partial(numbers.Column(column.name, decimal, column.unit).written, table=self.table)
