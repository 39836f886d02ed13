"""A SciPy sparse matrix, as a stream of small dense frames of the columns that matter."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from gaussmix.checks import Array
from gaussmix.data.stream import Stream
from gaussmix.data.weights import check_weights
from gaussmix.limits import SPARSE_COLUMNS

_CHUNK_CELLS = 4_000_000
_JUDGED_ROWS, _AXES = 10_000, 30


def telling_columns(X: Any) -> list[int]:
    """The positions of the columns that vary most along the principal axes, in their own order."""
    rows = csr_array(X)
    counts = np.bincount(rows.indices, minlength=X.shape[1])
    order = np.argsort(-counts, kind="stable")
    # A column with a single cell shows nothing that rows share, so it only fills a spare place.
    if (shared := int((counts > 1).sum())) > SPARSE_COLUMNS:
        some = np.random.default_rng(0).permutation(X.shape[0])[:_JUDGED_ROWS]
        order = order[np.argsort(-_explained(rows[some][:, order[:shared]]), kind="stable")]
    return np.sort(order[:SPARSE_COLUMNS]).tolist()


def _explained(rows: csr_array) -> Array:
    """How much of each column lies along the axes that stand out, in units of its own noise."""
    cells = rows.astype(float)
    cells.data = np.nan_to_num(cells.data, posinf=0, neginf=0)
    cells.eliminate_zeros()
    columns, width = cells.indices, cells.shape[1]
    counts = np.bincount(columns, minlength=width)
    # The log scale takes away each column's unit, and the weight of its few largest cells.
    typical = np.bincount(columns, np.abs(cells.data), width) / counts.clip(1)
    cells.data = np.arcsinh(4 * cells.data / typical[columns])
    # A count's noise grows as the root of its mean. The added mean keeps rare columns quiet.
    cells.data /= np.sqrt(counts + counts.mean())[columns]
    cells = normalize(cells).astype(np.float32)
    left, singular, _ = randomized_svd(cells, _AXES, n_iter=5, random_state=0)
    # The weakest axis stands for noise, and centring takes out what says only how full a column is.
    excess = 1 - (singular[-1] / singular.clip(1e-12)) ** 2
    return (cells.T @ (left - left.mean(axis=0))) ** 2 @ excess


def in_chunks(X: Any, columns: Sequence[int], sample_weight: Any) -> Stream:
    """The frames' columns are named by their positions in X."""
    rows, weights = X.tocsr()[:, columns], check_weights(sample_weight, X.shape[0])
    step = max(_CHUNK_CELLS // len(columns), 1)

    def chunks() -> Iterator[tuple[pd.DataFrame, Any]]:
        for start in range(0, rows.shape[0], step):
            dense = rows[(span := slice(start, start + step))].toarray()
            dense = dense if dense.dtype.kind == "f" else dense.astype(float)
            frame = pd.DataFrame(dense, columns=columns, copy=False)
            yield frame, None if weights is None else weights[span]

    return Stream(chunks)
