"""A frame's columns as the cells that `data.schema` describes."""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.data import cells
from gaussmix.data.arrays import is_foreign, to_host, unmasked
from gaussmix.data.kinds import blank_keys, level_key
from gaussmix.data.schema import Column, Schema
from gaussmix.estimators.validation import LARGEST_VALUE, numbers
from gaussmix.kernels.compile import Array


class Encoded(NamedTuple):
    """Cells with their schema. A `TableMixture` takes them in place of a frame."""

    schema: Schema
    cells: Array


def as_frame(X: Any) -> pd.DataFrame:
    """X with its columns named in text. An array's are named by their positions."""
    if isinstance(X, pd.Series):
        X = X.to_frame()
    elif not isinstance(X, pd.DataFrame) and hasattr(X, "columns") and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif not isinstance(X, pd.DataFrame):
        rows = unmasked(to_host(X) if is_foreign(X) else X)
        worded = np.ndim(rows) == 2 and np.asarray(rows).dtype.kind in "OUS"
        X = (
            pd.DataFrame(rows).infer_objects()
            if worded
            else pd.DataFrame(numbers(rows), copy=False)
        )
    if (names := X.columns.map(str)).has_duplicates:
        raise ValueError(f"X has two columns called {names[names.duplicated()][0]!r}.")
    return X.set_axis(names, axis=1)


def is_numeric(series: pd.Series) -> bool:
    return series.dtype.kind in "fiu"


def spellings(series: pd.Series) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct ones, which are plain Python values; -1 for a blank."""
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:  # lists and the like
        codes, distinct = pd.factorize(series.map(str, na_action="ignore"))
    return codes, [
        cell.item() if isinstance(cell, np.generic) else cell for cell in distinct.tolist()
    ]


def declared_numbers(words: Iterable[str]) -> list[float]:
    """Those of the user's words that are plain numbers."""
    amounts = (cells.amount(cells.tidy(word)) for word in words)
    values = (each.value(None if each.point is not None else ",") for each in amounts if each)
    return [value for value in values if value is not None]


def _number(cell: Any, column: Column, blanks: set[str]) -> tuple[float, int]:
    """A cell's value and side."""
    if isinstance(cell, Real):
        return float(cell), 0
    side, text = cells.bound(cells.tidy(cells.as_text(cell, column.decimal)))
    if not side and text.casefold() in blanks:
        return np.nan, 0
    amount = cells.amount(text)
    value = amount.value(column.decimal) if amount else None
    if amount is None or value is None or amount.unit not in ("", column.unit):
        raise ValueError(
            f"Column {column.name!r} holds {cell!r:.40} where a number is needed; mend it, list it "
            "in missing, or give the column a kind."
        )
    return value, side


def read_numbers(
    series: pd.Series, column: Column, missing: Iterable[str]
) -> tuple[Array, Array | None]:
    """The values, with NaN for a blank, and the cells' sides if any is censored."""
    sides = None
    if is_numeric(series):
        values = series.to_numpy(float, na_value=np.nan)
    else:
        blanks, (codes, distinct) = {*cells.MISSING, *map(level_key, missing)}, spellings(series)
        values, sides = np.array([*(_number(c, column, blanks) for c in distinct), (np.nan, 0)]).T
        values, sides = values[codes], sides[codes] if sides.any() else None
    if (np.abs(values) > LARGEST_VALUE).any():
        what = "infinity" if np.isinf(values).any() else f"a value beyond {LARGEST_VALUE:g}"
        raise ValueError(f"X has {what} in column {column.name!r}; remove it or make it NaN.")
    return without(values, declared_numbers(missing), sides), sides


def without(values: Array, codes: Iterable[float], sides: Array | None = None) -> Array:
    """The values, with NaN for these codes, which a file may have held as float32."""
    for code in codes:
        found = (values == code) | (values == np.float32(code))
        values = np.where(found if sides is None else found & (sides == 0), np.nan, values)
    return values


class Read(NamedTuple):
    values: Array  # NaN for a blank cell, and for an unseen one
    sides: Array | None
    unseen: Array  # marks the cells that are not among the column's levels


def _read_levels(series: pd.Series, column: Column, schema: Schema) -> Read:
    answers, (codes, distinct) = column.kind == "yes/no", spellings(series)
    blanks = blank_keys(()) | {*map(level_key, (*schema.missing, *column.codes))}
    places = dict.fromkeys(blanks, np.nan)
    places |= {level_key(level, answers): place for place, level in enumerate(column.levels)}
    values = np.array([*(places.get(level_key(c, answers), -1) for c in distinct), np.nan])[codes]
    return Read(np.where(values < 0, np.nan, values), None, values < 0)


def read_column(series: pd.Series, column: Column, schema: Schema) -> Read:
    if column.coded:
        return _read_levels(series, column, schema)
    values, sides = read_numbers(series, column, schema.missing)
    # A code that another column showed counts here too, if it is out of this one's range.
    low, high = column.limits
    others = {code for code in schema.codes if not low <= code <= high}
    values = without(values, others | {*column.codes}, sides)
    if column.continuous:
        return Read(values, sides, np.zeros(len(values), bool))
    if column.kind == "count":
        values = np.rint(values if sides is None else values + sides)
        unseen = values < 0
    else:
        unseen = (values < column.low - 1e-6) | (values > column.high + 1e-6)
    return Read(np.where(unseen, np.nan, values), None, unseen)


def require_columns(frame: pd.DataFrame, schema: Schema) -> None:
    names = {*frame.columns}
    if absent := [name for name in schema.names if name not in names]:
        raise ValueError(f"X lacks the model's columns {', '.join(absent):.300}.")


def blank_cells(frame: pd.DataFrame, schema: Schema) -> Array:
    """Marks the cells that are missing, which does not include those that the fit never saw."""
    each = (read_column(frame[column.name], column, schema) for column in schema.columns)
    return np.column_stack([np.isnan(read.values) & ~read.unseen for read in each])


def encode(X: Any, schema: Schema, sided: bool = False) -> Array:
    """The cells. They have sides if `sided`, or if any of them is censored."""
    require_columns(frame := as_frame(X), schema)
    plain = schema.wide and not (sided or schema.codes or schema.missing)
    if plain and len(schema.continuous) == len(schema.columns):  # then no column needs a look
        own = frame if list(frame.columns) == schema.names else frame[schema.names]
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in {*own.dtypes}):
            return (rows := own.to_numpy()).astype(np.result_type(rows, np.float32), copy=False)
    d, sides = len(schema.columns), dict[int, Any]()
    values = np.empty((d, len(frame)))
    for j, column in enumerate(schema.columns):
        values[j], sides[j], unseen = read_column(frame[column.name], column, schema)
        if unseen.any():
            found = ", ".join(
                f"{cell!r:.40}" for cell in spellings(frame[column.name][unseen])[1][:5]
            )
            message = f"Column {column.name!r} holds {found}, which the fit never saw."
            warnings.warn(f"{message} Such cells count as missing.", stacklevel=2)
    if not sided and all(own is None for own in sides.values()):
        return values.T
    blank = np.zeros(len(frame))
    return np.vstack(
        [values, *(blank if sides[j] is None else sides[j] for j in schema.continuous)]
    ).T
