"""Columns that are fitted as logarithms, because their amounts are skewed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Data
from gaussmix.model.transform import Transform


@dataclass(frozen=True, eq=False)
class Logs(Transform):
    """Each of `columns` becomes `log(x + shift)`."""

    columns: Array
    shifts: Array
    labels: tuple[str, ...]  # the columns, as messages name them

    def forward(self, block: Block) -> Block:
        block = block.on_host()
        rows = np.array(block.rows, float)
        amounts = rows[..., self.columns] + self.shifts
        if (bad := amounts <= 0).any():
            j = int(np.argwhere(bad)[0, -1])
            least = float(np.nanmin(rows[..., self.columns[j]]))
            raise ValueError(
                f"X has {least:g} in {self.labels[j]}, which is fitted as a logarithm."
            )
        rows[..., self.columns] = np.log(amounts)
        return replace(block, rows=rows)

    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        rows = np.array(rows, float)
        amounts = np.exp(np.minimum(rows[..., self.columns], 700.0)) - self.shifts
        rows[..., self.columns] = np.maximum(amounts, 0.0)
        return rows

    def renamed(self, names: Iterable[str]) -> list[str]:
        """All the columns' names, with `log(name)` or `log(name + shift)` for these."""
        names = list(names)
        for j, shift in zip(self.columns, self.shifts, strict=True):
            names[j] = f"log({names[j]} + {shift:g})" if shift else f"log({names[j]})"
        return names

    def log_jacobian(self, block: Block) -> Array:
        return -np.nansum(self.forward(block).rows[:, self.columns], axis=1)


def _least(columns: Array, block: Block) -> list[Array]:
    amounts = np.asarray(block.on_host().rows[:, columns], float)
    kinds = amounts, np.where(amounts > 0, amounts, np.nan)
    return [np.array([np.fmin.reduce(kind, initial=np.inf) for kind in kinds])]


def find_logs(data: Data, columns: Array, labels: tuple[str, ...]) -> Logs:
    """A column with zeros is shifted by half of its smallest positive amount."""
    lowest, positive = np.min(data.map(partial(_least, columns)), axis=0)
    for j in np.flatnonzero(lowest < 0):
        raise ValueError(f"X has negative values in {labels[j]}, which has no logarithm.")
    shifts = np.where(lowest > 0, 0.0, np.where(np.isfinite(positive), positive / 2, 1.0))
    return Logs(columns, shifts, labels)
