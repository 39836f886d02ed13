"""Anything that a caller can pass as X, as checked `Source`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gaussmix.checks import check_shape
from gaussmix.data.arrays import is_foreign, like, to_host
from gaussmix.data.block import Block
from gaussmix.data.cluster import Cluster, is_dask
from gaussmix.data.memory import Memory
from gaussmix.data.source import Source
from gaussmix.data.stream import Stream, Streamed
from gaussmix.estimators import validation
from gaussmix.estimators.validation import check_columns, check_rows, check_weights, scan
from gaussmix.kernels.threads import thread_count


def open_rows(estimator: Any, X: Any, fitting: bool, sample_weight: Any = None) -> Source:
    """Check X against the estimator, or record its columns there when `fitting`."""
    if is_dask(X):
        return _cluster(estimator, X, fitting, sample_weight)
    if callable(X) or isinstance(X, Stream | Iterator):
        return _stream(estimator, X if isinstance(X, Stream) else Stream(X), fitting, sample_weight)
    if is_foreign(X):
        return _device(estimator, X, fitting, sample_weight)
    block = check_rows(estimator, X, fitting, sample_weight)
    threads = thread_count(estimator.n_jobs) if fitting or len(block) > 2048 else 1
    if getattr(estimator, "device", None) in (None, "cpu"):
        return Memory(block, threads)
    from gaussmix.data.device import Device, move

    rows = move(block.rows if block.rows.dtype.kind == "f" else block.rows * 1.0, estimator.device)
    weights = None if block.weights is None else like(rows, block.weights.copy())
    return Device(Block(rows, weights, gaps=block.gaps), threads, from_host=True)


def _device(estimator: Any, X: Any, fitting: bool, sample_weight: Any) -> Source:
    from array_api_compat import array_namespace

    from gaussmix.data.device import Device

    X, xp = X.detach() if hasattr(X, "detach") else X, array_namespace(X)
    if X.ndim != 2 or 0 in X.shape or xp.isdtype(X.dtype, "complex floating"):
        check_rows(estimator, to_host(X), fitting)  # raises the usual error
    if X.dtype not in (xp.float32, xp.float64):
        X = xp.astype(X, xp.float32 if xp.isdtype(X.dtype, "real floating") else xp.float64)
    check_columns(estimator, X, X.shape[1], fitting)
    plain = (
        -validation.LARGEST_VALUE
        <= float(xp.min(X))
        <= float(xp.max(X))
        <= validation.LARGEST_VALUE
    )
    gaps = not plain and scan(to_host(X), None, fitting)
    weights = check_weights(
        to_host(sample_weight) if is_foreign(sample_weight) else sample_weight, X.shape[0]
    )
    block = Block(X, None if weights is None else like(X, weights.copy()), gaps=gaps)
    return Device(block, thread_count(estimator.n_jobs))


def _scanned(names: Any, fitting: bool, block: Block) -> Block:
    rows = block.rows if block.rows.dtype.kind in "fiub" else validation.numbers(block.rows)
    return replace(block, rows=rows, gaps=scan(rows, names, fitting))


def _weight_sums(block: Block) -> list[validation.WeightSums]:
    return [validation.weight_sums(block.counts)]


def _rescaled(factor: float, block: Block) -> Block:
    return replace(block, weights=block.counts * factor)


def _lazily_checked(rows: Source, names: Any, fitting: bool, weighted: bool) -> Source:
    """Rows that are checked as they are visited."""
    if weighted and (factor := validation.weight_factor(rows.map(_weight_sums))) != 1:
        rows = rows.changed(partial(_rescaled, factor))
    return rows.changed(partial(_scanned, names, fitting))


def _stream(estimator: Any, stream: Stream, fitting: bool, sample_weight: Any) -> Source:
    if sample_weight is not None:
        raise ValueError("A stream's weights go in its chunks, as pairs (rows, weights).")

    def pairs() -> Iterator[tuple[Any, Any]]:
        each = (chunk if isinstance(chunk, tuple) else (chunk, None) for chunk in stream)
        return ((rows, weights) for rows, weights in each if len(rows))

    first, weighted = next(pairs(), (np.empty((0, 1)), None))
    d, names = check_rows(estimator, first, fitting).rows.shape[1], getattr(first, "columns", None)

    def blocks() -> Iterator[Block]:
        for chunk, weights in pairs():
            rows = validation.numbers(chunk)
            if rows.shape[1] != d or list(getattr(chunk, "columns", ())) != list(
                () if names is None else names
            ):
                raise ValueError("A chunk of the stream has other columns than the first.")
            if (weights is None) != (weighted is None):
                raise ValueError("Either every chunk of a stream has weights, or none has.")
            if weights is not None:
                weights = check_shape("A chunk's weights", weights, (len(rows),))
            yield Block(rows, weights)

    rows = Streamed(blocks, d, thread_count(estimator.n_jobs))
    return _lazily_checked(rows, names, fitting, weighted is not None)


def _cluster(estimator: Any, X: Any, fitting: bool, sample_weight: Any) -> Source:
    import dask.array as da
    import pandas as pd

    names, described = getattr(X, "columns", None), X
    if names is not None:
        described = pd.DataFrame(columns=names)
        for j, dtype in enumerate(X.dtypes):
            if dtype.kind not in "fiub":
                raise ValueError(
                    f"X has {dtype} in {validation.column_name(names, j)}; give numbers."
                )
        single = all(dtype == np.float32 for dtype in X.dtypes)
        X = X.astype(np.float32 if single else np.float64).to_dask_array()
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, but has {X.ndim}. Reshape your data.")
    check_columns(estimator, described, X.shape[1], fitting)
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    weights = (
        sample_weight.to_dask_array()
        if hasattr(sample_weight, "npartitions") and hasattr(sample_weight, "to_dask_array")
        else sample_weight
    )
    if weights is not None:
        weights = da.asarray(weights)
        if not (np.isnan(X.shape[0] + weights.shape[0]) and weights.numblocks == X.numblocks[:1]):
            X, weights = (
                a.copy().compute_chunk_sizes() if np.isnan(a.size) else a for a in (X, weights)
            )
            if weights.shape != X.shape[:1]:
                raise ValueError(
                    f"sample_weight has shape {weights.shape}, but X has {len(X)} rows."
                )
            weights = weights.rechunk((X.chunks[0],))
    rows = Cluster(X, weights).persisted() if fitting else Cluster(X, weights)
    return _lazily_checked(
        rows, None if names is None else list(names), fitting, weights is not None
    )
