"""`Constraints`: a table's hard bounds, and the questions that are put only to some of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.observations import observations
from gaussmix.data.schema import Column, Schema
from gaussmix.imputing.terms import without_wild
from gaussmix.model.state import State

_EDGE, _NEAR = 0.02, 0.06  # a bound is hard if this share of the rows is within that of the range
_COPY = 0.95  # a column so correlated with another has that one's edges, and none of its own
_NEARLY_ALL = 0.98  # of the rows skip a question. A few zeros short, it is only a rare event
_EVIDENCE = 14.0  # minus the log of the chance of a run of skipped rows, if none had to be
_FEWEST = 5  # rows at an edge, or that skip a question
_MOST_GATES = 3  # of one question
_ROWS, _CELLS, _WORK = 10_000, 2_000_000, 2e7  # that are looked at; and the cells that are compared
_ENDLESS = 1e300


class Skip(NamedTuple):
    """Where the gate's cell lies from `low` to `high`, the column is blank, or else 0."""

    column: int
    blank: bool
    gate: int
    low: float
    high: float
    asked: float  # the gate's likeliest cell in a row that has an answer

    def rows(self, cells: Array) -> Array:
        return np.asarray((self.low <= cells[:, self.gate]) & (cells[:, self.gate] <= self.high))


def _bounds(column: Column, values: Array, copy: bool) -> tuple[float, float]:
    """The rows crowd up to a hard bound, where a tail thins out. Of a `copy`, they must heap."""
    if column.levels or not len(values := values[~np.isnan(values)]):
        return -_ENDLESS, _ENDLESS
    share, ends = min(max(_EDGE, _FEWEST / len(values)), 0.5), np.quantile(values, [0, 1])
    near, stated = _NEAR * np.ptp(ends), np.array([column.low, column.high])
    hard = np.abs(np.quantile(values, [share, 1 - share]) - ends) <= (0 if copy else near)
    ends = np.where(np.abs(stated - ends) < near, stated, ends)  # these are only some of the rows
    low, high = np.where(hard & (not column.censored), ends, column.limits).tolist()
    return low, high


def _by_level(gate: Array, marked: Array, share: float) -> Iterator[tuple[float, float, float]]:
    """The evidence and the range of each level that has this share of its rows marked."""
    levels, places, sizes = np.unique(gate, return_inverse=True, return_counts=True)
    hits = np.bincount(places, marked)
    rate = (hits.sum() - hits + 1) / (sizes.sum() - sizes + 2)  # among the other rows
    for i in np.flatnonzero(hits >= share * sizes):
        yield -hits[i] * np.log(rate[i]), levels[i], levels[i]


def _by_end(gate: Array, marked: Array) -> Iterator[tuple[float, float, float]]:
    """The same for the run of marked rows at each end of a scale.

    It is set against as many rows beside it, so marks that thicken toward an end make no rule.
    """
    for sign in () if marked.all() else (1, -1):
        values = sign * gate
        if (size := (run := values < values[~marked].min()).sum()) >= _FEWEST:
            near = marked[~run & (values <= np.sort(values)[min(2 * size, len(run) - 1)])]
            ends = -sign * _ENDLESS, sign * values[run].max()
            yield -size * np.log((near.sum() + 1) / (len(near) + 2)), min(ends), max(ends)


class _Gates:
    """Counts the levels of all columns at once, since few of them are worth a closer look."""

    def __init__(self, schema: Schema, cells: Array) -> None:
        self.scales = {j for j, own in enumerate(schema.columns) if not own.levels}
        codes = np.column_stack([np.unique(own, return_inverse=True)[1] for own in cells.T])
        codes[:, [*self.scales]] = 0
        counts = codes.max(axis=0) + 1
        self.owners = np.arange(len(counts)).repeat(counts)
        self.codes = codes + counts.cumsum() - counts
        self.sizes = np.bincount(self.codes.ravel())

    def possible(self, barred: set[int], marked: Array, left: Array) -> list[int]:
        hits = np.bincount(self.codes[marked & left].ravel(), minlength=len(self.sizes))
        gone = np.bincount(self.codes[~left].ravel(), minlength=len(self.sizes))
        full = (hits > 1) & (hits >= _NEARLY_ALL * (self.sizes - gone))
        return sorted({*self.scales, *self.owners[full].tolist()} - barred)


def _skips(
    schema: Schema, cells: Array, j: int, blank: bool, gates: Callable[[Array, Array], list[int]]
) -> Iterator[Skip]:
    """By the gate that best explains a column's blanks or zeros, and then by any for the rest."""
    marked = np.isnan(cells[:, j]) if blank else cells[:, j] == 0
    left = ~np.isnan(cells[:, j]) | blank
    for _ in range(_MOST_GATES):
        found = []
        for gate in gates(marked, left) if marked[left].sum() >= _FEWEST else ():
            levelled, seen = bool(schema.columns[gate].levels), left & ~np.isnan(cells[:, gate])
            values, marks = cells[seen, gate], marked[seen]
            if levelled:
                runs = _by_level(values, marks, _NEARLY_ALL if blank else 1.0)
            elif blank and 2 * len(np.unique(values)) > len(values):
                continue  # a run of blanks along a clock or an index is an outage
            else:
                runs = _by_end(values, marks)
            if sure := [(float(low), float(high)) for odds, low, high in runs if odds >= _EVIDENCE]:
                asked, sizes = np.unique(values[~marks], return_counts=True)
                likely = sizes if levelled else -np.abs(asked - asked.clip(*sure[0]))
                skips = [
                    Skip(j, blank, gate, *ends, float(asked[likely.argmax()])) for ends in sure
                ]
                rows = left & np.any([skip.rows(cells) for skip in skips], axis=0)
                share = (rows & marked).sum() / marks.sum()
                found.append((round(share, 2), levelled, rows.sum(), skips))
        if not found:
            return
        for skip in max(found)[-1]:
            left &= ~skip.rows(cells)
            yield skip


@dataclass(frozen=True, eq=False)
class Constraints:
    bounds: Array  # (columns, 2)
    skips: tuple[Skip, ...]

    @staticmethod
    def of(schema: Schema, block: Block) -> "Constraints":
        """From a `Sample`'s distinct rows."""
        rows = min(_ROWS, max(_CELLS // len(schema.columns), 500))
        block, skips = observations(block, rows, np.random.default_rng(0)), list[Skip]()
        cells = np.asfortranarray(block.rows[:, : len(schema.columns)])
        tame, copies = without_wild(schema, block).rows, np.zeros(cells.shape[1], bool)
        if schema.wide:
            return Constraints(np.array([*map(_bounds, schema.columns, tame.T, copies)]), ())
        numbers = [j for j, own in enumerate(schema.columns) if not own.coded]
        few = pd.DataFrame(tame[:: 1 + len(tame) // 300, numbers])
        copies[numbers] = (few.corr(min_periods=10).abs() > _COPY).sum() > 1
        bounds = [*map(_bounds, schema.columns, tame.T, copies)]
        zeros = (cells == 0) & [not own.coded for own in schema.columns]
        often = np.c_[zeros.sum(axis=0), np.isnan(cells).sum(axis=0)] >= _FEWEST
        some = cells[: 1 + int(_WORK / max(often.sum(), 1) / cells.shape[1])]
        gates = _Gates(schema, some)
        for j, blank in np.argwhere(often).tolist():
            barred = {j, *(skip.column for skip in skips if skip.gate == j and skip.blank)}
            skips += _skips(schema, some, j, bool(blank), partial(gates.possible, barred))
        return Constraints(np.array(bounds), tuple(skips))

    @property
    def unasked(self) -> list[list[int]]:
        """For each gate, the columns that it leaves blank."""
        pairs = sorted({(skip.gate, skip.column) for skip in self.skips if skip.blank})
        return [[column for _, column in own] for _, own in groupby(pairs, lambda pair: pair[0])]

    def gates(self, schema: Schema) -> dict[str, list[str]]:
        """For each such column, by name, the columns that say which rows were asked."""
        found: dict[str, dict[str, None]] = {}
        for skip in (skip for skip in self.skips if skip.blank):
            column, gate = (schema.columns[j].heading for j in (skip.column, skip.gate))
            found.setdefault(column, {})[gate] = None
        return {column: [*gates] for column, gates in found.items()}

    def kept(self, filled: Array, gaps: Array, fill_unasked: bool = False) -> Array:
        """The cells, with those in the gaps within bounds, and skipped where they must be.

        A gate must let through a row that has an answer. It may itself be skipped, so the rules
        take two turns.
        """
        filled = np.where(gaps, filled.clip(*self.bounds.T), filled)
        for skip in self.skips:
            answers = filled[:, skip.column]
            answered = ~gaps[:, skip.column] & ~np.isnan(answers) & (skip.blank | (answers != 0))
            filled[skip.rows(filled) & gaps[:, skip.gate] & answered, skip.gate] = skip.asked
        for skip in [own for own in self.skips if not (own.blank and fill_unasked)] * 2:
            filled[skip.rows(filled) & gaps[:, skip.column], skip.column] = (0, np.nan)[skip.blank]
        return filled

    def to_state(self) -> dict[str, Any]:
        return {"bounds": self.bounds, "skips": [skip._asdict() for skip in self.skips]}

    @staticmethod
    def from_state(state: State, schema: Schema) -> "Constraints":
        def skip(own: State) -> Skip:
            cells = map(own.number, ("low", "high", "asked"))
            return Skip(own.count("column"), own.get("blank", bool), own.count("gate"), *cells)

        skips = tuple(map(skip, state.groups("skips")))
        if any(max(skip.column, skip.gate) >= len(schema.columns) for skip in skips):
            raise ValueError("a skip names no column")
        return Constraints(state.array("bounds", len(schema.columns), 2), skips)
