"""Blank rows, which the readers pass over, put back in their places."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gaussmix.cli.impute.fillings import Gaps
from gaussmix.io.tables.measurements import Measurements
from gaussmix.io.tables.table import Cells, Piece, Table
from gaussmix.kernels.compile import Array


class Rows(NamedTuple):
    piece: Piece
    values: Array  # its plain numbers
    cells: Array  # as the model takes them
    marks: Array  # those of the cells that are to be filled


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

    def _blank(self, source: str, numbers: Array, like: Rows, to_fill: bool) -> Rows:
        values, cells = (np.full((len(numbers), own.shape[1]), np.nan) for own in like[1:3])
        cells[:, like.marks.shape[1] :] = 0.0  # no blank cell is censored
        piece = Cells(source, numbers, [[""] * self.table.width for _ in numbers])
        return Rows(piece, values, cells, np.full((len(numbers), like.marks.shape[1]), to_fill))

    def _given(self, gaps: Gaps) -> Iterator[Rows]:
        done = 0
        for piece, values in self.data.pieces(self.table):
            span = slice(done, done := done + len(piece))
            yield Rows(piece, values, np.asarray(gaps.cells[span]), gaps.marks(span))

    def pieces(self, gaps: Gaps) -> Iterator[Rows]:
        for source, group in groupby(self._given(gaps), lambda rows: rows.piece.source):
            waiting = self.numbers[source]
            for rows in group:
                here, waiting = np.split(
                    waiting, [np.searchsorted(waiting, rows.piece.numbers[-1])]
                )
                if not len(here):
                    yield rows
                    continue
                blank = self._blank(source, here, rows, self.to_fill > 0)
                numbers, cells = (
                    np.append(rows.piece.numbers, here),
                    rows.piece.cells() + blank.piece.cells(),
                )
                order = np.argsort(numbers)
                merged = Cells(source, numbers[order], [cells[i] for i in order])
                yield Rows(
                    merged,
                    *(np.vstack(both)[order] for both in zip(rows[1:], blank[1:], strict=True)),
                )
            if len(waiting):
                yield self._blank(source, waiting, rows, False)
