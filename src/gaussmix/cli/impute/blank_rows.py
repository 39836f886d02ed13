"""Blank rows, which the readers pass over, put back in their places."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gaussmix.io.tables.measurements import Measurements
from gaussmix.io.tables.table import Cells, Piece, Table
from gaussmix.kernels.compile import Array


class BlankRows:
    """A blank row among the data is an observation with every cell missing, and is to be filled.

    Those after the data, or in a table with subtotals, are only spacing, and stay blank.
    """

    def __init__(self, table: Table, data: Measurements) -> None:
        self.table, self.data = table, data
        self.numbers = {
            source: np.array(sorted(table.blank_rows.get(source, ())), int)
            for source in data.last_rows
        }
        self.to_fill = 0
        if not len(data.totals):
            ends = data.last_rows.items()
            self.to_fill = sum(int((self.numbers[source] < last).sum()) for source, last in ends)

    def _blank(self, source: str, numbers: Array) -> tuple[Cells, Array]:
        rows = [[""] * self.table.width for _ in numbers]
        return Cells(source, numbers, rows), np.full((len(rows), len(self.data.names)), np.nan)

    def pieces(self) -> Iterator[tuple[Piece, Array, Array]]:
        """Each piece with its numbers, and which of them are to be filled."""
        for source, group in groupby(self.data.pieces(self.table), lambda pair: pair[0].source):
            waiting = self.numbers[source]
            for rows, values in group:
                here, waiting = np.split(waiting, [np.searchsorted(waiting, rows.numbers[-1])])
                if not len(here):
                    yield rows, values, np.isnan(values)
                    continue
                blank, nothing = self._blank(source, here)
                numbers, cells = np.append(rows.numbers, here), rows.cells() + blank.rows
                gaps = np.vstack([np.isnan(values), np.full(nothing.shape, self.to_fill > 0)])
                order = np.argsort(numbers)
                merged = Cells(source, numbers[order], [cells[i] for i in order])
                yield merged, np.vstack([values, nothing])[order], gaps[order]
            if len(waiting):
                blank, nothing = self._blank(source, waiting)
                yield blank, nothing, np.zeros(nothing.shape, bool)
