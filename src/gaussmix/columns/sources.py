"""Frames wherever they live: in memory, in a stream, in Dask or in a sparse matrix."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.chunks import Chunk, is_frame, to_pandas
from gaussmix.columns.encoding import encode
from gaussmix.columns.tally import Tallies
from gaussmix.data.arrays import is_foreign, to_host, unmasked
from gaussmix.data.cluster import is_dask
from gaussmix.data.schema import Schema
from gaussmix.data.stream import Stream, is_stream


def as_frame(X: Any, names: Sequence[str] = ()) -> pd.DataFrame:
    """X with its columns named in text. An array's get these `names`, or else their positions."""
    if is_frame(X):
        frame, names = to_pandas(X), ()
    else:
        rows = unmasked(to_host(X) if is_foreign(X) else X)
        if (array := np.asarray(rows)).ndim != 2 or array.dtype.kind == "c" or not array.shape[1]:
            from sklearn.utils import check_array

            check_array(rows, ensure_all_finite=False)  # raises, in the words that callers know
        if array.dtype.kind in "OUS":
            frame = pd.DataFrame(rows).infer_objects()
        else:
            frame = pd.DataFrame(array if array.dtype.kind in "fiu" else array * 1.0, copy=False)
    if (own := pd.Index(names) if names else frame.columns.map(str)).has_duplicates:
        raise ValueError(f"X has two columns called {own[own.duplicated()][0]!r}.")
    if len(own) != frame.shape[1]:
        raise ValueError(f"X has {frame.shape[1]} features, but the model is expecting {len(own)}.")
    return frame.set_axis(own, axis=1)


def _weighed(task: Callable[[Chunk], Tallies], part: Any, weights: Any = None) -> Tallies:
    """Whole weights count rows. Others need only be in proportion within a chunk."""
    if weights is not None and (weights := np.asarray(weights, float)).shape != (len(part),):
        raise ValueError("The weights are not partitioned as X is.")
    if weights is not None and (weights % 1).any():
        weights = weights / weights.mean()
    return task(Chunk(as_frame(part), weights))


def _partitions(X: Any) -> list[Any]:
    return list(np.ravel((X if hasattr(X, "columns") else X.rechunk({1: -1})).to_delayed()))


def _encoded(schema: Schema, sided: bool, names: Sequence[str], part: Any) -> Array:
    return encode(Chunk(as_frame(part, names)), schema, sided)


def _as_numbers(work: Callable[[Any], Array], part: Any) -> pd.DataFrame:
    return pd.DataFrame(work(part), part.index, dtype=float).rename(columns=str)


@dataclass
class Frames:
    """What a caller gave as X, as the chunks that `read` takes."""

    X: Any
    weights: Any = None  # checked, if X is in memory
    names: Sequence[str] = ()  # for the columns of arrays

    @cached_property
    def first(self) -> Any:
        """The first part that has rows, as the caller gave it."""
        if is_dask(self.X):
            return next(
                (p for p in (part.compute() for part in _partitions(self.X)) if len(p)), None
            )
        return next(Stream.of(self.X).triples(), [None])[0] if is_stream(self.X) else self.X

    @cached_property
    def head(self) -> Chunk:
        if self.first is None or not len(frame := as_frame(self.first, self.names)):
            raise ValueError("X has no rows (0 samples).")
        return Chunk(frame, self.weights if self.first is self.X else None)

    @property
    def named(self) -> bool:
        if not isinstance(self.first, pd.DataFrame | pd.Series):
            return is_frame(self.first)
        return any(isinstance(name, str) for name in to_pandas(self.first).columns)

    def total(self, task: Callable[[Chunk], Tallies], names: Sequence[str]) -> Tallies:
        if is_stream(self.X):
            return reduce(add, (_weighed(task, *own[:2]) for own in Stream.of(self.X).triples()))
        if not is_dask(self.X):
            return task(self.head)
        from dask import compute, delayed

        parts = _partitions(self.X)
        weights = list(np.ravel(self.weights.to_delayed())) if is_dask(self.weights) else []
        aligned = weights if len(weights) == len(parts) else [None] * len(parts)
        return reduce(add, compute(*map(delayed(partial(_weighed, task)), parts, aligned)))

    def cells(self, schema: Schema, sided: bool) -> Any:
        """In the kind of array that suits X. Those that come in chunks have sides if `sided`."""
        X, work = self.X, partial(_encoded, schema, sided, self.names)
        width = len(schema.columns) + sided * len(schema.continuous)
        if is_stream(X):

            def chunks() -> Iterator[tuple[Any, ...]]:
                return ((work(part), *rest) for part, *rest in Stream.of(X).triples())

            return Stream(chunks)
        if not is_dask(X):
            return encode(self.head, schema)
        if hasattr(X, "columns"):
            meta = pd.DataFrame(np.empty((0, width))).rename(columns=str)
            return X.map_partitions(partial(_as_numbers, work), meta=meta).to_dask_array()
        X = X.rechunk({1: -1})
        return X.map_blocks(work, chunks=(X.chunks[0], (width,)), meta=np.empty((0, width)))
