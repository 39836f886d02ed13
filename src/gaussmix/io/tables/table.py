"""What every reader gives: a table's names, and its rows in pieces."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.writing import Filling
from gaussmix.limits import TABLE_COLUMNS

PIECE_CELLS = 500_000
SKIPPED = {
    "above the data": "above the data, {}; --header-row overrides this",
    "totals": "of totals, {}; --skip-footer 0 keeps them",
    "below the data": "below the data, {}; --skip-footer overrides this",
    "comments": "of comments, {}",
    "blank": "with no cell filled, {}",
}


@dataclass(frozen=True)
class FileHints:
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
        return self.take(np.arange(len(self))[part])

    def take(self, places: Array) -> "Piece":
        """The rows at these places, which rise."""
        rows = self.cells()
        return Cells(self.source, self.numbers[places], [rows[i] for i in places])

    def words(self) -> set[str]:
        """The text in the cells, without repeats. It may be split into its words."""
        return {cell for row in self.cells() for cell in row if isinstance(cell, str)}

    def frame(self, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
        """Each column is numeric if that takes no judgement, and otherwise has the cells as they
        are. `decimal` is the mark of plain numbers in text, unless that is in doubt."""
        rows, found = self.cells(), {}
        for j in positions:
            column = [None if (cell := row[j]) == "" else cell for row in rows]
            typed = {*map(type, column)} <= {float, int, type(None)}
            found[j] = np.array(column, float) if typed else pd.Series(column, dtype=object)
        return pd.DataFrame(found, range(len(rows)), copy=False)

    def filled(self, fillings: Mapping[int, Filling]) -> "Piece":
        """The rows with their gaps filled, and each other cell as it was."""
        if not any(filling.cells for filling in fillings.values()):
            return self
        rows = [row.copy() for row in self.cells()]
        for j, (gaps, cells) in fillings.items():
            for i, cell in zip(np.flatnonzero(gaps), cells, strict=True):
                rows[i][j] = float(f"{cell:.12g}") if isinstance(cell, float) else cell
        return Cells(self.source, self.numbers, rows)


@dataclass
class Cells(Piece):
    rows: list[list[Any]]

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        return self.rows[part]


def _as_typed(values: Any) -> Any:
    """Through text, so that the float32 nearest to 0.1 is not written as 0.10000000149."""
    return values.astype(str).astype(float) if values.dtype == "float32" else values


@dataclass
class Matrix(Piece):
    values: Array

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        return _as_typed(self.values[part]).tolist()

    def take(self, places: Array) -> Piece:
        return Matrix(self.source, self.numbers[places], self.values[places])

    def frame(self, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
        whole = [*positions] == [*range(self.values.shape[1])]
        own = self.values if whole else self.values[:, positions]
        return pd.DataFrame(np.asarray(own, own.dtype.newbyteorder("=")), copy=False)


@dataclass
class Frame(Piece):
    values: pd.DataFrame

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        own = self.values.iloc[part].apply(_as_typed)
        return own.astype(object).where(own.notna(), None).to_numpy().tolist()

    def take(self, places: Array) -> Piece:
        return Frame(self.source, self.numbers[places], self.values.iloc[places])

    def frame(self, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
        return self.values.iloc[:, positions]


def spans(n: int, width: int) -> Iterator[tuple[slice, Array]]:
    """The pieces of a table that is held whole, each with its rows' numbers."""
    step = max(PIECE_CELLS // max(width, 1), 1)
    for start in range(0, n, step):
        yield slice(start, start + step), np.arange(start, min(start + step, n)) + 1


@dataclass
class TableFile:
    """`pieces` reads the rows afresh each time that it is called."""

    source: str
    kind: str  # "text", "workbook", "parquet", "statistics" or "array"
    header: list[str] | None  # as the file has it
    width: int
    pieces: Callable[[], Iterator[Piece]]
    dialect: Dialect = field(default_factory=Dialect)
    decimal: str | None = None  # None: nothing so far says which mark it is
    notes: list[str] = field(default_factory=list)
    matrix: Array | None = None  # the whole table, if it is one array
    row_index: Sequence[int] = ()  # the columns that the file itself says are its index
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # its own, by column
    blanks: frozenset[str] = frozenset()  # the words that it plainly uses for a missing cell
    # For each of `SKIPPED` and each file, the numbers of such rows, as far as they have been read.
    skipped: dict[str, dict[str, set[int]]] = field(default_factory=lambda: defaultdict(dict))

    def __post_init__(self) -> None:
        if self.width > TABLE_COLUMNS:
            raise ValueError(f"{self.source} has more than {TABLE_COLUMNS:,} columns.")
        given = [" ".join(name.split()) for name in self.header or [""] * self.width]
        tidy = [unicodedata.normalize("NFC", name) or f"x{j + 1}" for j, name in enumerate(given)]
        self.names = distinct(tidy)
        self.places = {name: j for j, name in enumerate(self.names)}
        self.unnamed = {j for j, name in enumerate(given) if not name}

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def skip(self, why: str, source: str, numbers: Iterable[int]) -> None:
        if own := {*map(int, numbers)}:
            self.skipped[why].setdefault(source, set()).update(own)

    def skipped_counts(self) -> dict[str, int]:
        return {why: sum(map(len, own.values())) for why, own in self.skipped.items() if own}

    def all_notes(self) -> list[str]:
        """With one for each sort of row that was skipped."""
        found = []
        for why, count in self.skipped_counts().items():
            source, numbers = next(iter(self.skipped[why].items()))
            where = f"{'from' if count > 1 else 'at'} {source}, row {min(numbers)}"
            found.append(f"Skipped {count:,} row{'s' * (count > 1)} {SKIPPED[why].format(where)}.")
        return found + self.notes

    def find(self, names: Sequence[str]) -> list[int | None]:
        """Each name's position. Case, spacing and punctuation count only to tell names apart."""
        exact, loose = self.places, dict[str, int | None]()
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
