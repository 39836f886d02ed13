"""Where the table lies among a sheet's or a text file's rows: its header, and its last row."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gaussmix.data import cells
from gaussmix.io.tables.table import Cells, Hints, Piece, Table
from gaussmix.io.tables.totals import MEAN, STATISTIC, TOTAL

HEAD_ROWS = 300  # the layout is judged from these
_FOOTER_ROWS = 8
FAR = 100  # a few cells that lie more rows or columns than this from the rest are strays


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    start: int  # the number of the first row that may hold data
    decimal: str | None
    notes: list[str]


def usual_width(rows: list[list[Any]]) -> int:
    return Counter(map(len, reversed(rows[len(rows) // 4 :]))).most_common(1)[0][0]


def _filled(row: list[Any]) -> int:
    return sum(not cells.is_blank(cell) for cell in row)


class _Head:
    """The first rows, judged by what they hold in the columns that go on to hold numbers."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self.rows, self.width = rows, usual_width(rows)
        self.kinds = [[cells.kind(cell) for cell in row[:200]] for row in rows]
        body = self.kinds[len(rows) // 2 :]
        tally = Counter((j, kind) for row in body for j, kind in enumerate(row))
        self.numeric = {
            j for j, _ in tally if tally[j, "number"] > tally[j, "text"] + tally[j, "date"]
        }
        self.full = sorted(map(_filled, rows[len(rows) // 2 :]))[len(body) // 2]

    def count(self, i: int, *kinds: str) -> int:
        return sum(kind in kinds and j in self.numeric for j, kind in enumerate(self.kinds[i]))

    def is_data(self, i: int) -> bool:
        if self.count(i, "number") <= self.count(i, "text", "date"):
            return False
        remark = "text" in self.kinds[i] and _filled(self.rows[i]) <= min(2, self.full - 1)
        return not (remark and any(map(self.is_names, range(i + 1, min(i + 30, len(self.rows))))))

    def is_names(self, i: int) -> bool:
        words = self.count(i, "text", "date")
        wide = 2 * _filled(self.rows[i]) > self.full or _filled(self.rows[i]) == words > 1
        wide |= self._heads_an_index(i)
        return wide and words > 0 and words >= self.count(i, "number")

    def _heads_an_index(self, i: int) -> bool:
        """Whether only the row's first cell is blank, as in the header that pandas writes."""
        return cells.is_blank(self.rows[i][0]) and _filled(self.rows[i]) == self.width - 1

    def is_scale(self, i: int) -> bool:
        """Whether a row of numbers names the columns, as 0, 1, 2, years and wavelengths do."""
        this, after = ([*self._values(row)] for row in self.rows[i : i + 2])
        if self._heads_an_index(i) and this == [*range(len(this))] and self.rows[i + 1][0] != "":
            return True
        steps = {b - a for a, b in pairwise(this)}
        if not steps or min(steps) <= 0 or this == after:
            return False
        whole = all(value.is_integer() for value in this)
        if whole and not all(value.is_integer() for value in after) and steps == {1}:
            return this[0] == 0 or len(this) > 2 or 1900 <= this[0] <= 2100
        years = whole and this[0] >= 1900 and this[-1] <= 2100
        if years and not any(1800 <= value <= 2200 for value in after):
            return True
        return len(this) > 7 and any(b <= a for a, b in pairwise(after))

    def _values(self, row: list[Any]) -> Iterator[float]:
        for cell in row[:200]:
            if (
                number := cells.amount(cells.tidy(cells.as_text(cell)))
            ) and number.point is not None:
                yield number.point

    def split(self, numbers: list[int]) -> tuple[int | None, int]:
        """The header's place, if there is one, and that of the first row of data."""
        n = len(self.rows)
        first = next((i for i in range(n) if self.is_data(i)), None)
        if first is None:
            return 0, 1
        names = [i for i in range(first) if self.is_names(i)]
        if not names:
            if first + 1 < n and self.is_scale(first):
                return first, first + 1
            # Names such as "2nd dose" and "NO" can look like anything but text.
            above = first - 1
            if above >= 0 and len(self.rows[above]) == self.width == _filled(self.rows[above]):
                return (above, first) if "text" in self.kinds[above] else (None, above)
            return None, first
        # Group names above the header, and units below it, repeat themselves or leave gaps.
        close = [i for i in names[-3:] if numbers[names[-1]] - numbers[i] == names[-1] - i]
        header = max(close, key=lambda i: (self._variety(i), -i if self.width > 1 else i))
        units = header + 1 in names and not self.count(header + 1, "number")
        if units and self.count(header + 1, "text") == 1:
            units = any(cells.as_text(cell)[:1] in ("(", "[") for cell in self.rows[header + 1])
        unitless = header + 1 < first and {*self.rows[header + 1]} <= {"", "-"}
        return header, header + 1 + (units or unitless)

    def _variety(self, i: int) -> int:
        return len({cell for cell in self.rows[i] if not cells.is_blank(cell)})


def _names(row: list[Any], body: list[list[Any]], row_names: bool) -> list[str]:
    names, width = [cells.as_text(cell) for cell in row], usual_width(body or [row])
    if names[0] == "#" and len(names) == width + 1:  # as numpy.savetxt writes it
        return names[1:]
    names[0] = names[0].removeprefix("# ")
    if len(names) == width - 1 and row_names and all(_filled(line[-1:]) for line in body):
        return ["", *names]  # R leaves its row names without a heading
    return names


def find_layout(head: Piece, hints: Hints, row_names: bool = False) -> Layout:
    """Judge from the first rows that are not blank."""
    if not len(head):
        raise ValueError(f"{head.source} is empty.")
    rows, numbers, notes = head.cells(), head.numbers.tolist(), []
    if hints.header_row is None:
        header, first = _Head(rows[: max(20, 4000 // usual_width(rows))]).split(numbers)
        skipped = [str(numbers[i]) for i in range(first) if i != header]
        if skipped:
            which = f"rows {', '.join(skipped)}" if len(skipped) > 1 else f"row {skipped[0]}"
            notes.append(f"Skipped {which} above the data; --header-row overrides this.")
    elif hints.header_row == 0:
        header, first = None, 0
    elif hints.header_row in numbers:
        header = numbers.index(hints.header_row)
        first = header + 1
    else:
        raise ValueError(f"--header-row: row {hints.header_row} of {head.source} holds no names.")
    body = rows[first:]
    if not body:
        raise ValueError(f"{head.source} has no rows of data.")
    names = None if header is None else _names(rows[header], body, row_names)
    texts = (cell for row in body[:100] for cell in row[:200] if isinstance(cell, str))
    decimal = hints.decimal or cells.decimal_mark(cells.amount(cells.tidy(t)) for t in texts)
    return Layout(names, len(names) if names else usual_width(body), numbers[first], decimal, notes)


def _footer_length(rows: Piece, table: Table) -> int:
    """How many of the last rows are totals, or remarks and stray cells set apart from the data."""
    tail, length = rows.cells(slice(-_FOOTER_ROWS, None)), 0
    numbers = rows.numbers[-_FOOTER_ROWS - 1 :].tolist()
    gaps = [1, *(b - a for a, b in pairwise(numbers))][-len(tail) :]
    edge = max({*range(table.width)} - table.unnamed, default=table.width) + 1
    described = False  # `SD` above `Mean` is a statistic, but above `Total` it may be a state
    for back, row in enumerate(reversed(tail), 1):
        words = [cells.tidy(str(cell)) for cell in row if cells.kind(cell) == "text"]
        label = words[0].rstrip(":. ") if len(words) == 1 else ""
        total, statistic = TOTAL.fullmatch(label), STATISTIC.fullmatch(label)
        alone = _filled(row) == 1 and table.width > 1
        if (total or statistic) and not any(
            words[0] in above for above in rows.cells(slice(-200, -back))
        ):
            described = described or bool(MEAN.fullmatch(label))
            length = back if total or described else length
        elif alone and (gaps[-back] > FAR or _filled(row[edge:])):
            length = back
        elif not (alone and words):
            break
        elif gaps[-back] > 1 or re.match(r"```|#|\*|(source|notes?)\b", words[0], re.IGNORECASE):
            length = back
    return length


def without_footer(pieces: Iterator[Piece], table: Table, hints: Hints) -> Iterator[Piece]:
    """The pieces, less the totals and remarks at the end of the last."""
    last = None
    for piece in filter(len, pieces):
        if last is not None and len(piece) > max(_FOOTER_ROWS, hints.skip_footer or 0):
            yield last
        elif last is not None:
            numbers = np.concatenate([last.numbers, piece.numbers])
            piece = Cells(piece.source, numbers, last.cells() + piece.cells())
        last = piece
    if last is None:
        return
    length = _footer_length(last, table) if hints.skip_footer is None else hints.skip_footer
    if length:
        last, start = last.part(slice(-length)), last.where(-min(length, len(last)))
        table.note(f"Skipped totals or remarks from {start} on; --skip-footer overrides this.")
    if len(last):
        yield last
