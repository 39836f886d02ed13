"""Columns by name or position."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.checks import Array


@dataclass(frozen=True)
class ColumnNames:
    count: int
    names: tuple[str, ...] | None

    def position(self, column: Any) -> int:
        if self.names is not None and isinstance(column, str) and column in self.names:
            return self.names.index(column)
        whole = isinstance(column, Integral) and not isinstance(column, bool)
        if whole and -self.count <= int(column) < self.count:
            return int(column) % self.count
        known = "" if self.names is None else f", or one of {', '.join(self.names):.200}"
        raise ValueError(
            f"There is no column {column!r:.60}; give a position below {self.count}{known}."
        )

    def positions(self, columns: Any) -> list[int]:
        """Of one column or several, each at most once."""
        several = isinstance(columns, Iterable) and not isinstance(columns, str)
        found = [self.position(column) for column in (columns if several else [columns])]
        if len(set(found)) < len(found):
            raise ValueError("A column is given more than once.")
        return found

    def marginal(self, columns: Any) -> list[int]:
        """The positions of a marginal's columns."""
        if not (kept := self.positions(columns)):
            raise ValueError("marginal needs at least one column.")
        return kept

    def only(self, positions: list[int]) -> "ColumnNames":
        names = self.names
        return ColumnNames(len(positions), names and tuple(names[j] for j in positions))

    def require_one(self, method: str) -> None:
        if self.count != 1:
            raise ValueError(
                f"{method} needs one column, and there are {self.count}; "
                "use marginal or project first."
            )

    def is_one_column(self, x: Any) -> bool:
        """Whether x is a Series of one column's values, and not of one row's."""
        names, name = self.names or (), getattr(x, "name", None)
        return name in names and not x.index.isin(names).all()

    def points(self, x: Any) -> Array:
        """An array of shape (..., d). Labelled values are matched to the columns by name."""
        if self.names is not None and hasattr(x, "keys") and _labelled(x, self.count):
            for name in self.names:
                if name not in x:
                    raise ValueError(f"x has no column {name!r}.")
            each = [np.asarray(x[name], float) for name in self.names]
            return np.stack(np.broadcast_arrays(*each), axis=-1)
        points = np.asarray(x, float)
        if self.count == 1:
            return points if points.shape[1:] == (1,) else points[..., None]
        if points.shape[-1:] != (self.count,):
            raise ValueError(f"x must have {self.count} columns, but has shape {points.shape}.")
        return points


def _labelled(x: Any, d: int) -> bool:
    """Whether the keys of a dict, DataFrame or Series name columns."""
    if d == 1 and getattr(x, "ndim", 2) == 1:  # this Series is one column, and its keys are rows
        return False
    return any(isinstance(key, str) for key in x.keys())  # noqa: SIM118
