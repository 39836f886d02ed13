"""Tables held as arrays: npy, npz and MAT files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.io.tables.guards import check_unpacked, undamaged
from gaussmix.io.tables.mat import read_variables
from gaussmix.io.tables.mat_values import Unread
from gaussmix.io.tables.table import Cells, FileHints, Matrix, Piece, TableFile, listed, spans


def array_table(values: Array, source: str, names: list[str] | None = None) -> TableFile:
    """A matrix, a vector (one column), or a vector of records."""
    if values.dtype.names and values.ndim == 1:
        header = list(values.dtype.names)

        def records() -> Iterator[Piece]:
            for span, numbers in spans(len(values), len(header)):
                yield Cells(source, numbers, [list(row) for row in values[span].tolist()])

        return TableFile(source, "array", header, len(header), records)
    if values.ndim not in (1, 2) or values.dtype.kind not in "fiub" or not values.size:
        raise ValueError(
            f"{source} holds {values.dtype} values of shape {values.shape}, "
            "where a matrix of real numbers is needed."
        )
    matrix = values.reshape(len(values), -1)
    matrix = matrix.view(np.uint8) if matrix.dtype == bool else matrix

    def pieces() -> Iterator[Piece]:
        for span, numbers in spans(*matrix.shape):
            yield Matrix(source, numbers, matrix[span])

    return TableFile(source, "array", names, matrix.shape[1], pieces, matrix=matrix)


def _dense(values: Any, source: str) -> Array:
    if isinstance(values, np.ndarray):
        return values
    check_unpacked(8 * values.shape[0] * values.shape[1], source)
    with undamaged(source, "a MAT file"):
        return values.toarray()


def _flattened(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A MAT file's variables and its structs' fields, without their axes of length 1."""
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value.squeeze() if isinstance(value, np.ndarray) else value


def _choose(every: Mapping[str, Any], source: str, asked: str | None) -> TableFile:
    """The variable asked for, or the only matrix, or the only vector."""
    arrays = {n: a for n, a in every.items() if hasattr(a, "dtype") and a.dtype.kind in "fiubcV"}
    unread = {name: value.kind for name, value in every.items() if isinstance(value, Unread)}
    described = {name: " x ".join(map(str, a.shape)) for name, a in arrays.items()} | unread
    shapes = listed([f"{name} ({about})" for name, about in described.items()])
    advice = " Save a MATLAB table with writetable instead." * any(
        "table" in kind for kind in unread.values()
    )
    if not arrays:
        only = f", only {shapes}" if unread else ""
        raise ValueError(f"{source} holds no numeric matrix{only}.{advice}")
    if asked is None:
        axes = {n: sum(size > 1 for size in a.shape) for n, a in arrays.items() if a.ndim <= 2}
        found = [n for n in axes if axes[n] == 2] or [n for n in axes if axes[n] == 1]
        if len(found or arrays) != 1:
            raise ValueError(f"{source} holds {shapes}; choose with --variable.")
        table = array_table(_dense(arrays[name := (found or [*arrays])[0]], source), source)
        if len(described) > 1:
            table.note(f"Read the variable {name}; --variable chooses among {shapes}.{advice}")
        return table
    names = [name.strip() for name in asked.split(",")]
    for name in names:
        if name not in arrays:
            raise ValueError(
                f"--variable: {source} has no matrix {name!r}; it holds {shapes}.{advice}"
            )
    tables = [array_table(_dense(arrays[name], source), source) for name in names]
    if len(names) == 1:
        return tables[0]
    parts = [np.asarray(table.matrix) for table in tables]
    if len({part.shape[:1] for part in parts}) > 1:
        raise ValueError(f"--variable: the lengths differ; {source} holds {shapes}.")
    header = [
        name if part.shape[1] == 1 else f"{name}{j + 1}"
        for name, part in zip(names, parts, strict=True)
        for j in range(part.shape[1])
    ]
    return array_table(np.hstack(parts), source, header)


def open_numpy(path: Path, source: str, hints: FileHints) -> TableFile:
    with undamaged(source, "a NumPy array of numbers"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if zipped := isinstance(loaded, np.lib.npyio.NpzFile):
            with loaded:
                loaded = dict(loaded)
    return _choose(loaded, source, hints.variable) if zipped else array_table(loaded, source)


def open_mat(path: Path, source: str, hints: FileHints) -> TableFile:
    return _choose(dict(_flattened(read_variables(path, source))), source, hints.variable)
