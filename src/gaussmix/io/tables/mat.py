"""The variables of a MAT file, checked before SciPy or HDF5 reads them."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from scipy.io import loadmat

from gaussmix.extras import library
from gaussmix.io.tables.guards import OCTAVE_STARTS, check_unpacked, undamaged
from gaussmix.io.tables.mat_values import Unread, from_hdf5, from_scipy

_MATRIX, _COMPRESSED = 14, 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # the types of numbers and of characters
# The parts of each class of array that holds values: flags, shape, name, and then its own.
_PARTS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
_COMPLEX = 0x800


def _elements(
    data: memoryview, order: str, whole: bool = False
) -> Iterator[tuple[int, memoryview]]:
    """The type and contents of each element. With `whole`, the last must not be cut short."""
    at = 0
    while at + 8 <= len(data):
        kind, size = struct.unpack_from(order + "II", data, at)
        if kind >> 16:  # a small element shares its 8 bytes with its tag
            yield kind & 0xFFFF, data[at + 4 : at + 4 + (kind >> 16)]
            size = 0
        elif whole and at + 8 + size > len(data):
            raise EOFError
        else:
            yield kind, data[at + 8 : at + 8 + size]
        at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _check_arrays(data: memoryview, order: str) -> None:
    """SciPy trusts an array's tags, and a wrong one ends the process."""
    for kind, body in _elements(data, order):
        if kind == _COMPRESSED:
            inner = zlib.decompressobj().decompress(body, _inner_size(body, order) + 8)
            _check_arrays(memoryview(inner), order)
        elif kind == _MATRIX and len(body):
            (flags,) = struct.unpack_from(order + "I", body, 8)
            if (needed := _PARTS.get(flags & 0xFF)) is None:
                _check_arrays(body, order)  # a cell array, struct or object
                continue
            kinds, parts = zip(*_elements(body, order), strict=True)
            whole = len(parts) >= needed + bool(flags & _COMPLEX) and len(parts[0]) == 8
            if not (whole and len(parts[1]) >= 8 and {*kinds} <= _PLAIN):
                raise ValueError("an array's tags are wrong")


def _inner_size(compressed: memoryview, order: str) -> int:
    return struct.unpack(order + "II", zlib.decompressobj().decompress(compressed[:999], 8))[1]


def _read_variable(head: bytes, kind: int, body: memoryview, order: str) -> dict[str, Any]:
    """One alone, since SciPy can fail on one, such as Octave's accented text, in a sound file."""
    alone = b"".join([head, struct.pack(order + "II", kind, len(body)), body])
    try:
        loaded = loadmat(io.BytesIO(alone))
    except (TypeError, ValueError):
        if kind == _COMPRESSED:
            body = memoryview(zlib.decompressobj().decompress(body, 1000))[8:]
        _, _, (_, name) = islice(_elements(body, order), 3)  # its flags, shape and name
        return {str(name, "latin-1"): Unread("variable that SciPy cannot read")}
    return from_scipy(loaded)


def _read_version_5(path: Path, source: str) -> dict[str, Any]:
    check_unpacked(path.stat().st_size, source)
    whole = path.read_bytes()
    head, data = whole[:128], memoryview(whole)[128:]
    order = "<" if head[126:] == b"IM" else ">"
    elements = list(_elements(data, order, whole=True))
    if head[126:] not in (b"IM", b"MI") or {k for k, _ in elements} - {_MATRIX, _COMPRESSED}:
        raise ValueError("these are not variables")
    sizes = (
        _inner_size(body, order) if kind == _COMPRESSED else len(body) for kind, body in elements
    )
    check_unpacked(sum(sizes), source)
    _check_arrays(data, order)
    variables: dict[str, Any] = {}
    for kind, body in elements:
        variables |= _read_variable(head, kind, body, order)
    return variables


def _read_version_73(path: Path, source: str) -> dict[str, Any]:
    h5py = library("h5py", "hdf5")
    sizes: list[int] = []
    with undamaged(source, "a MAT file"), h5py.File(path) as tree:
        tree.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
        check_unpacked(sum(sizes), source)
        return from_hdf5(tree)


def read_variables(path: Path, source: str) -> dict[str, Any]:
    """The variables of a MAT file of any version, in the forms that `mat_values` describes."""
    with path.open("rb") as file:
        head = file.read(128)
    if head.startswith(OCTAVE_STARTS):
        raise ValueError(f"{source} is in Octave's own format; save it again with save -v7.")
    if head.startswith(b"MATLAB 7"):  # earlier versions all call themselves 5.0
        return _read_version_73(path, source)
    # SciPy's warnings are about MATLAB's objects, which we do not use.
    with warnings.catch_warnings(action="ignore"), undamaged(source, "a MAT file"):
        if 0 in head[:4]:  # version 4 starts with zeros, and has no tags
            return from_scipy(loadmat(path, appendmat=False))
        return _read_version_5(path, source)
