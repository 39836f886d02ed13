"""A frame as plain numbers, for the estimators that are built of Gaussians alone."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns.histogram import Histogram
from gaussmix.data.block import Block
from gaussmix.data.schema import NEW, Column, Design, Schema
from gaussmix.model.transforms.by_kind import scaled

UNSEEN = "unseen"  # the block's extra that marks the features of levels which the fit never saw
_MARKED_LEVELS = 20  # of a category; the rarer ones share a mark
_LOPSIDED = 2.0  # the ratio of the upper reach to the lower, from which an amount is logged


def _log_shift(column: Column, values: Array, weights: Array | None, asked: bool) -> float | None:
    """What to add to an amount before its logarithm, unless it is better left as it is.

    It is logged if its bulk is lopsided, and less so in logarithms. Quantiles decide, since a few
    wild rows must not change the scale on which they are judged.
    """
    if column.kind != "amount":
        return None
    numbers = Histogram.of(np.where(values > 0, values, np.nan), weights)
    marks = np.array([numbers.quantile(share) for share in (0.1, 0.5, 0.9)])
    if not asked:
        if numbers.total < 20 or not np.diff(marks).all():
            return None
        plain, logged = (np.divide(*np.diff(own)[::-1]) for own in (marks, np.log(marks)))
        if not (plain > _LOPSIDED and abs(np.log(logged)) < np.log(plain) / 2):
            return None
    return float(marks[0]) if column.masses else 0.0


@dataclass(frozen=True)
class Features:
    """A number stays as it is or becomes its logarithm, and a level gets a mark of 0 or 1."""

    schema: Schema
    logged: dict[int, float]  # positions in the schema, and the shifts

    @staticmethod
    def of(schema: Schema, cells: Block, logs: Collection[str]) -> "Features":
        each = zip(schema.columns, cells.rows.T, strict=False)
        shifts = (_log_shift(own, values, cells.weights, own.name in logs) for own, values in each)
        return Features(schema, {j: shift for j, shift in enumerate(shifts) if shift is not None})

    @cached_property
    def design(self) -> Design:
        return self.schema.ranked_design(_MARKED_LEVELS)

    @property
    def names(self) -> list[str]:
        each = zip(self.design.sources.tolist(), self.design.terms, strict=True)
        return [f"log({term})" if j in self.logged else term for j, term in each]

    def block(self, cells: Block) -> Block:
        rows, sources = self.design.rows(cells.rows), self.design.sources
        for j, shift in self.logged.items():
            values = scaled(self.schema.columns[j], 0.0, cells.rows[:, j] + shift)[0]
            rows[:, sources == j] = values[:, None]
        unseen = (cells.rows[:, sources] == NEW) & np.isnan(rows)
        extras = {UNSEEN: unseen} if unseen.any() else {}
        return Block(rows, cells.weights, gaps=bool(np.isnan(rows).any()), extras=extras)

    def by_column(self, scores: Array) -> Array:
        """From a z-score for each feature to one for each column. A category's has no sign."""
        firsts = np.flatnonzero(np.diff(self.design.sources, prepend=-1))
        largest = np.fmax.reduceat(np.abs(scores), firsts, axis=1)
        signed = [own is None for own in self.design.indicators.values()]
        return np.where(signed, scores[:, firsts], largest)
