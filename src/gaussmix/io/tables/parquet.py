"""Parquet files, in and out. They need the `parquet` extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.io.tables.cells import as_text
from gaussmix.io.tables.table import PIECE_CELLS, Filling, Hints, Piece, Table
from gaussmix.kernels.compile import Array

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise ModuleNotFoundError('Parquet needs an extra: pip install "gaussmix[parquet]".') from None


@contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise ValueError(f"{source} cannot be read as Parquet: {error}") from None


@dataclass
class Batch(Piece):
    batch: Any

    def _list(self, column: Any) -> list[Any]:
        with _readable(self.source):
            return column.to_pylist()

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        columns = [self._list(column[part]) for column in self.batch.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def part(self, part: slice) -> Piece:
        return Batch(self.source, self.numbers[part], self.batch[part])

    def columns(self, positions: Sequence[int], decimal: str) -> list[Array]:
        return [
            column.to_numpy(zero_copy_only=False)
            if pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
            else np.fromiter(self._list(column), object, len(column))
            for column in map(self.batch.column, positions)
        ]

    def filled(self, fillings: Sequence[Filling]) -> Piece:
        # A column's type must be the same in every piece, so each of these holds floats.
        columns = self.batch.columns
        for j, values, _, _ in fillings:
            kind = columns[j].type if pa.types.is_floating(columns[j].type) else pa.float64()
            columns[j] = pa.array(values).cast(kind)
        return Batch(self.source, self.numbers, pa.record_batch(columns, self.batch.schema.names))


@contextmanager
def _opened(path: Path, source: str) -> Iterator[Any]:
    with _readable(source), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield file


def open_parquet(path: Path, source: str, hints: Hints) -> Table:
    with _opened(path, source) as file:
        schema = file.schema_arrow

    def pieces() -> Iterator[Piece]:
        done = 0
        with _opened(path, source) as file:
            for batch in file.iter_batches(max(PIECE_CELLS // max(len(schema), 1), 1)):
                if len(batch):
                    yield Batch(source, np.arange(done, done := done + len(batch)) + 1, batch)

    return Table(source, "parquet", schema.names, len(schema), pieces)


class ParquetWriter:
    """Parquet columns keep their types. From other tables, unfitted columns are text."""

    def __init__(self, path: Path, table: Table, used: Sequence[int]) -> None:
        self.path, self.table, self.used = path, table, used
        self.file: Any = None

    def _own(self, rows: Piece, values: Array) -> list[Any]:
        if isinstance(rows, Batch):
            return rows.batch.columns
        own = {j: pa.array(values[:, i], from_pandas=True) for i, j in enumerate(self.used)}
        rest = [j for j in range(self.table.width) if j not in own]
        cells = rows.cells() if rest else []
        own |= {j: pa.array([as_text(row[j]) for row in cells], pa.string()) for j in rest}
        return [own[j] for j in range(self.table.width)]

    def write(self, rows: Piece, values: Array, added: Mapping[str, Array]) -> None:
        columns = [*self._own(rows, values), *map(pa.array, added.values())]
        names = rows.batch.schema.names if isinstance(rows, Batch) else self.table.names
        part = pa.table(columns, names=[*names, *added])
        if self.file is None:
            self.file = pq.ParquetWriter(self.path, part.schema)
        self.file.write_table(part.cast(self.file.schema))

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
