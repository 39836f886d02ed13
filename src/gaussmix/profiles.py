"""What each cluster's rows hold in each column, in the user's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns import cells as spelling
from gaussmix.columns.chunks import calendar
from gaussmix.columns.hints import Hints
from gaussmix.columns.reading import NothingToFit, read
from gaussmix.columns.sources import Frames
from gaussmix.data.schema import Schema
from gaussmix.wording import decimals_for, number, shorten

SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)  # at which quantiles are taken
_SAYS_NOTHING = {"identifier", "row index", "earlier result", "constant", "empty", "free text"}
_SAYS_NOTHING |= {"given as --known", "given as --weight", "given as --errors"}


@dataclass(frozen=True)
class Numbers:
    """Each array has a row for each cluster, and a last one for all rows."""

    name: str
    kind: str
    means: Array
    spreads: Array
    quantiles: Array  # at `SHARES`; they are values that rows really have
    sides: Array  # of those cells, if they are censored

    @cached_property
    def _places(self) -> int:
        """Decimals enough for the narrowest cluster, and no more than the column is recorded to."""
        marks, spans = self.quantiles[~np.isnan(self.quantiles)], np.ptp(self.quantiles, axis=1)
        span = min(spans[spans > 0], default=np.abs(marks).max(initial=0) / 1e4)
        if self.kind == "amount":  # where small values matter as much as large ones
            span = min(span, marks[marks > 0].min(initial=np.inf))
        most = max(decimals_for(span / 3, 2), 0)
        return next((p for p in range(most) if np.allclose(marks.round(p), marks, 2e-7, 0)), most)

    @property
    def varies(self) -> bool:
        return bool(self.spreads[-1] > 1e-12 * abs(self.means[-1]))

    @property
    def contrast(self) -> float:
        """How much the clusters differ, in their means or their spreads."""
        each = np.nan_to_num([self.means[:-1] - self.means[-1], self.spreads[:-1] / 2])
        return float(np.nan_to_num(each.std(axis=1).max() / (self.spreads[-1] or np.inf)))

    def text(self, value: float, side: int = 0) -> str:
        if np.isnan(value):
            return "empty"
        if self.kind == "date":
            return str(np.datetime64(int(value), "D"))
        # Amounts that span several powers of ten need no cents on their thousands.
        places = max(decimals_for(abs(value), 3), 0) if self.kind == "amount" else self._places
        largest = np.fmax.reduce(np.abs(self.quantiles[-1]))
        return ("", ">", "<")[side] + number(value, min(places, self._places), largest, zeros=True)

    def mean_text(self, value: float) -> str:
        """To two digits of the usual spread."""
        usual = np.nanmedian(self.spreads) or self.spreads[-1]
        return number(value, max(decimals_for(usual or abs(value), 2), 0), zeros=True)

    def bound(self, value: float) -> str:
        """A round number, with all its digits."""
        return number(value, decimals_for(abs(value), 12))

    def texts(self, row: int, shares: Sequence[float]) -> list[str]:
        places = [SHARES.index(share) for share in shares]
        return [self.text(self.quantiles[row, i], int(self.sides[row, i])) for i in places]


@dataclass(frozen=True)
class Levels:
    name: str
    kind: str
    levels: list[str]
    shares: Array  # a row for each cluster, and a last one for all rows

    @property
    def varies(self) -> bool:
        return bool(self.shares[-1].max() < 1)

    @property
    def contrast(self) -> float:
        return float(np.nan_to_num(self.shares[:-1]).std(axis=0).sum())

    def text(self, place: float) -> str:
        return shorten(self.levels[int(place)], 30) if place >= 0 else "empty"

    def commonest(self, most: int) -> list[int]:
        """The places of the levels that are commonest in some cluster, in their own order."""
        heights = np.nan_to_num(self.shares).max(axis=0)
        return sorted(np.argsort(-heights, kind="stable")[:most].tolist())

    def shown(self, most: int) -> list[int]:
        """The same, but for the "no" of a yes/no column."""
        if self.kind == "yes/no":
            return [int(spelling.key(self.levels[0], True) != "yes" or self.levels[1] == "2")]
        return self.commonest(most)


Profile = Numbers | Levels


@dataclass(frozen=True)
class Grouped:
    """Rows with their clusters."""

    labels: Array
    weights: Array
    clusters: Sequence[int]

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
        bins, n = np.where(codes >= 0, codes + 1, 0).astype(np.intp), len(levels)  # blanks first
        sizes = np.array(
            [np.bincount(bins[own], self.weights[own], n + 1)[1:] for own in self._members]
        )
        totals = sizes.sum(axis=1, keepdims=True)
        names = [str(level) or "not ticked" for level in levels]
        return Levels(name, kind, names, sizes / np.where(totals > 0, totals, np.nan))

    def _of_column(self, schema: Schema, cells: Array, j: int) -> Profile:
        if (column := schema.columns[j]).coded:
            return self.levels(column.name, column.kind, column.levels, cells[:, j])
        after = () if schema.plain else cells.T[len(schema.columns) :]  # or else they are errors
        sides = dict(zip(schema.continuous, after, strict=False))
        years = column.step == 1 and 1800 < column.low < column.high < 2200
        kind = "year" if years else column.kind
        return self.numbers(column.name, kind, np.array(cells[:, j], float), sides.get(j))

    def of_cells(self, schema: Schema, cells: Array) -> list[Profile]:
        """For each of a model's columns."""
        return [self._of_column(schema, cells, j) for j in range(len(schema.columns))]

    def of_others(self, others: pd.DataFrame, reasons: Mapping[str, str]) -> list[Profile]:
        """For columns that were left out. The frame's index holds its rows' positions."""
        at = others.index.to_numpy()
        some = replace(self, labels=self.labels[at], weights=self.weights[at])
        telling = [name for name in others if says_something(reasons.get(name, ""))]
        # They are read as any column is, so no identifier and no rare text is shown.
        return [found for name in telling if len(at) for found in some.of_other(others[[name]])]

    def of_other(self, frame: pd.DataFrame) -> list[Profile]:
        frames, name = Frames(frame), str(frame.columns[0])
        try:
            schema = read(frames, [name], Hints(rest="outcome"))
            return self.of_cells(schema, frames.cells(schema, False))
        except NothingToFit as error:
            kind, values = calendar(frames.head[name])
            dated = error.reasons[name] == "date" and np.isfinite(values).any()
            return [self.numbers(name, kind, values)] if dated else []
        except ValueError:  # numbers with stray words, which the model did not need either
            return []


def says_something(reason: str) -> bool:
    """Whether a column that was left out for this reason may describe the clusters."""
    return reason not in _SAYS_NOTHING and not reason.endswith("metadata")
