"""ImageJ's calibration: the function that turns stored integers into measurements."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from gaussmix.checks import Array

# By their numbers in ImageJ's `Calibration` class, with the formulas of its `CurveFitter`.
_FUNCTIONS: dict[int, Callable[..., Array]] = {
    0: lambda x, *terms: polyval(x, terms[:2]),
    1: lambda x, *terms: polyval(x, terms[:3]),
    2: lambda x, *terms: polyval(x, terms[:4]),
    3: lambda x, *terms: polyval(x, terms[:5]),
    4: lambda x, a, b, *_: a * np.exp(b * x),
    5: lambda x, a, b, *_: a * x**b,
    6: lambda x, a, b, *_: a * np.log(b * x),
    7: lambda x, a, b, c, d, *_: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d, *_: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c, *_: a + b * np.log(x - c),
    10: lambda x, a, b, c, d, *_: c * np.where(x < d, (x - a) / (d - x), 0).clip(0) ** (1 / b),
    11: lambda x, a, b, c, *_: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d, *_: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d**2)),
    13: lambda x, a, b, c, *_: a * (1 - np.exp(-b * x)) + c,
}
_OPTICAL_DENSITY = 21


def measurements(stored: Array, notes: dict[str, Any], zero_is_white: bool) -> Array:
    """Grey values as ImageJ reports them, by the `notes` in its file's description.

    A value for which the function is not defined becomes NaN or infinite, and so is left out.
    """
    function = notes.get("cf")
    terms = [float(notes[f"c{i}"]) for i in range(5) if f"c{i}" in notes]
    if function == _OPTICAL_DENSITY and stored.dtype == np.uint8:
        light = np.arange(256.0)[:: -1 if zero_is_white else 1]
        return np.log10(255 / light.clip(0.5)).astype(np.float32)[stored]
    if function not in _FUNCTIONS or len(terms) < 2 or stored.dtype not in (np.uint8, np.uint16):
        return stored
    with np.errstate(all="ignore"):
        table = _FUNCTIONS[function](np.arange(256.0**stored.itemsize), *terms).astype(np.float32)
    return (table.clip(0) if notes.get("zeroclip") else table)[stored]
