"""How a model's columns are laid out for pictures: which are logged, and a mark for each level."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.estimators.tabular import TabularMixture

_MARKED_LEVELS = 8
_JITTER = 0.3  # of a step, so that rows with the same whole numbers do not hide each other


@dataclass(frozen=True)
class Layout:
    """The features are the d columns, where a category's is all zero, and then the `marks`."""

    shifts: Array  # for each feature: it is drawn as log(x + shift), or as it is for NaN
    faithful: bool = True  # whether the model's components are ellipses in these features
    marks: tuple[tuple[int, int, Any], ...] = ()  # a category's position, a code, and its level
    steps: dict[int, float] = field(default_factory=dict)  # of ratings and counts

    @staticmethod
    def of(mixture: Any, d: int) -> "Layout":
        shifts = np.full(d, np.nan)
        if not isinstance(mixture, TabularMixture):
            shifts[mixture.log_columns_] = mixture.log_shifts_
            return Layout(shifts)
        schema, scale, marks, steps = mixture.schema_, getattr(mixture, "scale_", None), [], {}
        powers = scale.powers if scale and not mixture.projection_ else ()
        faithful = len(powers) == len(schema.columns) and not (
            schema.censored or any(column.masses for column in schema.columns)
        )
        for j, power in zip(schema.continuous, powers, strict=False):
            column = schema.columns[j]
            faithful &= power == 1 or not (power or column.whole)
            if power < 0.5 and not column.whole:
                shifts[j] = 2 * column.margin * (column.low == 0)
        for j, column in enumerate(schema.columns):
            if column.coded:
                commonest = np.argsort(np.negative(column.sizes), kind="stable")[:_MARKED_LEVELS]
                marks += [(j, int(code), column.levels[code]) for code in commonest]
            elif not column.continuous:
                steps[j] = np.diff(column.levels).min() if column.levels else 1.0
        return Layout(np.append(shifts, [np.nan] * len(marks)), faithful, tuple(marks), steps)

    @cached_property
    def coded(self) -> set[int]:
        return {j for j, *_ in self.marks}

    @cached_property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        return np.array([*range(len(self.shifts) - len(self.marks)), *(j for j, *_ in self.marks)])

    def drawn(self, j: int, values: Array) -> Array:
        """A column's values, on the scale of its axis."""
        if np.isnan(self.shifts[j]):
            return values
        return np.log(np.where(values + self.shifts[j] > 0, values + self.shifts[j], np.nan))

    def features(self, rows: Array, jitter: bool = False) -> Array:
        rows, rng = np.array(rows, float), np.random.default_rng(0)
        marks = [np.where(np.isnan(rows[:, j]), np.nan, rows[:, j] == c) for j, c, _ in self.marks]
        rows[:, list(self.coded)] = 0.0
        for j in np.flatnonzero(~np.isnan(self.shifts)).tolist():
            rows[:, j] = self.drawn(j, rows[:, j])
            if jitter:  # a value with no logarithm goes at the axis's end
                rows[:, j] = np.fmax(rows[:, j], np.fmin.reduce(rows[:, j]))
        for j, step in self.steps.items() if jitter else ():
            rows[:, j] += step * rng.uniform(-_JITTER, _JITTER, len(rows))
        return np.column_stack([rows, *marks]) if marks else rows
