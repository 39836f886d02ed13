"""`Schema`: what each column of a table holds. A model keeps it, to read new rows as it did.

A table's `cells` are a float matrix with a column for each of the schema's. A missing cell is
NaN, and a cell of a `coded` column is its place among the levels. If any cell is censored, a
side follows for each continuous column: -1 for below the cell's value, 1 for above, and else 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gaussmix.kernels.compile import Array

CONTINUOUS = ("measurement", "amount", "share")
KINDS = (*CONTINUOUS, "count", "rating", "category", "yes/no")
WIDE = 50  # columns of numbers


@dataclass(frozen=True)
class Column:
    name: str
    kind: str

    # For a category, a yes/no column or a rating.
    levels: tuple[Any, ...] = ()
    sizes: tuple[float, ...] = ()  # the rows at each level
    rare: tuple[int, ...] = ()  # the places of the levels that are pooled

    # For numbers.
    low: float = 0.0
    high: float = 0.0
    step: float = 0.0  # to which they are recorded, or 0
    whole: float = 0.0  # of which a share is a part: 1 or 100
    margin: float = 0.0  # half the least distance of a value from zero, or from `whole`
    masses: tuple[float, ...] = ()  # those of zero and `whole` that many rows have exactly
    censored: bool = False
    codes: tuple[float, ...] = ()  # values that were found to stand for a missing cell
    decimal: str = "."  # the mark in numbers that are written as text
    unit: str = ""  # and the unit that they are written with

    @property
    def continuous(self) -> bool:
        return self.kind in CONTINUOUS

    @cached_property
    def worded(self) -> bool:
        """Whether some of its levels are not numbers."""
        return any(isinstance(level, str | bool) for level in self.levels)

    @property
    def coded(self) -> bool:
        return self.worded or self.kind in ("category", "yes/no")

    @property
    def limits(self) -> tuple[float, float]:
        """The range of possible values: a little wider than the rows', and of the same sign."""
        room = (self.high - self.low) * (1 if self.censored else 0.25)
        low, high = self.low - room, self.high + room
        if self.low > 0 or (self.low == 0 and not (self.censored and self.kind == "measurement")):
            low = max(low, 0.0)
        if self.high <= 0:
            high = min(high, 0.0)
        return low, min(high, self.whole) if self.whole else high

    def recorded(self, values: Array) -> Array:
        """Numbers as the column would hold them."""
        low, high = self.limits
        if not self.step:
            return values.clip(low, high)
        ends = np.ceil(low / self.step - 1e-9), np.floor(high / self.step + 1e-9)
        steps = np.rint(values / self.step).clip(*ends) + 0.0
        places = max(9 - int(np.log10(max(abs(low), abs(high), 1.0))), 0) + 3
        return np.round(steps * self.step, places)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    left_out: Mapping[str, str] = field(default_factory=dict)  # the reason for each other column
    missing: tuple[str, ...] = ()  # words and numbers that the user said stand for a missing cell
    real: tuple[str, ...] = ()  # and those that the user said do not

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def continuous(self) -> list[int]:
        """The positions of the columns that share a Gaussian."""
        return [j for j, column in enumerate(self.columns) if column.continuous]

    @cached_property
    def codes(self) -> set[float]:
        return {code for column in self.columns for code in column.codes}

    @property
    def wide(self) -> bool:
        """Whether it has too many continuous columns for groups to be looked for in them all."""
        return len(self.continuous) > WIDE

    @property
    def censored(self) -> bool:
        return any(column.censored for column in self.columns)
