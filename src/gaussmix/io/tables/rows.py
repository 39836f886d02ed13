"""A file's rows of data, as the chunks that `columns` reads. Its text is parsed once."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import islice
from operator import add
from pathlib import Path
from typing import IO, Any

import numpy as np

from gaussmix import progress
from gaussmix.columns.chunks import Chunk
from gaussmix.io.tables import spool
from gaussmix.io.tables.table import FileHints, Piece, TableFile
from gaussmix.io.tables.totals import Totals
from gaussmix.kernels import threads


def chunk_of(table: TableFile, names: Sequence[str], rows: Piece) -> Chunk:
    # Where semicolons part the cells, 1.234 is as likely to be a thousand as a fraction.
    wary = table.dialect.delimiter == ";" and table.decimal is None
    frame = rows.frame(
        [table.places[name] for name in names], None if wary else table.decimal or "."
    )
    frame.columns, frame.index = list(names), rows.numbers
    return Chunk(frame, None, rows.source, table.decimal, wary)


@dataclass
class Rows:
    """Those of a table, without its totals."""

    table: TableFile
    hints: FileHints
    scratch: Path
    names: list[str]  # of the columns to read
    _held: list[Chunk | int] = field(default_factory=list)  # in memory, or at a place in `_file`
    _file: IO[bytes] | None = None
    _bytes: int = 0

    @cached_property
    def totals(self) -> Totals | None:
        seeking = self.table.kind in ("text", "workbook") and self.hints.skip_footer != 0
        return Totals() if seeking else None

    def parsed(self) -> Iterator[tuple[Piece, Chunk]]:
        """One pass, in constant memory. A few pieces are parsed at a time, one on each thread."""
        pieces, count, found = self.table.pieces(), 1, False
        while group := list(islice(pieces, count)):
            work = partial(chunk_of, self.table, self.names)
            for rows, chunk in zip(group, threads.run(work, group, count), strict=True):
                if self.totals and (places := self.totals.find(rows, chunk)):
                    self.table.skip("totals", rows.source, rows.numbers[places])
                    if not len(rows := rows.take(np.delete(np.arange(len(rows)), places))):
                        continue
                    chunk = work(rows)
                found = True
                yield rows, chunk
            count = min(threads.thread_count(None), 8)
        if not found:
            raise ValueError(f"{self.table.source} has no rows of data.")

    @cached_property
    def _first_pass(self) -> Iterator[tuple[Piece, Chunk]]:
        return self.parsed()

    @cached_property
    def head(self) -> Chunk:
        self._held.append(chunk := next(self._first_pass)[1])
        return chunk

    @property
    def named(self) -> bool:
        return self.table.kind != "array" or self.table.header is not None

    def _hold(self, chunk: Chunk) -> None:
        self._bytes += 8 * chunk.frame.size
        if self._bytes <= spool.MEMORY_BYTES:
            self._held.append(chunk)
            return
        self._file = self._file or tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
        self._held.append(self._file.seek(0, 2))
        pickle.dump(chunk, self._file, pickle.HIGHEST_PROTOCOL)

    def chunks(self) -> Iterator[Chunk]:
        """Any number of passes. Only a matrix, which needs no parsing, is read anew."""
        if self.table.matrix is not None:
            yield from (chunk for _, chunk in self.parsed())
            return
        yield self.head
        for held in self._held[1:]:
            if isinstance(held, int) and self._file:
                self._file.seek(held)
                held = pickle.load(self._file)  # our own, in a file that has no name
            assert isinstance(held, Chunk)
            yield held
        with progress.track("Reading rows") as advance:
            for _, chunk in self._first_pass:
                yield chunk
                self._hold(chunk)  # with what its reader has parsed
                advance(len(chunk))

    def total(self, task: Callable[[Chunk], Any], names: Sequence[str]) -> Any:
        _ = self.head  # it is read with all the columns, and later chunks with only these
        self.names = list(names)
        return reduce(add, map(task, self.chunks()))

    def release(self) -> None:
        """Free the chunks. Only `pieces` can be called after this."""
        self._held.clear()
        vars(self).pop("head", None)
        if self._file:
            self._file.close()

    def pieces(self, n: int) -> Iterator[tuple[Piece, slice]]:
        """The n rows again, unparsed, each piece with its span among them."""
        done, skipped = 0, self.table.skipped["totals"]
        for rows in self.table.pieces():
            if (totals := np.isin(rows.numbers, [*skipped.get(rows.source, ())])).any():
                rows = rows.take(np.flatnonzero(~totals))
            if (done := done + len(rows)) > n:
                break
            if len(rows):
                yield rows, slice(done - len(rows), done)
        if done != n:
            raise ValueError(f"{self.table.source} changed while it was being read.")
