"""What each cluster's rows hold in each column, in the user's own units."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gaussmix.data import cells as spelling
from gaussmix.data.kinds import blank_keys, level_key
from gaussmix.data.schema import Schema
from gaussmix.estimators.frames.reading import is_numeric, spellings
from gaussmix.kernels.compile import Array

SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)  # at which quantiles are taken
SAYS_NOTHING = ("identifier", "row index", "earlier result", "constant", "empty", "free text")
_FEW_VALUES = 8


@dataclass(frozen=True)
class Numbers:
    """Each array has a row for each cluster, and a last one for all rows."""

    name: str
    kind: str
    means: Array
    spreads: Array
    quantiles: Array  # at `SHARES`; they are values that rows really have
    sides: Array  # of those cells, if they are censored

    def text(self, value: float, side: int = 0) -> str:
        if np.isnan(value):
            return "empty"
        if self.kind == "date":
            return str(np.datetime64(int(value), "D"))
        long = self.kind == "year" or 1000 <= abs(value) < 1e12
        mark = "" if self.kind == "year" else ","
        return ("", ">", "<")[side] + (f"{value:{mark}.0f}" if long else f"{value:.4g}")

    def texts(self, row: int, shares: Sequence[float]) -> list[str]:
        places = [SHARES.index(share) for share in shares]
        return [self.text(self.quantiles[row, i], int(self.sides[row, i])) for i in places]


@dataclass(frozen=True)
class Levels:
    name: str
    kind: str
    levels: list[str]
    shares: Array  # a row for each cluster, and a last one for all rows

    def shown(self, most: int) -> list[int]:
        """The places of the levels that are commonest in some cluster, in their own order."""
        if self.kind == "yes/no":
            return [int(level_key(self.levels[0], True) != "yes" or self.levels[1] == "2")]
        heights = np.nan_to_num(self.shares).max(axis=0)
        return sorted(np.argsort(-heights, kind="stable")[:most].tolist())


Profile = Numbers | Levels


@dataclass(frozen=True)
class Grouped:
    """Rows with their clusters."""

    labels: Array
    weights: Array
    clusters: Sequence[int]

    def _each(self, labels: Array) -> Iterator[Array | slice]:
        yield from (labels == cluster for cluster in self.clusters)
        yield slice(None)

    @cached_property
    def _members(self) -> list[Array | slice]:
        return [np.flatnonzero(self.labels == cluster) for cluster in self.clusters] + [slice(None)]

    def numbers(self, name: str, kind: str, values: Array, sides: Array | None = None) -> Numbers:
        plain, found = sides is None and bool((self.weights == 1).all()), []
        sides = np.zeros(len(values)) if sides is None else sides
        for own in self._members:
            cells = values[own]
            seen = np.count_nonzero(~np.isnan(cells))
            if plain:  # sorting the values alone is several times as quick
                cells, weights, ends = np.sort(cells)[:seen], self.weights[:seen], sides[:seen]
            else:
                order = np.argsort(cells)[:seen]
                cells, weights, ends = cells[order], self.weights[own][order], sides[own][order]
            if not (below := weights.cumsum())[-1:].any():
                found.append([np.nan] * (2 + len(SHARES)) + [0] * len(SHARES))
                continue
            mean = weights @ cells / below[-1]
            spread = np.sqrt(weights @ (cells - mean) ** 2 / below[-1])
            at = np.searchsorted(below[:-1], np.multiply(SHARES, below[-1]))
            found.append([mean, spread, *cells[at], *ends[at]])
        table = np.array(found)
        return Numbers(name, kind, table[:, 0], table[:, 1], *np.split(table[:, 2:], 2, axis=1))

    def levels(self, name: str, kind: str, levels: Sequence[object], codes: Array) -> Levels:
        seen = codes >= 0
        codes, weights = codes[seen].astype(np.intp), self.weights[seen]
        each = self._each(self.labels[seen])
        sizes = np.array([np.bincount(codes[own], weights[own], len(levels)) for own in each])
        totals = sizes.sum(axis=1, keepdims=True)
        return Levels(name, kind, [*map(str, levels)], sizes / np.where(totals > 0, totals, np.nan))

    def of_column(self, schema: Schema, cells: Array, j: int) -> Profile:
        if (column := schema.columns[j]).coded:
            return self.levels(column.name, column.kind, column.levels, cells[:, j])
        sides = dict(zip(schema.continuous, cells.T[len(schema.columns) :], strict=False))
        return self.numbers(column.name, column.kind, np.array(cells[:, j], float), sides.get(j))

    def of_cells(self, schema: Schema, cells: Array) -> list[Profile]:
        """For each of a model's columns."""
        return [self.of_column(schema, cells, j) for j in range(len(schema.columns))]

    def of_others(self, others: pd.DataFrame, reasons: Mapping[str, str]) -> list[Profile]:
        """For columns that were left out. The frame's index holds its rows' positions."""
        at = others.index.to_numpy()
        some = replace(self, labels=self.labels[at], weights=self.weights[at])
        telling = (name for name in others if reasons.get(name) not in SAYS_NOTHING)
        return [found for name in telling if (found := _profile(some, others[name]))]


def _value(cell: object, decimal: str | None) -> float | None:
    amount = spelling.amount(spelling.tidy(spelling.as_text(cell, decimal)))
    return amount.value(decimal) if amount else None


def _dates(rows: Grouped, series: pd.Series) -> Profile:
    """Day and month can be in either order, so any form but ISO's gives only its year."""
    text = series.astype(str).str.strip()
    days = pd.to_datetime(text.str[:10], format="%Y-%m-%d", errors="coerce")
    if days.notna().mean() > 0.5:
        since = (days - pd.Timestamp(0)).dt.days.to_numpy(float, na_value=np.nan)
        return rows.numbers(str(series.name), "date", since)
    years = pd.to_numeric(text.str.extract(r"\b(1[89]\d\d|2[01]\d\d)")[0])
    return rows.numbers(str(series.name), "year", years.to_numpy(float, na_value=np.nan))


def _profile(rows: Grouped, series: pd.Series) -> Profile | None:
    name, (codes, distinct) = str(series.name), spellings(series)
    if is_numeric(series) and len(distinct) > _FEW_VALUES:
        return rows.numbers(name, "amount", series.to_numpy(float, na_value=np.nan))
    kinds = [spelling.kind(cell) for cell in distinct[:500]]
    if kinds.count("date") > len(kinds) / 2:
        found = _dates(rows, series)
        return found if isinstance(found, Numbers) and np.isfinite(found.means[-1]) else None
    if kinds.count("number") > max(0.9 * len(kinds), _FEW_VALUES):
        mark = spelling.decimal_mark(spelling.amount(c) for c in distinct if isinstance(c, str))
        values = np.array([*(_value(cell, mark) for cell in distinct), None], float)[codes]
        return rows.numbers(
            name,
            "year" if 1800 < np.nanmin(values) < np.nanmax(values) < 2200 else "amount",
            values,
        )
    keys = [level_key(cell) for cell in distinct]
    names = dict(zip(keys[::-1], distinct[::-1], strict=True))
    places = {key: place for place, key in enumerate(sorted(names.keys() - blank_keys(keys)))}
    if not 1 < len(places) <= len(series) / 2:
        return None
    levels = [spelling.as_text(names[key]).strip() for key in places]
    return rows.levels(
        name, "category", levels, np.array([*(places.get(k, -1) for k in keys), -1])[codes]
    )
