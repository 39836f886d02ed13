"""Parquet files, in and out. They need the `parquet` extra."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.cells import as_text
from gaussmix.columns.writing import Filling
from gaussmix.extras import needing
from gaussmix.io.tables.rows import chunk_of
from gaussmix.io.tables.table import PIECE_CELLS, Cells, FileHints, Piece, TableFile

with needing("parquet"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq


@contextmanager
def _readable(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise ValueError(f"{source} cannot be read as Parquet: {error}") from None


@dataclass
class Batch(Piece):
    batch: Any

    def cells(self, part: slice = slice(None)) -> list[list[Any]]:
        with _readable(self.source):
            columns = [column[part].to_pylist() for column in self.batch.columns]
        return [list(row) for row in zip(*columns, strict=True)]

    def part(self, part: slice) -> Piece:
        return Batch(self.source, self.numbers[part], self.batch[part])

    def take(self, places: Array) -> Piece:
        """By slices, since Arrow's own `take` fails on string views."""
        if len(places) == len(self):
            return self
        rows = [self.cells(slice(i, i + 1))[0] for i in places]
        return Cells(self.source, self.numbers[places], rows)

    def frame(self, positions: Sequence[int], decimal: str | None) -> pd.DataFrame:
        with _readable(self.source):
            found = {j: self.batch.column(j) for j in positions}
            for column in found.values():
                column.validate(full=True)
            found = {j: own.to_pandas() for j, own in found.items()}
            return pd.DataFrame(found, range(len(self)), copy=False)

    def filled(self, fillings: Mapping[int, Filling]) -> Piece:
        columns = self.batch.columns
        for j, (gaps, cells) in fillings.items():
            plain = kind.value_type if pa.types.is_dictionary(kind := columns[j].type) else kind
            # A column's type must be the same in every piece, so one of whole numbers gets floats.
            kind, plain = (pa.float64(),) * 2 if pa.types.is_integer(kind) else (kind, plain)
            textual = pa.types.is_string(plain) or pa.types.is_large_string(plain)
            new = pa.array([*map(as_text, cells)] if textual else cells).cast(plain, safe=False)
            own = pc.replace_with_mask(columns[j].cast(plain), gaps, new) if cells else columns[j]
            columns[j] = own.cast(kind)
        schema = self.batch.schema
        batch = pa.record_batch(columns, schema.names, metadata=schema.metadata)
        return Batch(self.source, self.numbers, batch)


@contextmanager
def _opened(path: Path, source: str) -> Iterator[Any]:
    with _readable(source), pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        yield file


def _index_names(schema: Any) -> list[str]:
    """The columns that pandas or Dask saved as the index. A range is described, and not saved."""
    described = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if name in schema.names]


def _index_metadata(schema: Any) -> dict[str, str] | None:
    """What tells pandas to restore the index, and says nothing of the columns that we change."""
    if not (names := _index_names(schema)):
        return None
    columns = [c for c in schema.pandas_metadata["columns"] if c.get("field_name") in names]
    return {"pandas": json.dumps({"index_columns": names, "columns": columns})}


def _batches(path: Path, source: str, schema: Any, keys: dict[str, Any]) -> Iterator[Piece]:
    """A file's rows in the table's types, with the `keys` that are in its folders' names."""
    done = 0
    with _opened(path, source) as file:
        for batch in file.iter_batches(max(PIECE_CELLS // max(len(schema), 1), 1)):
            if not (n := len(batch)):
                continue
            columns = batch.columns
            if batch.schema.names != schema.names:
                own = dict(zip(batch.schema.names, columns, strict=True))
                columns = [own[c] if c in own else pa.repeat(keys.get(c), n) for c in schema.names]
            numbers = np.arange(done, done := done + n) + 1
            yield Batch(source, numbers, pa.record_batch(columns, schema=schema))  # which casts


def _table(source: str, schema: Any, pieces: Callable[[], Iterator[Piece]]) -> TableFile:
    with _readable(source):
        index = [schema.names.index(name) for name in _index_names(schema)]
    return TableFile(source, "parquet", schema.names, len(schema), pieces, row_index=index)


def open_parquet(path: Path, source: str, hints: FileHints) -> TableFile:
    with _opened(path, source) as file:
        schema = file.schema_arrow
    return _table(source, schema, lambda: _batches(path, source, schema, {}))


def open_parts(folder: Path, parts: list[Path]) -> TableFile:
    """A folder's files as one table. A subfolder such as `year=2024` gives its rows a column."""
    schemas = []
    for part in parts:
        with _opened(part, str(part)) as file:
            schemas.append(file.schema_arrow)
        if {*schemas[-1].names} != {*schemas[0].names}:
            raise ValueError(f"{part} and {parts[0]} have different columns.")
    with _readable(str(folder)):
        names = [part.absolute().as_posix() for part in parts]
        base = folder.absolute().as_posix()
        found = ds.dataset(names, partitioning="hive", partition_base_dir=base)
        keys = [ds.get_partition_keys(each.partition_expression) for each in found.get_fragments()]
        added = pa.schema([field for field in found.schema if field.name not in schemas[0].names])
        # A column can be whole numbers in one part, fractions in another, and empty in a third.
        schema = pa.unify_schemas([*schemas, added], promote_options="permissive")

    def pieces() -> Iterator[Piece]:
        for part, own in zip(parts, keys, strict=True):
            yield from _batches(part, str(part), schema, own)

    return _table(str(folder), schema, pieces)


class ParquetWriter:
    """Parquet columns keep their types. From other tables, unfitted columns are text."""

    def __init__(self, path: Path, table: TableFile, used: Sequence[int]) -> None:
        self.path, self.table, self.used = path, table, used
        self.file: Any = None

    def _own(self, rows: Piece) -> list[Any]:
        if isinstance(rows, Batch):
            return rows.batch.columns
        names, own = [self.table.names[j] for j in self.used], {}
        chunk = chunk_of(self.table, names, rows)
        for j, name in zip(self.used, names, strict=True):
            if not (raw := chunk[name]).numeric and (limits := raw.spread(raw.numbers.sides)).any():
                problem = "holds {}, which is no Parquet number; write csv"
                raise chunk.fault(name, limits != 0, problem)
            own[j] = pa.array(raw.values, from_pandas=True)
        rest = [j for j in range(self.table.width) if j not in own]
        cells = rows.cells() if rest else []
        own |= {j: pa.array([as_text(row[j]) for row in cells], pa.string()) for j in rest}
        return [own[j] for j in range(self.table.width)]

    def write(self, rows: Piece, added: Mapping[str, Array]) -> None:
        columns = [*self._own(rows), *map(pa.array, added.values())]
        names = rows.batch.schema.names if isinstance(rows, Batch) else self.table.names
        part = pa.table(columns, names=[*names, *added])
        if self.file is None:
            index = _index_metadata(rows.batch.schema) if isinstance(rows, Batch) else None
            self.file = pq.ParquetWriter(self.path, part.schema.with_metadata(index or {}))
        self.file.write_table(part.cast(self.file.schema))

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
