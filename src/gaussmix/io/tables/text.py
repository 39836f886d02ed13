"""Text tables. Blocks of regular lines go to pandas' parser, and others to the csv module."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.io.tables import dialects
from gaussmix.io.tables.layout import HEAD_ROWS, find_table
from gaussmix.io.tables.table import Cells, Dialect, FileHints, Piece, TableFile
from gaussmix.limits import TABLE_LINE_CHARACTERS

BLOCK_CHARACTERS = 4_000_000
_COMMON_GAPS = ["", "NA", "NaN", "nan", "N/A", "NULL", "null"]
_NOT_LETTERS = bytes(c for c in range(128) if not chr(c).isalpha())
_AS_SPACES = bytes.maketrans(_NOT_LETTERS, b" " * len(_NOT_LETTERS))


@dataclass
class Lines(Piece):
    """Rows of one line each, all of the right width, which can be copied out as they are."""

    text: str
    dialect: Dialect

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        return list(dialects.reader(self.lines[part], self.dialect, strict=False))

    def take(self, places: Array) -> Piece:
        text = "\n".join([*(self.lines[i] for i in places), ""])
        return Lines(self.source, self.numbers[places], text, self.dialect)

    def words(self) -> set[str]:
        letters = self.text.encode().translate(_AS_SPACES, b"0123456789")
        return {word.decode() for word in set(letters.split())}

    def _read(self, positions: Sequence[int], **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(self.text.encode()),
            sep=self.dialect.delimiter,
            skipinitialspace=self.dialect.spaced,
            header=None,
            usecols=positions,
            keep_default_na=False,
            low_memory=False,
            **options,
        )

    def frame(self, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
        """A few rows show which columns may be plain numbers. 007 and 1,234 are not."""
        first = dialects.reader(self.text.split("\n", 100)[:-1], self.dialect, strict=False)
        some = list(zip(*islice(first, max(20_000 // (len(positions) + 1), 10)), strict=True))
        plain = re.compile(rf" *(?!-?0\d)[-+\d{decimal}eE]* *|{'|'.join(_COMMON_GAPS)}").fullmatch
        usable = decimal not in (None, self.dialect.delimiter)
        likely = [j for j in positions if usable and all(map(plain, some[j]))]
        frame = self._read(likely, decimal=decimal, na_values=_COMMON_GAPS) if likely else {}
        found = {j: own.to_numpy() for j, own in frame.items() if own.dtype.kind in "fiu"}
        # With no number beside it, NA may be a word.
        found = {j: own for j, own in found.items() if own[0] == own[0] or not np.isnan(own).all()}
        if rest := [j for j in positions if j not in found]:
            found |= dict(self._read(rest, dtype=object, na_filter=False).items())
        return pd.DataFrame({j: found[j] for j in positions}, range(len(self)), copy=False)


@contextmanager
def _opened(path: Path, source: str, encoding: str) -> Iterator[TextIO]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if packed else open)(path, "rt", encoding=encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise ValueError(_wrong_encoding(source, encoding)) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ValueError(f"{source} is a damaged gzip file, or is cut short.") from None


def _wrong_encoding(source: str, encoding: str) -> str:
    return (
        f"{source} is not {encoding.removesuffix('-sig').upper()} text; name its encoding with "
        "--encoding, such as cp1252 (Western Windows), gb18030 (Chinese) or utf-16. "
        "If it is not text at all, save it as CSV or xlsx."
    )


def _lines(file: TextIO, source: str) -> Iterator[str]:
    while line := file.readline(TABLE_LINE_CHARACTERS):
        if len(line) == TABLE_LINE_CHARACTERS:
            raise ValueError(f"{source} has a line of over {TABLE_LINE_CHARACTERS:,} characters.")
        yield line


def _records(
    lines: Iterator[str], dialect: Dialect, source: str, start: int, stop: float
) -> tuple[Cells, dict[int, int], int]:
    """The rows that begin on lines `start` to `stop`, each blank one's number with its count of
    cells, and the number of the next line."""
    blank = {}
    reader, rows, numbers, at = dialects.reader(lines, dialect), [], [], start
    try:
        while at < stop and (row := next(reader, None)) is not None:
            if "".join(row).strip(" \t\xa0\x1a"):
                rows.append(row)
                numbers.append(at)
            else:
                blank[at] = max(len(row), 1)
            at = start + reader.line_num
    except csv.Error as error:
        cause = "a quote is not closed" + " or a cell is too long" * ("limit" in str(error))
        raise ValueError(f"{source}, row {at}: {cause}; a quote in a cell is doubled.") from None
    return Cells(source, np.array(numbers, int), rows), blank, at


def _quotes_whole_cells(block: str, dialect: Dialect) -> bool:
    """Quotes inside cells, as in `5",6"`, do not hide the delimiter between them."""
    edge = re.escape(dialect.delimiter) + r"\n"
    after = rf"|(?<=[{edge}] \")" * dialect.spaced
    cell = rf'"(?:(?<![^{edge}]"){after})[^"\n]*+(?:""[^"\n]*+)*+"(?=[{edge}])'
    return '"' not in re.sub(cell, "", block)


def _regular(block: str, dialect: Dialect, width: int) -> str | None:
    """The block with plain line ends, if each of its lines is one whole row."""
    if "\r" in block:
        block = block.replace("\r\n", "\n").replace("\r", "\n")
    block, mark = block if block.endswith("\n") else block + "\n", dialect.delimiter
    if mark == " ":
        block = "\n".join(map(dialects.single_spaced, block.split("\n")))
    # What is left of a regular block without its cells is the same on every line.
    bones = block.encode().translate(None, bytes({*range(256)} - {*f'{mark}"\n\0'.encode()}))
    if b'"' in bones.replace(b'""', b"") and not _quotes_whole_cells(block, dialect):
        return None
    if b'"' in bones:
        bones = re.sub(rb'"[^"\n]*"', b"", bones)
    line = (mark * (width - 1) + "\n").encode()
    blank = rf'[ \t\xa0\x1a"{re.escape(mark)}]*+\n'
    if bones != line * (len(bones) // len(line)) or re.match(blank, block):
        return None
    return None if re.search("\n" + blank, block) else block


def _squared(piece: Cells, table: TableFile) -> Cells:
    """Rows of the table's width. Missing cells at the end are blank; comment lines go."""
    width, kept = table.width, []
    for i, row in enumerate(piece.rows):
        if len(row) != width:
            if row[0].startswith(("#", "```")):
                table.skip("comments", piece.source, [piece.numbers[i]])
                continue
            vague = table.dialect.delimiter == " " and i < len(piece) - 1
            if "".join(row[width:]).strip() or vague:
                raise ValueError(
                    f"{piece.where(i)} has {len(row)} cells, but the table has {width} columns; "
                    "mend it, or check --delimiter and --header-row."
                )
            if len(row) < width and not any("fewer cells" in note for note in table.notes):
                table.note(f"{piece.where(i)} has fewer cells than the header; the last are blank.")
            row[:] = (row + [""] * width)[:width]
        kept.append(i)
    return Cells(piece.source, piece.numbers[kept], [piece.rows[i] for i in kept])


def _blank_rows(blank: dict[int, int], table: TableFile) -> Iterator[int]:
    """A blank row has its delimiters. An empty line is one only where there is one column."""
    return (number for number, width in blank.items() if width >= table.width)


def _pieces(path: Path, table: TableFile, at: int) -> Iterator[Piece]:
    source, dialect = table.source, table.dialect
    with _opened(path, source, dialect.encoding) as file:
        lines = _lines(file, source)
        for _ in islice(lines, at - 1):
            pass
        while block := file.read(BLOCK_CHARACTERS):
            block += next(lines, "")
            if (text := _regular(block, dialect, table.width)) is not None:
                numbers = np.arange(at, at := at + text.count("\n"))
                yield Lines(source, numbers, text, dialect)
            else:  # a quoted cell may run on past the block
                own = io.StringIO(block, newline="").readlines()
                piece, blank, at = _records(chain(own, lines), dialect, source, at, at + len(own))
                table.skip("blank", source, _blank_rows(blank, table))
                yield _squared(piece, table)


def _encoding(path: Path, source: str, given: str | None) -> str:
    """The codec for reading and for writing: with a byte-order mark only if the file has one."""
    try:
        "".encode(given or "utf-8")
        name = codecs.lookup(given or "utf-8").name
    except LookupError:
        raise ValueError(f"--encoding: {given!r:.40} is not a known text encoding.") from None
    with _opened(path, source, name) as file:
        return "utf-8-sig" if name == "utf-8" and file.read(1) == "\ufeff" else name


def open_text(path: Path, source: str, hints: FileHints) -> TableFile:
    csv.field_size_limit(TABLE_LINE_CHARACTERS)
    encoding = _encoding(path, source, hints.encoding)
    with _opened(path, source, encoding) as file:
        rest, first, size = _lines(file, source), [], 0
        for line in islice(rest, HEAD_ROWS + max(hints.header_row or 0, 0)):
            first.append(line)
            if (size := size + len(line)) > BLOCK_CHARACTERS and len(first) > 5:
                break
        if not first:
            raise ValueError(f"{source} is empty.")
        if 4 * "".join(first).count("\0") > size:
            raise ValueError(_wrong_encoding(source, encoding))
        dialect = dialects.find_dialect(first, hints.delimiter, encoding)
        head, blank, _ = _records(chain(first, rest), dialect, source, 1, len(first) + 1)
    quoted = dialect.delimiter in " \t" or first[0].startswith('"')
    table, top = find_table(head, "text", hints, partial(_pieces, path), row_names=quoted)
    table.dialect = dialect
    table.skip("blank", source, (i for i in _blank_rows(blank, table) if i > top))
    return table
