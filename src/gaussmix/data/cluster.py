"""Rows in a Dask array. Blocks stay on their workers; parameters and statistics travel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from gaussmix.data.block import Block, Summand
from gaussmix.data.memory import Memory
from gaussmix.data.source import Change
from gaussmix.kernels.compile import Array

_FAN_IN = 8


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def _visit(work: Callable[[Memory], Any], changes: tuple, rows: Array, weights: Any = None) -> Any:
    if weights is not None:
        weights = np.asarray(weights, float).reshape(-1)
        if len(weights) != len(rows):
            raise ValueError("sample_weight is not partitioned as X is.")
    return work(Memory(Block(np.asarray(rows), weights), 1, changes))


def _sum(*parts: Any) -> Any:
    return reduce(add, parts)


@dataclass(frozen=True)
class Cluster:
    rows: Any  # a Dask array, in one chunk across its columns
    weights: Any = None  # a Dask array with the same row chunks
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
        weights = None if self.weights is None else self.weights.persist()
        return replace(self, rows=self.rows.persist(), weights=weights)

    @cached_property
    def _parts(self) -> list[tuple[Any, ...]]:
        arrays = [self.rows] if self.weights is None else [self.rows, self.weights]
        return list(zip(*(array.to_delayed().ravel() for array in arrays), strict=True))

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        from dask import delayed

        # One node holds the parameters, so that they go to each worker once.
        work = partial(_visit, partial(Memory.map, function=function, cost=cost), self.changes)
        shared = delayed([work], traverse=False)
        level = [delayed(_call)(shared, *part) for part in self._parts]
        while len(level) > 1:
            level = [delayed(_sum)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        return level[0].compute()

    def collect(self, function: Callable[[Block], Array], cost: float) -> Any:
        """A lazy Dask array."""
        work = partial(_visit, partial(Memory.collect, function=function, cost=cost), self.changes)
        empty = work(np.empty((0, self.n_columns)))
        chunks = (self.rows.chunks[0], *((size,) for size in empty.shape[1:]))
        dropped = [1] if empty.ndim == 1 else []
        return self.rows.map_blocks(work, chunks=chunks, drop_axis=dropped, meta=empty)


def _call(shared: list[Callable[..., Any]], *arrays: Array) -> Any:
    return shared[0](*arrays)
