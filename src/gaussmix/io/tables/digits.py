"""Columns of numbers as text, without a Python call for each number."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gaussmix.checks import Array

DECIMALS = 8
_GROUP = 10_000  # digits are looked up four at a time, padded with zero bytes


def rounded(column: Array) -> list[Any]:
    """A column as a list, with its floats to the same decimals that `line_ends` gives."""
    values = column.tolist()
    return [round(value, DECIMALS) for value in values] if column.dtype.kind == "f" else values


@cache
def _groups() -> tuple[Array, Array, Array]:
    """Each group's four bytes: in full, without leading zeros, and without trailing zeros."""
    digits = np.arange(_GROUP)[:, None] // [1000, 100, 10, 1] % 10
    leading, trailing = digits.cumsum(1) > 0, digits[:, ::-1].cumsum(1)[:, ::-1] > 0
    leading[:, -1] = True
    full = (digits + ord("0")).astype(np.uint8)
    return (
        full.view("<u4")[:, 0],
        (full * leading).view("<u4")[:, 0],
        (full * trailing).view("<u4")[:, 0],
    )


def _words(column: Array, delimiter: str, decimal: str) -> list[Array]:
    """A column's text in 32-bit words: delimiter and sign, whole part, mark and fraction."""
    full, no_leading, no_trailing = _groups()
    scaled = np.rint(np.abs(column) * 10.0**DECIMALS).astype(np.int64)
    whole = scaled // 10**DECIMALS
    fraction = (scaled - whole * 10**DECIMALS).astype(np.uint32)
    start = ((column < 0) & (scaled > 0)) * np.uint32(ord("-") << 8) + np.uint32(ord(delimiter))
    mark = (fraction > 0) * np.uint32(ord(decimal) << 24)
    if whole.max() < 10:  # as for probabilities: one word holds all but the fraction
        words = [start + ((whole.astype(np.uint32) + ord("0")) << 16) + mark]
    else:
        high, low = np.divmod(whole, _GROUP)
        last = np.where(high > 0, full[low], no_leading[low])
        words = [start, no_leading[high] * (high > 0), last, mark]
    if fraction.any():
        high = fraction // _GROUP
        low = fraction - high * _GROUP
        words += [np.where(low > 0, full.take(high), no_trailing.take(high)), no_trailing.take(low)]
    return words


def line_ends(columns: Sequence[Array], delimiter: str, decimal: str, newline: str) -> list[str]:
    """For each row: a delimiter before each of its numbers, to eight decimals, and `newline`."""
    n, words = len(columns[0]), []
    odd = np.zeros(n, bool)
    for column in columns:
        if (vast := ~(np.abs(column) < _GROUP**2 - 1)).any():
            odd, column = odd | vast, np.where(vast, 0, column)
        words += _words(column, delimiter, decimal)
    words.append(np.full(n, int.from_bytes(newline.encode(), "little"), np.uint32))
    text = np.array(words, "<u4").T.tobytes().translate(None, b"\0")
    ends = text.decode("ascii").splitlines(keepends=True)
    for i in np.flatnonzero(odd):
        cells = (f"{column[i]:.12g}".replace(".", decimal) for column in columns)
        ends[i] = delimiter + delimiter.join(cells) + newline
    return ends
