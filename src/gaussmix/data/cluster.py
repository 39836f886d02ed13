"""Rows in a Dask array. Blocks stay on their workers; parameters and statistics travel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.arrays import unmasked
from gaussmix.data.block import Block, Summand
from gaussmix.data.memory import Memory
from gaussmix.data.source import Change

_FAN_IN = 8


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def _visit(
    work: Callable[[Memory], Any], changes: tuple, names: list[str], rows: Array, *others: Any
) -> Any:
    extras = {name: np.asarray(a, float).ravel() for name, a in zip(names, others, strict=True)}
    for name in (name for name, array in extras.items() if len(array) != len(rows)):
        raise ValueError(f"{name} is not partitioned as X is.")
    weights = extras.pop("sample_weight", None)
    return work(Memory(Block(np.asarray(unmasked(rows)), weights, extras=extras), 1, changes))


def _sum(*parts: Any) -> Any:
    return reduce(add, parts)


@dataclass(frozen=True)
class Cluster:
    rows: Any  # a Dask array, in one chunk across its columns
    beside: dict[str, Any]  # any sample_weight and labels, as Dask arrays with those row chunks
    changes: tuple[Change, ...] = ()

    @property
    def n_columns(self) -> int:
        return self.rows.shape[1]

    def changed(self, change: Change) -> "Cluster":
        return replace(self, changes=(*self.changes, change))

    def persisted(self) -> "Cluster":
        """Kept on a cluster's workers, which spill to disk. Without one, each pass reads anew."""
        from dask.base import get_scheduler

        if not hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info"):
            return self
        beside = {name: array.persist() for name, array in self.beside.items()}
        return replace(self, rows=self.rows.persist(), beside=beside)

    @cached_property
    def _parts(self) -> list[tuple[Any, ...]]:
        arrays = [self.rows, *self.beside.values()]
        return list(zip(*(array.to_delayed().ravel() for array in arrays), strict=True))

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        from dask import delayed

        summed = partial(Memory.map, function=function, cost=cost)
        work = partial(_visit, summed, self.changes, [*self.beside])
        # One node holds the parameters, so that they go to each worker once.
        shared = delayed([work], traverse=False)
        level = [delayed(_call)(shared, *part) for part in self._parts]
        while len(level) > 1:
            level = [delayed(_sum)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()

    def collect(self, function: Callable[[Block], Array], cost: float) -> Any:
        """A lazy Dask array."""
        collected = partial(Memory.collect, function=function, cost=cost)
        work = partial(_visit, collected, self.changes, [])
        empty = work(np.empty((0, self.n_columns)))
        chunks = (self.rows.chunks[0], *((size,) for size in empty.shape[1:]))
        dropped = [1] if empty.ndim == 1 else []
        return self.rows.map_blocks(work, chunks=chunks, drop_axis=dropped, meta=empty)


def _call(shared: list[Callable[..., Any]], *arrays: Array) -> Any:
    return shared[0](*arrays)
