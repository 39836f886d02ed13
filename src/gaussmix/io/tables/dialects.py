"""Which character parts the cells of a text table, and how its lines split into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gaussmix.columns import cells
from gaussmix.io.tables.layout import usual_width
from gaussmix.io.tables.table import Dialect

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_WORD = re.compile(r'(?:"[^"]*"|[^ \t\r\n])+')


def single_spaced(line: str) -> str:
    return " ".join(_WORD.findall(line) if '"' in line or not line.isascii() else line.split())


def reader(lines: Iterable[str], dialect: Dialect, strict: bool = True) -> Any:
    if dialect.delimiter == " ":
        lines = map(single_spaced, lines)
    return csv.reader(
        lines, delimiter=dialect.delimiter, skipinitialspace=dialect.spaced, strict=strict
    )


def _split(lines: list[str], dialect: Dialect) -> Iterator[list[str]]:
    with suppress(csv.Error):  # a wrong guess can leave a quote open, or make one huge cell
        yield from (row for row in reader(lines, dialect, strict=False) if "".join(row).strip())


def _spaced(lines: list[str], delimiter: str) -> bool:
    bare = re.sub(r'"[^"]*"', '""', "".join(lines[-20:]))
    return delimiter not in " \t" and 2 * bare.count(delimiter + " ") > bare.count(delimiter)


def _merit(rows: list[list[str]], delimiter: str) -> float:
    """How well a delimiter gives rows of one width whose cells are numbers; 0 if it does not."""
    if not rows or (width := usual_width(rows)) == 1:
        return 0.0
    even = [row for row in rows if len(row) == width]
    kinds = [cells.form(cell) for row in even[-30:] for cell in row[:100]]
    # Under a heading of one cell, `1,5` and `1 234` are one number each.
    titled = len(rows[0]) == 1 and cells.form(rows[0][0]) == "text"
    if titled and delimiter in ", " and all(cells.number(delimiter.join(row)) for row in even):
        return 0.0
    return len(even) / len(rows) * (0.01 + 1 - kinds.count("text") / len(kinds))


def _settles(rows: list[list[str]], delimiter: str) -> bool:
    """Whether the blanks on these lines are only inside cells, as in `Plot 12 A,red,3.5`."""
    width = usual_width(rows)
    even = [row for row in rows if len(row) == width]
    fractions = delimiter == "," and len(re.findall(r"\d,\d", ",".join(even[0]))) == width - 1
    cuts_quotes = sum(cell.count('"') % 2 for row in even for cell in row) > len(even)
    return len(even) > 0.6 * len(rows) and not fractions and not cuts_quotes


def find_dialect(lines: list[str], given: str | None, encoding: str) -> Dialect:
    """Judge from the first lines, which keep their line ends."""
    newline = re.search(r"\r\n|\r|\n|$", lines[0])[0] or "\n"  # type: ignore[index]
    if given is None and re.fullmatch(r"sep=.", lines[0].rstrip("\r\n")):
        given = lines[0][4]

    def dialect(delimiter: str) -> Dialect:
        return Dialect(delimiter, _spaced(lines, delimiter), newline, encoding)

    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given.isalnum() or given in '"\r\n.-':
            raise ValueError("--delimiter takes one mark, such as ; or |, or tab or space.")
        return dialect(given)
    splits = {mark: [*_split(lines, dialect(mark))] for mark in "\t;,| "}
    merits = {mark: _merit(rows, mark) for mark, rows in splits.items()}
    # A mark that parts every line alike beats one that is only inside a column's cells.
    exact = [m for m in "\t;,|" if merits[m] and len({*map(len, splits[m][:-1])}) == 1]
    merits |= {mark: 0.0 for mark in "\t;,|" if exact and [*map(len, splits[mark][:1])] == [1]}
    if any(merits[mark] and _settles(splits[mark], mark) for mark in "\t;,|"):
        merits[" "] = 0.0
    best = max(merits, key=lambda mark: merits[mark])
    if merits[best]:
        return dialect(best)
    return dialect(";" if any("," in line for line in lines[-100:]) else ",")  # one column
