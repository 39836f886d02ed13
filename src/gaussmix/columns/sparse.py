"""A SciPy sparse matrix, as a stream of small dense frames of the columns that matter."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.data.stream import Stream
from gaussmix.data.weights import check_weights
from gaussmix.limits import SPARSE_COLUMNS

_CHUNK_CELLS = 4_000_000


def fullest_columns(X: Any) -> list[int]:
    """The positions of the columns with the most cells that are not zero, in their own order."""
    counts = np.bincount(X.tocsr().indices, minlength=X.shape[1])
    return np.sort(np.argsort(-counts, kind="stable")[:SPARSE_COLUMNS]).tolist()


def in_chunks(X: Any, columns: Sequence[int], sample_weight: Any) -> Stream:
    """The frames' columns are named by their positions in X."""
    rows, weights = X.tocsr()[:, columns], check_weights(sample_weight, X.shape[0])
    step = max(_CHUNK_CELLS // len(columns), 1)

    def chunks() -> Iterator[tuple[pd.DataFrame, Any]]:
        for start in range(0, rows.shape[0], step):
            dense = rows[(span := slice(start, start + step))].toarray()
            dense = dense if dense.dtype.kind == "f" else dense.astype(float)
            yield (
                pd.DataFrame(dense, columns=columns, copy=False),
                None if weights is None else weights[span],
            )

    return Stream(chunks)
