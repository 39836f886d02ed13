"""Cells as a frame's columns again."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.data import cells as spelling
from gaussmix.data.schema import Column, Schema
from gaussmix.estimators.frames.reading import as_frame, blank_cells, is_numeric
from gaussmix.kernels.compile import Array


def recorded(schema: Schema, cells: Array) -> Array:
    """The cells, with each continuous one within its column's limits and to its precision."""
    cells = cells.copy()
    for j in schema.continuous:
        cells[:, j] = schema.columns[j].recorded(cells[:, j])
    return cells


def _decoded(column: Column, values: Array) -> pd.Series:
    blank = np.isnan(values)
    if column.coded:
        levels = np.array([*column.levels, None], object)
        return pd.Series(levels[np.where(blank, -1, values).astype(np.intp)]).infer_objects()
    whole = column.step % 1 == 0 < column.step and (values % 1 == 0).all()
    return pd.Series(values.astype(np.int64) if whole else values)


def decode(schema: Schema, cells: Array) -> pd.DataFrame:
    each = zip(schema.columns, cells.T, strict=False)
    return pd.DataFrame({column.name: _decoded(column, values) for column, values in each})


def _with_cells(series: pd.Series, gaps: Array, new: list[Any]) -> pd.Series:
    """The series with its gaps filled, and in its own type if that can hold the new cells."""
    cells = np.array(series, object)
    cells[gaps] = new
    filled = pd.Series(cells, series.index, object)
    if isinstance(series.dtype, pd.CategoricalDtype):
        known = series.dtype.categories
        wider = [*known, *dict.fromkeys(cell for cell in new if cell not in known)]
        return filled.astype(pd.CategoricalDtype(wider, series.dtype.ordered))
    with suppress(ValueError, TypeError):
        typed = filled.astype(series.dtype)
        if typed.dtype.kind == "f" or typed[gaps].tolist() == new:
            return typed
    return filled.infer_objects()


def fill(X: Any, schema: Schema, cells: Array) -> pd.DataFrame:
    """A copy of X whose missing cells are taken from `cells`. Every other cell is as it was."""
    frame = as_frame(X).copy()
    blank = blank_cells(frame, schema)
    for j in np.flatnonzero(blank.any(axis=0)):
        column, values, gaps = schema.columns[j], cells[:, j], blank[:, j]
        series = frame[column.name]
        new = _decoded(column, values[gaps]).tolist()
        if not is_numeric(series) and pd.api.types.infer_dtype(series) == "string":
            new = [spelling.as_text(cell, column.decimal) for cell in new]
        frame[column.name] = _with_cells(series, gaps, new)
    return frame.set_axis(X.columns, axis=1) if isinstance(X, pd.DataFrame) else frame
