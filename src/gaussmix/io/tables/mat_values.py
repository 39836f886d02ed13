"""A MAT file's variables as plain Python, from what SciPy or h5py gives.

An array of one value is that value, a struct is a dictionary, and a cell array is a list.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.io.matlab import MatlabFunction, MatlabObject, MatlabOpaque
from scipy.sparse import csc_array, issparse

from gaussmix.checks import Array

_DEEPEST = 8  # structs and cells inside each other
_MOST_CELLS = 10_000
_NUMERIC = {"double", "single", "logical"}
_NUMERIC |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class Unread:
    """A variable that is passed over. The numbers saved for an object are only a handle to it."""

    kind: str


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _unwrapped(values: Array) -> Any:
    return values.item() if values.size == 1 else values


def _sparse(values: Any) -> Any:
    values = csc_array(values)
    values.check_format()  # or a wrong index writes outside the array
    return values


def _cells(items: Array, read: Callable[[Any], Any]) -> Any:
    if items.size > _MOST_CELLS:
        return Unread("cell")
    return read(items.flat[0]) if items.size == 1 else [read(item) for item in items.flat]


def _from_scipy(value: Any, depth: int) -> Any:
    if isinstance(value, MatlabOpaque):  # its last two fields are its class and its handle
        return Unread(_text(value.item()[-2]))
    if isinstance(value, MatlabObject | MatlabFunction) or depth > _DEEPEST:
        return Unread("object")
    if not isinstance(value, np.ndarray):
        return _sparse(value) if issparse(value) else value
    if value.dtype.names and value.size != 1:
        return Unread("struct array")
    if value.dtype.names:
        return {name: _from_scipy(value[name].item(), depth + 1) for name in value.dtype.names}
    if value.dtype == object:
        return _cells(value, lambda item: _from_scipy(item, depth + 1))
    return _unwrapped(value)


def from_scipy(loaded: dict[str, Any]) -> dict[str, Any]:
    """The variables in what `loadmat` returns."""
    variables = {}
    for name, value in loaded.items():
        if isinstance(value, MatlabOpaque) and "s0" in (value.dtype.names or ()):
            name = _text(value["s0"].item())  # before version 1.18, SciPy calls each one "None"
        if not name.startswith("__"):
            variables[name] = _from_scipy(value, 0)
    return variables


def from_hdf5(node: Any, depth: int = 0) -> Any:
    """A group or dataset of a version 7.3 file, whose axes are in the other order."""
    kind = _text(node.attrs.get("MATLAB_class", "double"))
    if kind not in _NUMERIC | {"char", "cell", "struct"} or depth > _DEEPEST:
        return Unread(kind)
    if "MATLAB_empty" in node.attrs:  # it holds its shape, and no values
        return np.empty(0)
    if "MATLAB_sparse" in node.attrs:
        parts = tuple(np.array(node.get(part, [])) for part in ("data", "ir", "jc"))
        if parts[0].dtype.names:
            return Unread("complex matrix")
        return _sparse(csc_array(parts, (int(node.attrs["MATLAB_sparse"]), len(parts[2]) - 1)))
    if hasattr(node, "keys"):
        names = [name for name in node if not _text(name).startswith("#")]  # MATLAB's own records
        return {_text(name): from_hdf5(node[name], depth + 1) for name in names}
    values = np.asarray(node).T
    if values.dtype == object:
        return _cells(values, lambda reference: from_hdf5(node.file[reference], depth + 1))
    if kind == "char":
        text = values.astype("<u2").tobytes().decode("utf-16-le", "replace")
        return text if values.squeeze().ndim <= 1 else Unread(kind)
    return Unread("complex matrix") if values.dtype.names else _unwrapped(values)
