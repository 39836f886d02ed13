"""Frames wherever they live: in memory, in a stream or in Dask."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.data.cluster import is_dask
from gaussmix.data.schema import Schema
from gaussmix.data.source import Source
from gaussmix.data.stream import Stream
from gaussmix.estimators.frames.reading import Encoded, as_frame, encode
from gaussmix.estimators.frames.survey import Tally, Wishes, find_schema
from gaussmix.estimators.sources import open_rows
from gaussmix.estimators.weights import check_weights
from gaussmix.kernels.compile import Array

Task = Callable[[Any, Array | None], Tally]


def _is_stream(X: Any) -> bool:
    return not is_dask(X) and (callable(X) or isinstance(X, Stream | Iterator))


def in_memory(X: Any) -> bool:
    return not (is_dask(X) or _is_stream(X))


def _chunks(X: Any) -> Iterator[tuple[Any, ...]]:
    """A stream's chunks, each with its weights and labels or None."""
    for chunk in X if isinstance(X, Stream) else Stream(X):
        triple: tuple[Any, ...] = (
            (*chunk, None, None)[:3] if isinstance(chunk, tuple) else (chunk, None, None)
        )
        if len(triple[0]):
            yield triple


def _counted(task: Task, chunk: Any, weights: Any = None) -> Tally:
    """Whole weights count rows. Others need only be in proportion within a chunk."""
    if weights is not None and (weights := np.asarray(weights, float)).shape != (len(chunk),):
        raise ValueError("The weights are not partitioned as X is.")
    if weights is not None and (weights % 1).any():
        weights = weights / weights.mean()
    return task(chunk, weights)


def _partitions(X: Any) -> list[Any]:
    return list(np.ravel((X if hasattr(X, "columns") else X.rechunk({1: -1})).to_delayed()))


def _over_dask(X: Any, sample_weight: Any, task: Task) -> Tally:
    from dask import compute, delayed

    parts = _partitions(X)
    weights = list(np.ravel(sample_weight.to_delayed())) if is_dask(sample_weight) else []
    aligned = weights if len(weights) == len(parts) else [None] * len(parts)
    each = map(delayed(partial(_counted, task)), parts, aligned)
    return reduce(add, compute(*each))


def survey(X: Any, sample_weight: Any, wishes: Wishes) -> tuple[Schema, list[str], bool]:
    """The schema of X, all its columns' names, and whether those are its own."""
    if isinstance(X, Encoded):
        return X.schema, X.schema.names, True
    if is_dask(X):
        first = next((p for p in (part.compute() for part in _partitions(X)) if len(p)), None)
    else:
        first = next(_chunks(X), [None])[0] if _is_stream(X) else X
    if first is None or not len(frame := as_frame(first)):
        raise ValueError("X has no rows (0 samples).")

    def over_chunks(task: Task) -> Tally:
        if is_dask(X):
            return _over_dask(X, sample_weight, task)
        if _is_stream(X):
            return reduce(add, (_counted(task, chunk, weights) for chunk, weights, _ in _chunks(X)))
        return task(frame, check_weights(sample_weight, len(frame)))

    names = getattr(first, "columns", [getattr(first, "name", None)])
    named = any(isinstance(name, str) for name in names)
    return find_schema(frame, over_chunks, wishes, named), list(frame.columns), named


def _as_numbers(schema: Schema, sided: bool, part: Any) -> pd.DataFrame:
    return pd.DataFrame(encode(part, schema, sided), part.index).rename(columns=str)


def open_cells(
    X: Any, schema: Schema, n_jobs: int | None, sided: bool, sample_weight: Any, labels: Any
) -> Source:
    """The cells of X. Those that are read a chunk at a time have sides if `sided`."""
    width = len(schema.columns) + sided * len(schema.continuous)
    cells: Any
    if isinstance(X, Encoded):
        cells = X.cells
    elif is_dask(X) and hasattr(X, "columns"):
        meta = pd.DataFrame(np.empty((0, width))).rename(columns=str)
        cells = X.map_partitions(partial(_as_numbers, schema, sided), meta=meta).to_dask_array()
    elif is_dask(X):
        X, work = X.rechunk({1: -1}), partial(encode, schema=schema, sided=sided)
        cells = X.map_blocks(work, chunks=(X.chunks[0], (width,)), meta=np.empty((0, width)))
    elif _is_stream(X):
        stream = X if isinstance(X, Stream) else Stream(X)
        cells = Stream(lambda: ((encode(c, schema, sided), *rest) for c, *rest in _chunks(stream)))
    else:
        cells = encode(X, schema)
    return open_rows(SimpleNamespace(n_jobs=n_jobs), cells, True, sample_weight, labels)
