"""What a column holds, gathered a chunk at a time in bounded memory, before anything is judged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns import cells
from gaussmix.columns.chunks import MOST_SPELLINGS, Chunk, Raw
from gaussmix.columns.histogram import Histogram
from gaussmix.columns.vocabulary import ANSWERS

FEW = 5  # rows
_FIRST_ROWS = 20_000
_NO_NUMBERS = Histogram(np.empty(0), np.empty(0))


@dataclass
class Tally:
    """Of one column. Every size is a sum of the rows' weights."""

    total: float
    lightest: float  # the least weight of a row
    empty: float = 0.0
    typed: Histogram = _NO_NUMBERS  # from chunks in which the column is numeric
    # From the other chunks.
    parsed: Histogram = _NO_NUMBERS
    numerals: Counter[Any] = field(default_factory=Counter)  # the commonest spellings of those
    words: Counter[Any] = field(default_factory=Counter)  # and of the cells that are no numbers
    unread: float = 0.0  # all such cells
    limits: float = 0.0  # the cells that are censored
    styles: Counter[tuple[str, str]] = field(default_factory=Counter)  # by unit and decimal mark
    declared: Counter[str] = field(default_factory=Counter)  # "category" or "rating", by its dtype
    order: Counter[Any] = field(default_factory=Counter)  # of an ordered dtype's levels
    firsts: Array = field(default_factory=lambda: np.empty(0))  # its first numbers, in order

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)[:-1]))
        both.lightest = min(self.lightest, other.lightest)
        both.firsts = np.append(self.firsts, other.firsts)[:_FIRST_ROWS]
        both.numerals, both.words = _commonest(both.numerals), _commonest(both.words)
        return both

    @property
    def numbers(self) -> Histogram:
        return self.typed + self.parsed if len(self.parsed) else self.typed

    @property
    def spellings(self) -> Counter[Any]:
        """Of all cells, as a column of levels has them."""
        typed = zip(self.typed.values.tolist(), self.typed.sizes.tolist(), strict=True)
        return self.words + self.numerals + Counter({cells.as_text(v): n for v, n in typed})

    def is_repeated(self, size: float) -> bool:
        """Whether that is more than a few rows. Of a small table, a twentieth will do."""
        rows = size / max(self.lightest, 1.0)  # a survey's weights stand for thousands each
        return rows >= FEW or (size >= 2 * self.lightest and size >= 0.05 * self.total)

    def may_keep(self, text: Any, size: float) -> bool:
        """Whether a model may hold it. A sentence may be someone's own, even in a small table."""
        if len(str(text).split()) > 3:
            return size / max(self.lightest, 1.0) >= FEW
        return self.is_repeated(size) or cells.key(text) in ANSWERS


def _commonest(sizes: Counter[Any]) -> Counter[Any]:
    if len(sizes) <= MOST_SPELLINGS:
        return sizes
    return Counter(dict(sizes.most_common(MOST_SPELLINGS + 1)))


def _spellings(raw: Raw, sizes: Array, which: Array) -> Counter[Any]:
    places, found = np.flatnonzero(which & (sizes > 0)), Counter[Any]()
    for i in places[np.argsort(-sizes[places], kind="stable")[: MOST_SPELLINGS + 1]].tolist():
        cell = raw.spelled[i]
        found[cell if isinstance(cell, bool) else cells.as_text(cell)] += sizes[i].item()
    return found


def _of_column(raw: Raw, weights: Array | None) -> Tally:
    counts = np.ones(1) if weights is None else weights[weights > 0]
    # Weights from 1 count rows. Larger ones are a survey's, and say only how the rows compare.
    lightest = 1.0 if (counts <= 1).any() else float(counts.mean()) if len(counts) else np.inf
    found = Tally(float(len(raw.series) if weights is None else counts.sum()), lightest)
    found.firsts = (values := raw.values)[:_FIRST_ROWS].copy()
    if raw.numeric:
        found.typed = Histogram.of(np.where(np.isinf(values), np.nan, values), weights)
        found.empty = found.total - found.typed.total
        return found
    numbers, sizes = raw.numbers, raw.sizes(weights).astype(float)
    read, empty = np.isfinite(numbers.values), np.array([*map(cells.is_blank, raw.spelled)])
    # A limit belongs in the range, but is no value that rows are heaped on.
    found.parsed = Histogram.of(numbers.values, sizes * read * np.where(numbers.sides, 1e-9, 1))
    found.numerals, found.words = (_spellings(raw, sizes, own) for own in (read, ~read & ~empty))
    found.empty, found.unread = float(sizes @ empty), sizes[~read & ~empty].sum()
    found.limits = sizes[numbers.sides != 0].sum()
    found.styles[numbers.unit, numbers.decimal or "."] = sizes[read].sum()
    if isinstance(dtype := raw.series.dtype, pd.CategoricalDtype):
        if dtype.ordered:
            found.declared["rating"], found.order = 1, Counter(map(cells.key, dtype.categories))
        elif dtype.categories.dtype.kind in "fiu":
            found.declared["category"] = 1
    return found


@dataclass(frozen=True)
class Tallies:
    columns: dict[str, Tally]
    # For columns that are sure to be measurements, only the lowest and the highest value, and
    # whether any chunk has text in them.
    ends: Array

    @staticmethod
    def of(names: Sequence[str], many: list[str], chunk: Chunk) -> "Tallies":
        values = chunk.matrix(many) if many else np.empty((1, 0))
        worded = [name not in chunk.numeric for name in many]
        ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values), worded], float)
        return Tallies({name: _of_column(chunk[name], chunk.weights) for name in names}, ends)

    def __add__(self, other: "Tallies") -> "Tallies":
        ends = np.fmax(self.ends, other.ends)
        ends[0] = np.fmin(self.ends[0], other.ends[0])
        columns = {name: own + other.columns[name] for name, own in self.columns.items()}
        return Tallies(columns, ends)
