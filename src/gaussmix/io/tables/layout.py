"""Where the table lies among a sheet's or a text file's rows: its header, and its last row."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np

from gaussmix.columns import cells
from gaussmix.columns.vocabulary import IMPORT_ID, exported
from gaussmix.io.tables.table import Cells, FileHints, Piece, TableFile

HEAD_ROWS = 300  # the layout is judged from these
_FOOTER_ROWS = 8
FAR = 100  # a few cells that lie more rows or columns than this from the rest are strays

Body = Callable[[TableFile, int], Iterator[Piece]]  # reads the rows from the one with this number


def usual_width(rows: list[list[Any]]) -> int:
    return Counter(map(len, reversed(rows[len(rows) // 4 :]))).most_common(1)[0][0]


def _filled(row: list[Any]) -> int:
    return sum(not cells.is_blank(cell) for cell in row)


class _Head:
    """The first rows, judged by what they hold in the columns that go on to hold numbers."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self.rows, self.width = rows, usual_width(rows)
        self.forms = [[cells.form(cell) for cell in row[:200]] for row in rows]
        body = self.forms[len(rows) // 2 :]
        tally = Counter((j, form) for row in body for j, form in enumerate(row))
        self.numeric = {
            j for j, _ in tally if tally[j, "number"] > tally[j, "text"] + tally[j, "date"]
        }
        self.full = sorted(map(_filled, rows[len(rows) // 2 :]))[len(body) // 2]

    def count(self, i: int, *forms: str) -> int:
        return sum(form in forms and j in self.numeric for j, form in enumerate(self.forms[i]))

    def has_answers(self, i: int, columns: Iterable[int]) -> bool:
        """Whether a word of the row comes again in its column, as an answer does and no name."""
        row, later = self.rows[i], [row for row in self.rows[i + 1 :] if row != self.rows[i]]
        words = [j for j in columns if j < len(self.forms[i]) and self.forms[i][j] == "text"]
        return any(sum(other[j : j + 1] == [row[j]] for other in later) > 1 for j in words)

    def is_data(self, i: int) -> bool:
        if self.count(i, "number") <= self.count(i, "text", "date"):
            return self.has_answers(i, self.numeric)
        remark = "text" in self.forms[i] and _filled(self.rows[i]) <= min(2, self.full - 1)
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
        rising = (all(a < b for a, b in pairwise(self._values(row))) for row in self.rows[i + 1 :])
        return (len(this) > 7 and 10 * sum(rising) < len(self.rows)) or self.is_apart(i)

    def is_apart(self, i: int) -> bool:
        """Whether each of the row's numbers, and it has several, is far from all those below."""
        this, *rows = ([*self._values(row)] for row in self.rows[i:])
        below = np.array([row for row in rows if len(row) == len(this)])
        if len(this) < 2 or len(below) < 10:
            return False
        return bool((np.abs(this - np.median(below, axis=0)) > 4 * np.ptp(below, axis=0)).all())

    def export(self) -> tuple[int, int] | None:
        """Under a survey tool's own header, the first row that has a date is the first of data."""
        if any(str(cell).startswith(IMPORT_ID) for row in self.rows[2:3] for cell in row):
            return 0, 3
        added = exported(names := [*map(cells.as_text, self.rows[0])])
        dated = [name in added and "date" in name.lower() for name in names]
        firsts = ({*compress(forms, dated)} for forms in self.forms[:4])
        each = (i for i, forms in enumerate(firsts) if forms & {"date", "number"})
        return (0, first) if (first := next(each, None)) else None

    def _values(self, row: list[Any]) -> Iterator[float]:
        for cell in row[:200]:
            if (number := cells.number(cell)) and number.point is not None:
                yield number.point

    def split(self, numbers: list[int]) -> tuple[int | None, int]:
        """The header's place, if there is one, and that of the first row of data."""
        n = len(self.rows)
        first = next((i for i in range(n) if self.is_data(i)), None)
        if first is None:  # words alone, under any title
            wide = [2 * _filled(row) > self.full for row in self.rows]
            header = next(i for i in range(n) if wide[i] or self._heads_an_index(i))
            return header, header + 1
        names = [i for i in range(first) if self.is_names(i)]
        if not names:
            if first + 1 < n and self.is_scale(first):
                return first, first + 1
            # Names such as "2nd dose" and "NO" can look like anything but text.
            above = first - 1
            if above >= 0 and len(self.rows[above]) == self.width == _filled(self.rows[above]):
                return (above, first) if "text" in self.forms[above] else (None, above)
            return None, first
        # Group names above the header, and units below it, repeat themselves or leave gaps.
        close = [i for i in names[-3:] if numbers[names[-1]] - numbers[i] == names[-1] - i]
        header = max(close, key=lambda i: (self._variety(i), -i if self.width > 1 else i))
        units = header + 1 in names and not self.count(header + 1, "number")
        units = units and not self.has_answers(header + 1, range(self.width))
        if units and self.count(header + 1, "text") == 1:
            units = any(cells.as_text(cell)[:1] in ("(", "[") for cell in self.rows[header + 1])
        unitless = header + 1 < first and {*self.rows[header + 1]} <= {"", "-"}
        unitless = unitless and not any("-" in row for row in self.rows[header + 2 :])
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


def _numbers(column: Sequence[Any]) -> list[cells.Amount | None]:
    """Those that are written as text, unless they may be lists of options, such as 1,2."""
    texts = [cell for cell in column if isinstance(cell, str)]
    parts = [text.split(",") for text in texts if "," in text]
    short = all(re.fullmatch(r"\d\d?", part) for own in parts for part in own)
    lists = parts and short and all(len(own) > 2 or int(own[0]) < int(own[1]) for own in parts)
    return [] if lists else [*map(cache(cells.number), texts)]


def find_table(
    head: Piece, kind: str, hints: FileHints, read: Body, row_names: bool = False
) -> tuple[TableFile, int]:
    """Judge from the first rows that are not blank.

    With the table comes the number of the last row above its data, or 0 if there is none.
    """
    if not len(head):
        raise ValueError(f"{head.source} is empty.")
    rows, numbers = head.cells(), head.numbers.tolist()
    if hints.header_row is None:
        top = _Head(rows[: max(20, 4000 // usual_width(rows))])
        header, first = top.export() or top.split(numbers)
        if header is None and top.is_apart(first):
            raise ValueError(
                f"{head.where(first)} is unlike the rows below it; give --header-row "
                f"{numbers[first]} if it names the columns, or --header-row 0 if it is data."
            )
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
    width = len(names) if names else usual_width(body)
    some = [*zip(*(row[:200] for row in body if len(row) >= width), strict=False)]
    amounts = chain.from_iterable(_numbers(column[:100]) for column in some)

    def pieces() -> Iterator[Piece]:
        return _without_footer(read(table, numbers[first]), table, hints)

    table = TableFile(head.source, kind, names, width, pieces, blanks=cells.usual_blanks(some))
    table.decimal = hints.decimal or cells.decimal_mark(amounts)
    table.skip("above the data", head.source, (numbers[i] for i in range(first) if i != header))
    return table, max(numbers[:first], default=0)


def _footer_length(rows: Piece, table: TableFile) -> int:
    """How many of the last rows are remarks or stray cells, set apart from the data."""
    tail, length = rows.cells(slice(-_FOOTER_ROWS, None)), 0
    numbers = rows.numbers[-_FOOTER_ROWS - 1 :].tolist()
    gaps = [1, *(b - a for a, b in pairwise(numbers))][-len(tail) :]
    edge = max({*range(table.width)} - table.unnamed, default=table.width) + 1
    for back, row in enumerate(reversed(tail), 1):
        words = [cells.tidy(str(cell)) for cell in row if cells.form(cell) == "text"]
        alone = _filled(row) == 1 and table.width > 1
        if alone and (gaps[-back] > FAR or _filled(row[edge:])):
            length = back
        elif not (alone and words):
            break
        elif gaps[-back] > 1 or re.match(r"```|#|\*|(source|notes?)\b", words[0], re.IGNORECASE):
            length = back
    return length


def _without_footer(pieces: Iterator[Piece], table: TableFile, hints: FileHints) -> Iterator[Piece]:
    """The pieces, less the remarks at the end of the last."""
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
        table.skip("below the data", last.source, last.numbers[-length:])
        last = last.part(slice(-length))
    if len(last):
        yield last
