"""Some rows of a table, as they come. Each column of text is parsed once, when first needed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns import cells
from gaussmix.columns.vocabulary import FLAGS
from gaussmix.data.cluster import is_dask
from gaussmix.limits import CATEGORY_LEVELS

MOST_SPELLINGS = 10 * CATEGORY_LEVELS  # that are kept of a column; with more, it is no category


def is_frame(X: Any) -> bool:
    """Whether X is a frame or a series in memory, of pandas, polars, Arrow or the like."""
    if isinstance(X, np.ndarray | pd.DataFrame | pd.Series):
        return not isinstance(X, np.ndarray)
    own = None if is_dask(X) else nw.from_native(X, pass_through=True, allow_series=True)
    return isinstance(own, nw.DataFrame | nw.Series)


def _from_narwhals(series: Any) -> pd.Series:
    """Arrow's own conversion keeps a scale's order. An Enum of polars has none, and needs no
    pyarrow."""
    if series.implementation.is_pyarrow():
        return series.to_pandas()
    if series.dtype in (nw.Categorical, nw.Enum, nw.Boolean) or series.dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object)
    return pd.Series(series.to_numpy())


def to_pandas(X: Any) -> Any:
    """A frame or a series of any library as a frame of pandas, and anything else as it is."""
    if isinstance(X, pd.DataFrame) or not is_frame(X):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame()
    own = nw.from_native(X, allow_series=True)
    each = [own] if isinstance(own, nw.Series) else own.iter_columns()
    return pd.DataFrame({series.name: _from_narwhals(series) for series in each}, copy=False)


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "fiu"


class Numbers(NamedTuple):
    """A column's distinct cells as numbers, in the decimal mark and the unit that most use."""

    values: Array  # NaN for any other cell
    sides: Array
    other: Array  # each one's value under the other decimal mark, if that is possible too
    decimal: str | None  # None if no cell shows it
    unit: str


def _in_one_unit(spelled: list[Any], found: list[Any], sizes: Array) -> str:
    """The unit of most cells. Those `found` lose any flags, and durations get one unit."""
    units: Counter[str] = Counter()
    for amount, size in compress(zip(found, sizes.tolist(), strict=True), found):
        units[amount.unit] += size
    # The U on every cell of a column is its unit, and on some of them is a flag.
    flags = {*filter(FLAGS.fullmatch, units)} if len(units) > 1 else set()
    # `45 min` is a number with a unit, but beside `2 h` or `1h 20m` it is a duration.
    timed = {unit for unit in units if unit in cells.CLOCKS or cells.seconds(f"1{unit}")}
    if not flags and len(timed) < 2:
        return max(units, key=units.__getitem__, default="")
    clock = cells.HOURS if timed == {cells.MINUTES, cells.HOURS} else cells.SPAN
    for i, amount in enumerate(found):
        if amount and amount.unit in flags:
            found[i] = amount._replace(unit="", side=amount.side or -("U" in amount.unit))
        elif amount and amount.unit in timed and len(timed) > 1:
            total = cells.seconds(cells.tidy(cells.as_text(spelled[i]))) or amount.point
            found[i] = cells.Amount(total, total, clock)
    return _in_one_unit(spelled, found, sizes)


class Raw:
    """One column of a chunk."""

    def __init__(self, series: pd.Series, decimal: str | None) -> None:
        """`decimal` is the mark of the table's other numbers."""
        self.series, self.decimal, self.numeric = series, decimal, _is_numeric(series.dtype)

    @cached_property
    def _factorized(self) -> tuple[Array, list[Any]]:
        try:
            places, distinct = pd.factorize(self.series)
        except TypeError:  # lists and the like
            places, distinct = pd.factorize(self.series.map(_listed, na_action="ignore"))
        plain = [c.item() if isinstance(c, np.generic) else c for c in distinct.tolist()]
        return places, [*plain, ""]

    @property
    def spelled(self) -> list[Any]:
        """The distinct cells, as Python values. The last is "", for the cells that are null."""
        return self._factorized[1]

    def spread(self, each: Any) -> Array:
        """From a value for each of `spelled` to one for each row."""
        return np.asarray(each)[self._factorized[0]]

    def sizes(self, weights: Array | None = None) -> Array:
        """The rows with each of `spelled`."""
        return np.roll(np.bincount(self._factorized[0] + 1, weights, len(self.spelled)), -1)

    @cached_property
    def numbers(self) -> Numbers:
        """For each of `spelled`."""
        spelled, n = self.spelled, len(self.spelled)
        if n > MOST_SPELLINGS and sum(map(bool, map(cells.number, spelled[:: n // 100]))) < 10:
            return Numbers(np.full(n, np.nan), np.zeros(n), np.full(n, np.nan), None, "")
        found: list[Any] = [*map(cells.number, spelled)]
        unit = _in_one_unit(spelled, found, self.sizes())
        decimal = cells.decimal_mark(found)
        table = np.array([(a[0], a[1], a[3]) if a else (None, None, 0) for a in found], float).T
        values, other = table[1::-1] if (decimal or self.decimal) == "," else table[:2]
        suited = np.array([not amount or amount.unit == unit for amount in found])
        if unit and not suited.all():  # a number may lack the unit, if it is like the others
            low, high = np.fmin.reduce(values[suited]), np.fmax.reduce(values[suited])
            like = (values >= low - abs(low) / 2) & (values <= high + abs(high)) | (values == 0)
            bare = np.array([bool(amount) and not amount.unit for amount in found])
            suited |= bare & (like | cells.is_money(unit))
        values = np.where(suited, values, np.nan)
        return Numbers(values, table[2] * ~np.isnan(values), other, decimal, unit)

    @property
    def values(self) -> Array:
        """Each row's number, or NaN."""
        if self.numeric:
            return self.series.to_numpy(float, na_value=np.nan)
        return self.spread(self.numbers.values)


def calendar(raw: Raw) -> tuple[str, Array]:
    """A column of dates as days since 1970, which is "date", or as years, which is "year".

    Day and month can be in either order, so any form but ISO's gives only its year.
    """
    text = pd.Series([*map(cells.as_text, raw.spelled)]).str.strip()
    days = pd.to_datetime(text.str[:10], format="%Y-%m-%d", errors="coerce")
    if 2 * days.count() >= len(days):
        return "date", raw.spread((days - pd.Timestamp(0)).dt.days.to_numpy(float, na_value=np.nan))
    years = pd.to_numeric(text.str.extract(r"\b(1[89]\d\d|2[01]\d\d)")[0])
    return "year", raw.spread(years.to_numpy(float, na_value=np.nan))


def _listed(cell: Any) -> str:
    return "; ".join(map(str, cell)) if isinstance(cell, list | tuple | np.ndarray) else str(cell)


@dataclass
class Chunk:
    """A frame whose columns are named in text. If it is from a file, its index numbers the rows."""

    frame: pd.DataFrame
    weights: Array | None = None
    source: str = ""  # the file
    decimal: str | None = "."  # None if nothing in the file shows which mark it is
    wary: bool = False  # whether 1.234 may then be a thousand, as 1,234 may be
    _columns: dict[str, Raw] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> Raw:
        if name not in self._columns:
            if name not in self.frame:
                raise ValueError(f"A chunk lacks {name!r}, which the first chunk has.")
            self._columns[name] = Raw(self.frame[name], self.decimal)
        return self._columns[name]

    @cached_property
    def numeric(self) -> set[str]:
        """The columns that hold nothing but plain numbers."""
        each = zip(self.frame.columns.tolist(), self.frame.dtypes.tolist(), strict=True)
        return {name for name, dtype in each if _is_numeric(dtype)}

    def matrix(self, names: Sequence[str]) -> Array:
        """These columns' numbers, with no copy if they are one array already."""
        if not self.numeric.issuperset(names):
            return np.array([self[name].values for name in names]).T
        own = self.frame if self.frame.columns.tolist() == names else self.frame[list(names)]
        single = {*own.dtypes.tolist()} == {np.dtype(np.float32)}
        if all(isinstance(dtype, np.dtype) for dtype in {*own.dtypes.tolist()}):
            return own.to_numpy(np.float32 if single else float)
        return own.to_numpy(float, na_value=np.nan)

    def fault(self, name: str, bad: Array, problem: str) -> ValueError:
        """About the first of the `bad` cells of a column."""
        i = int(bad.argmax())
        cell = cells.as_text(self.frame[name].iloc[i : i + 1].tolist()[0])
        row = f"{self.source}, row {self.frame.index[i]}" if self.source else f"X, row {i}"
        return ValueError(f"{row}: column {name!r} {problem.replace('{}', f'{cell!r:.40}')}.")
