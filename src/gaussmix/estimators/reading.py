"""How an estimator gets from a caller's X to a `Table`, and from that to rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gaussmix.checks import Array
from gaussmix.columns.chunks import is_frame
from gaussmix.columns.encoding import encode
from gaussmix.columns.hints import Hints
from gaussmix.columns.reading import read
from gaussmix.columns.sources import Frames, as_frame
from gaussmix.columns.sparse import in_chunks, telling_columns
from gaussmix.columns.writing import fill
from gaussmix.data.block import Block
from gaussmix.data.cluster import is_dask
from gaussmix.data.memory import Memory
from gaussmix.data.schema import Schema, Table
from gaussmix.data.source import Source
from gaussmix.data.stream import is_stream
from gaussmix.data.weights import check_weights
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.sources import open_rows
from gaussmix.estimators.validation import check_width


def in_memory(X: Any) -> bool:
    X = X.cells if isinstance(X, Table) else X
    return not (is_dask(X) or is_stream(X))


def read_table(estimator: Any, X: Any, weights: Any, hints: Hints) -> Table:
    """Read X for a fit, and record its columns on the estimator."""
    if isinstance(X, Table):
        refit = X.schema == getattr(estimator, "_schema", None)
        return X if refit else record(estimator, X, X.schema.sources, True)
    width, frames = X.shape[1] if issparse(X) else 0, Frames(X, weights)
    if width:
        frames = Frames(in_chunks(X, telling_columns(X), weights))
    elif in_memory(X):
        frames.head.weights = check_weights(weights, len(frames.head))
    schema = read(frames, names := [*frames.head.frame], hints)
    schema = replace(schema, header=()) if width else schema
    table = Table(schema, frames.cells(schema, schema.censored))
    return record(estimator, table, range(width) if width else names, frames.named)


def record(estimator: Any, table: Table, names: Sequence[Any], named: bool) -> Table:
    """Note on the estimator the columns that the table was read from."""
    estimator.n_features_in_ = len(names)
    vars(estimator).pop("feature_names_in_", None)
    if named:
        estimator.feature_names_in_ = np.array(names, object)
    return table


def names_of(estimator: Any, schema: Schema) -> list[str]:
    """Those of all the columns that the estimator was given, in order, and then of any y."""
    if (given := column_names(estimator)) is None:
        given = schema.header or range(estimator.n_features_in_)
    names = [*map(str, given)]
    return names + [name for name in schema.only("response").names if name not in names]


def frames_of(estimator: Any, schema: Schema, X: Any, weights: Any = None) -> Frames:
    """New rows. A frame's columns go by name, and an array's in the order of the fit's."""
    names, shape = names_of(estimator, schema), [*np.shape(X)] if in_memory(X) else []
    if not is_frame(X) and len(shape) == 2:
        check_width(estimator, shape[1], len(names))
    if issparse(X):
        return Frames(in_chunks(X, [*map(int, schema.sources)], weights))
    if is_frame(X) and column_names(estimator) is None and shape[1:] == [len(names)]:
        given = as_frame(X)  # the fit had no names to match these with
        X = given if {*given} == {*names} else given.set_axis(names, axis=1)
    return Frames(X, names=names)


def table_of(estimator: Any, schema: Schema, X: Any, weights: Any = None) -> Table:
    """New rows, read as those of the fit were."""
    if isinstance(X, Table):
        return X
    sided = not (schema.wide or schema.plain)
    return Table(schema, frames_of(estimator, schema, X, weights).cells(schema, sided))


def imputed(estimator: Any, X: Any, completed: Callable[[Table], Array]) -> Any:
    """A copy of X, whose gaps have the cells that `completed` gives its table."""
    if issparse(X) or not in_memory(X):
        raise ValueError("impute takes dense rows in memory; give it one chunk at a time.")
    if isinstance(X, Table):
        return Table(X.schema, completed(X))
    chunk = frames_of(estimator, schema := estimator.schema_, X).head
    return fill(X, chunk, schema, completed(Table(schema, encode(chunk, schema))))


def open_cells(estimator: Any, cells: Any, X: Any, weights: Any, labels: Any = None) -> Source:
    """The cells that were read from X. Those of a sparse matrix come with their weights."""
    where = SimpleNamespace(n_jobs=estimator.n_jobs, device=getattr(estimator, "device", None))
    return open_rows(where, cells, True, None if issparse(X) else weights, labels)


def gathered(rows: Source) -> Block:
    """All the rows, in memory."""
    if isinstance(rows, Memory):
        return rows.block
    chunks = rows.map(lambda block: [block.on_host()])
    block = Block.concat(chunks)
    return replace(block, weights=None) if chunks[0].weights is None else block
