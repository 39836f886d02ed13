"""Cells as a table's columns again."""

import datetime
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns import cells as spelling
from gaussmix.columns.chunks import Chunk, Raw
from gaussmix.columns.encoding import read_column
from gaussmix.data.schema import Column, Schema


def recorded(schema: Schema, cells: Array) -> Array:
    """The cells, with each continuous one within its column's limits and to its precision."""
    cells = cells.copy()
    for j in schema.continuous:
        cells[:, j] = schema.columns[j].recorded(cells[:, j])
    return cells


def _by_source(schema: Schema, cells: Array) -> Iterator[tuple[str, list[Column], Array]]:
    """Each of the table's columns, with the schema's that come from it and their cells."""
    for name, places in schema.by_source.items():
        yield name, [schema.columns[j] for j in places], cells[:, places]


def _decoded(columns: list[Column], cells: Array) -> pd.Series:
    column, values = columns[0], cells[:, 0]
    if column.source:
        options = [each.option for each in columns]
        lists = (column.separator.join(compress(options, row)) for row in cells > 0)
        return pd.Series([each or None for each in lists])
    if column.coded:
        levels = np.array([None if each == "" else each for each in (*column.levels, "")], object)
        return pd.Series(levels[np.nan_to_num(values, nan=-1).astype(np.intp)]).infer_objects()
    whole = column.step % 1 == 0 < column.step and (values % 1 == 0).all()
    return pd.Series(values.astype(np.int64) if whole else values)


def decode(schema: Schema, cells: Array) -> pd.DataFrame:
    each = _by_source(schema, cells)
    return pd.DataFrame({name: _decoded(columns, own) for name, columns, own in each})


def gaps_in(chunk: Chunk, schema: Schema) -> dict[str, Array]:
    """For each of the table's columns, marks the cells that may be filled."""
    firsts = {name: schema.columns[places[0]] for name, places in schema.by_source.items()}
    each = ((name, read_column(chunk, column, schema)) for name, column in firsts.items())
    return {name: np.isnan(read.values) & ~np.asarray(read.doubtful) for name, read in each}


class Filling(NamedTuple):
    gaps: Array  # marks the rows
    cells: list[Any]  # one for each of those


def _in_style(values: list[Any], column: Column, raw: Raw) -> list[Any]:
    """Numbers as the others in their column are: typed, or spelled with its mark and unit."""
    if raw.numeric or column.worded:
        return values
    others = [*compress(raw.spelled, ~np.isnan(raw.numbers.values))]
    clocks = (isinstance(cell, datetime.timedelta | datetime.time) for cell in others)
    if raw.series.dtype.kind == "m" or any(clocks):
        return [datetime.timedelta(seconds=value) for value in values]
    unit, decimal = raw.numbers.unit or column.unit, raw.numbers.decimal or raw.decimal or "."
    spelled = any(isinstance(cell, str) for cell in others) if others else bool(unit)
    return [spelling.written(value, unit, decimal) for value in values] if spelled else values


def fillings(chunk: Chunk, schema: Schema, cells: Array) -> dict[str, Filling]:
    """For each column, the new cells that these completed ones give its gaps."""
    found, gaps = {}, gaps_in(chunk, schema)
    for name, columns, own in _by_source(schema, cells):
        new = _decoded(columns, own[marks := gaps[name]])
        marks[marks] = new.notna()  # a model has no guess for a covariate or a predictor
        found[name] = Filling(marks, _in_style(new.dropna().tolist(), columns[0], chunk[name]))
    return found


def _with_cells(series: pd.Series, gaps: Array, new: list[Any]) -> pd.Series:
    """The series with its gaps filled, and in its own type if that can hold the new cells."""
    cells = np.array(series.astype(object))
    if isinstance(series.dtype, pd.CategoricalDtype):
        known = {spelling.key(level): level for level in series.dtype.categories}
        cells[gaps] = new = [known.get(spelling.key(cell), cell) for cell in new]
        added = [*dict.fromkeys(cell for cell in new if cell not in series.dtype.categories)]
        dtype = series.cat.add_categories(added).dtype if added else series.dtype
        return pd.Series(cells, series.index, object).astype(dtype)
    cells[gaps] = new
    filled = pd.Series(cells, series.index, object)
    with suppress(ValueError, TypeError):
        typed = filled.astype(series.dtype)
        if typed.dtype.kind in "fm" or typed[gaps].tolist() == new:
            return typed
    return filled.infer_objects()


def fill(X: Any, chunk: Chunk, schema: Schema, cells: Array) -> Any:
    """A copy of X, which the chunk holds, with its gaps from `cells` and the rest as it was."""
    frame, changed = chunk.frame.copy(), list[str]()
    for name, (gaps, new) in fillings(chunk, schema, cells).items():
        if new:
            frame[name], changed = _with_cells(frame[name], gaps, new), [*changed, name]
    if isinstance(X, pd.DataFrame | pd.Series):
        return frame.iloc[:, 0].rename(X.name) if X.ndim == 1 else frame.set_axis(X.columns, axis=1)
    if not isinstance(own := nw.from_native(X, pass_through=True), nw.DataFrame):
        return frame.to_numpy()
    for name in changed:
        values, dtype = frame[name].astype(object).where(frame[name].notna(), None), own[name].dtype
        values = values.map(float, na_action="ignore") if frame[name].dtype.kind == "f" else values
        series = nw.new_series(name, values.tolist(), backend=own.implementation)
        fractions = dtype.is_integer() and (frame[name].dropna() % 1).any()
        kept = dtype.is_numeric() or dtype in (nw.Enum, nw.Categorical)
        own = own.with_columns(series.cast(dtype) if kept and not fractions else series)
    return own.to_native()
