"""The one place where callers' arrays and options are checked."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from gaussmix.checks import LARGEST_VALUE, Array, column_name
from gaussmix.columns.chunks import to_pandas
from gaussmix.data.arrays import is_foreign, to_host, unmasked
from gaussmix.data.block import Block
from gaussmix.data.stream import is_stream
from gaussmix.data.weights import check_weights
from gaussmix.estimators.saving import column_names


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def numbers(X: Any) -> Array:
    """X as a numeric array. Text and dates are refused by column."""
    names = getattr(X, "columns", None)
    for j, dtype in enumerate(getattr(X, "dtypes", ()) if names is not None else ()):
        if getattr(dtype, "kind", "") in ("M", "m"):
            raise ValueError(f"X has dates or times in {column_name(names, j)}; give numbers.")
    try:
        return check_array(
            to_host(X) if is_foreign(X) else unmasked(X),
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=0,
        )
    except ValueError as error:
        cells = np.asarray(X, dtype=object) if "could not convert" in str(error) else None
        for j, column in enumerate(cells.T if cells is not None and cells.ndim == 2 else ()):
            for cell in column:
                if isinstance(cell, str | bytes) and not _is_number(cell):
                    raise ValueError(
                        f"X has text in {column_name(names, j)} ({cell!r:.40}); "
                        "leave that column out, or give numbers."
                    ) from None
        raise


def scan(rows: Array, names: Any, fitting: bool) -> bool:
    """Refuse infinite cells, and return whether any cell is NaN."""
    if rows.dtype.kind != "f" or not rows.size:
        return False
    largest = LARGEST_VALUE if fitting else np.finfo(float).max
    if -largest <= float(rows.min()) and float(rows.max()) <= largest:
        return False
    low, high = np.fmin.reduce(rows).astype(float), np.fmax.reduce(rows).astype(float)
    for j in np.flatnonzero((low < -largest) | (high > largest)):
        what = "infinity" if np.isinf([low[j], high[j]]).any() else f"a value beyond {largest:g}"
        raise ValueError(f"X has {what} in {column_name(names, j)}; remove it or make it NaN.")
    return True


def check_columns(estimator: Any, X: Any, d: int, fitting: bool) -> None:
    """Record the columns of X when fitting, and otherwise compare them with the record."""
    if hasattr(X, "columns") or hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
    if fitting:
        estimator.n_features_in_ = d
    else:
        check_width(estimator, d, estimator.n_features_in_)


def check_width(estimator: Any, d: int, expected: int, advice: str = "") -> None:
    if d != expected:
        expecting = f"{type(estimator).__name__} is expecting {expected} features as input"
        raise ValueError(f"X has {d} features, but {expecting}.{advice}")


def check_rows(estimator: Any, X: Any, fitting: bool, sample_weight: Any = None) -> Block:
    """X as a block, without a copy if it is already an array of numbers."""
    if is_stream(X):
        raise ValueError("This needs rows in memory, not a Stream; give it one chunk at a time.")
    X = to_pandas(X)  # a Series is plainly one column
    plain = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.shape[1]
    rows = np.asarray(X) if plain and X.dtype.kind in "fiub" else numbers(X)
    if not len(rows):
        raise ValueError(f"X has no rows (0 samples, shape={rows.shape}).")
    check_columns(estimator, X, rows.shape[1], fitting)
    names = getattr(X, "columns", None)
    gaps = scan(rows, names, fitting)
    weights = check_weights(sample_weight, len(rows), rows)
    return Block(rows, weights, gaps=gaps)


def draw_seed(random_state: Any) -> int:
    """A seed from anything that scikit-learn takes as `random_state`, or a NumPy Generator."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int(check_random_state(random_state).randint(2**31 - 1))


def refuse_empty_columns(estimator: Any, empty: Any) -> None:
    if empty.any():
        name = column_name(column_names(estimator), empty.argmax())
        raise ValueError(f"X has no values in {name}; leave it out.")


def require_values(estimator: Any, block: Block) -> None:
    """Refuse a column whose cells are all missing."""
    if block.gaps:
        refuse_empty_columns(estimator, np.isnan(block.rows).all(axis=0))
