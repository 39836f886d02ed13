"""What every reader gives: a table's names, and its rows in pieces."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gaussmix.data.cells import as_text
from gaussmix.kernels.compile import Array
from gaussmix.limits import TABLE_COLUMNS

PIECE_CELLS = 500_000


@dataclass(frozen=True)
class Hints:
    """What the user says of a file. Each field is the command's option of the same name."""

    sheet: str | None = None
    variable: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class Dialect:
    """How a text table is written. A space as the delimiter stands for any run of blanks."""

    delimiter: str = ","
    spaced: bool = False  # a space follows each delimiter
    newline: str = "\n"
    encoding: str = "utf-8"


class Filling(NamedTuple):
    """A column's values, which of them are new, and how the column writes one."""

    position: int
    values: Array
    gaps: Array
    written: Callable[[Any], Any]


@dataclass
class Piece:
    """Consecutive rows of one file, with the numbers by which its user knows them."""

    source: str
    numbers: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, i: int) -> str:
        return f"{self.source}, row {self.numbers[i]}"

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        """The rows' cells as the file has them: text, or a workbook's typed values."""
        raise NotImplementedError

    def part(self, part: slice) -> "Piece":
        return Cells(self.source, self.numbers[part], self.cells(part))

    def without(self, places: Sequence[int]) -> "Piece":
        rows, kept = self.cells(), np.delete(np.arange(len(self)), places)
        return Cells(self.source, self.numbers[kept], [rows[i] for i in kept])

    def words(self) -> set[str]:
        """The text in the cells, without repeats. It may be split into its words."""
        return {cell for row in self.cells() for cell in row if isinstance(cell, str)}

    def columns(self, positions: Sequence[int], decimal: str) -> list[Array]:
        """Each column as an array: numeric if that takes no judgement, and otherwise of cells."""
        rows = self.cells()
        return [np.fromiter((row[j] for row in rows), object, len(rows)) for j in positions]

    def spellings(self, positions: Sequence[int]) -> list[tuple[Array, list[Any]]]:
        """For each column, each row's place among its distinct cells, and those cells."""
        found = []
        for column in Piece.columns(self, positions, ".") if positions else []:
            places: dict[Any, int] = {}
            typed = (cell if isinstance(cell, bool) else as_text(cell) for cell in column)
            found.append((np.array([places.setdefault(c, len(places)) for c in typed]), [*places]))
        return found

    def filled(self, fillings: Sequence[Filling]) -> "Piece":
        """The rows with their gaps filled, and each other cell as it was."""
        if not any(filling.gaps.any() for filling in fillings):
            return self
        rows = [row.copy() for row in self.cells()]
        for j, values, gaps, written in fillings:
            for i in np.flatnonzero(gaps):
                rows[i][j] = written(values[i])
        return Cells(self.source, self.numbers, rows)


@dataclass
class Cells(Piece):
    rows: list[list[Any]]

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        return self.rows[part]


@dataclass
class Matrix(Piece):
    values: Array

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        values = self.values[part]
        # Through text, so that the float32 nearest to 0.1 is not written as 0.10000000149.
        return (values.astype(str).astype(float) if values.dtype == "f4" else values).tolist()

    def columns(self, positions: Sequence[int], decimal: str) -> list[Array]:
        return [self.values[:, j] for j in positions]


@dataclass
class Table:
    """`pieces` reads the rows afresh each time that it is called."""

    source: str
    kind: str  # "text", "workbook", "parquet" or "array"
    header: list[str] | None  # as the file has it
    width: int
    pieces: Callable[[], Iterator[Piece]]
    dialect: Dialect = field(default_factory=Dialect)
    decimal: str | None = None  # None: nothing so far says which mark it is
    notes: list[str] = field(default_factory=list)
    matrix: Array | None = None  # the whole table, if it is one array
    row_index: Sequence[int] = ()  # the columns that the file itself says are its index
    # The numbers of each file's blank rows below the header, as far as `pieces` has read.
    blank_rows: dict[str, set[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.width > TABLE_COLUMNS:
            raise ValueError(f"{self.source} has more than {TABLE_COLUMNS:,} columns.")
        given = [" ".join(name.split()) for name in self.header or [""] * self.width]
        tidy = [unicodedata.normalize("NFC", name) or f"x{j + 1}" for j, name in enumerate(given)]
        self.names = distinct(tidy)
        self.unnamed = {j for j, name in enumerate(given) if not name}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def find(self, names: Sequence[str]) -> list[int | None]:
        """Each name's position. Case, spacing and punctuation count only to tell names apart."""
        exact = {name: j for j, name in enumerate(self.names)}
        loose: dict[str, int | None] = {}
        for j, key in enumerate(map(_loose, self.names)):
            loose[key] = None if key in loose or not key else j
        asked = {exact[name] for name in names if name in exact}
        spare = {key: j for key, j in loose.items() if j not in asked}
        return [exact[name] if name in exact else spare.pop(_loose(name), None) for name in names]

    def positions(self, words: Sequence[str], option: str) -> list[int]:
        """The columns that an option names: by name, as `a,b`, or by number from 1, as `2-5`."""
        found: list[int] = []
        for word in words:
            parts = [word] if self.find([word]) != [None] else word.split(",")
            for part, j in zip(parts, self.find(parts), strict=True):
                found += self._numbered(part.strip(), option) if j is None else [j]
        return list(dict.fromkeys(found))

    def position(self, word: str, option: str) -> int:
        found = self.positions([word], option)
        if len(found) != 1:
            raise ValueError(f"{option} takes one column.")
        return found[0]

    def _numbered(self, word: str, option: str) -> list[int]:
        ends = word.split("-")
        numeric = len(ends) <= 2 and all(end.isdecimal() for end in ends)
        if numeric and 1 <= int(ends[0]) <= int(ends[-1]) <= self.width:
            return list(range(int(ends[0]) - 1, int(ends[-1])))
        raise ValueError(
            f"{option}: {self.source} has no column {word!r:.60}; it has {listed(self.names)}."
        )


def _loose(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKC", name).casefold() if c.isalnum())


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on after repeats."""
    taken, result = set(names), []
    repeats: dict[str, int] = {}
    for name in names:
        new = name
        while name in repeats and new in taken:
            repeats[name] += 1
            new = f"{name}_{repeats[name]}"
        repeats.setdefault(name, 1)
        taken.add(new)
        result.append(new)
    return result


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name:.60}" for name in names[:most]) + more
