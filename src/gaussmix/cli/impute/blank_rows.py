"""Blank rows, which the readers pass over, put back in their places."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gaussmix.checks import Array
from gaussmix.io.tables.rows import Rows
from gaussmix.io.tables.table import Cells, Piece


class BlankRows:
    """A blank row among the data is an observation with every cell missing, and is to be filled.

    Those after the data, or in a table with subtotals, are only spacing, and stay blank.
    """

    def __init__(self, rows: Rows, last: dict[str, int]) -> None:
        """`last` is the number of each file's last row of data."""
        self.rows, blank = rows, rows.table.skipped["blank"]
        self.numbers = {source: np.array(sorted(blank.get(source, ())), int) for source in last}
        among = (int((self.numbers[source] < number).sum()) for source, number in last.items())
        self.to_fill = 0 if rows.table.skipped["totals"] else sum(among)

    def _blank(self, numbers: Array) -> list[list[str]]:
        return [[""] * self.rows.table.width for _ in numbers]

    def pieces(self, n: int) -> Iterator[tuple[Piece, Array]]:
        """The n rows of data and the blank ones, with marks for those that may be filled."""
        for source, group in groupby(self.rows.pieces(n), lambda each: each[0].source):
            waiting = self.numbers[source]
            for rows, _ in group:
                here, waiting = np.split(waiting, [np.searchsorted(waiting, rows.numbers[-1])])
                if len(here):
                    order = np.argsort(numbers := np.append(rows.numbers, here))
                    cells = rows.cells() + self._blank(here)
                    rows = Cells(source, numbers[order], [cells[i] for i in order])
                yield rows, ~np.isin(rows.numbers, here) | (self.to_fill > 0)
            if len(waiting):
                yield Cells(source, waiting, self._blank(waiting)), np.zeros(len(waiting), bool)
