"""What a factor analyser says of some rows, in time and memory linear in the columns."""

from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block


class Factors(NamedTuple):
    means: Array  # (K, d)
    loadings: Array  # (K, d, q)
    noise: Array  # (K, d)


class Inferred(NamedTuple):
    """One component's view of some rows."""

    distances: Array  # (n,), squared Mahalanobis
    log_densities: Array  # (n,)
    scores: Array  # (n, q): the factors' posterior means
    spread: Array  # (n, q, q), or (1, q, q) without gaps: their posterior covariance


def centred(block: Block, mean: Array) -> Array:
    rows = block.rows - mean
    return np.nan_to_num(rows, copy=False) if block.gaps else rows


def posterior(params: Factors, c: int, block: Block, rows: Array) -> tuple[Array, Array, Array]:
    """The factors' means and covariance given the centred `rows`, and the rows' pull on them."""
    loadings, q = params.loadings[c], params.loadings.shape[2]
    scaled = loadings / params.noise[c][:, None]
    if block.gaps:
        each = (scaled[:, :, None] * loadings[:, None]).reshape(len(scaled), -1)
        inner = (~np.isnan(block.rows) @ each).reshape(-1, q, q)
    else:
        inner = (scaled.T @ loadings)[None]
    spread, pull = np.linalg.inv(inner + np.eye(q)), rows @ scaled
    return (spread @ pull[:, :, None])[:, :, 0] if block.gaps else pull @ spread[0], spread, pull


def infer(params: Factors, c: int, block: Block) -> Inferred:
    """By the Woodbury identity, on each row's observed cells."""
    rows, logs = centred(block, params.means[c]), np.log(2 * np.pi * params.noise[c])
    scores, spread, pull = posterior(params, c, block, rows)
    log_det = ~np.isnan(block.rows) @ logs if block.gaps else logs.sum()
    np.square(rows, out=rows)
    distances = np.maximum(rows @ (1 / params.noise[c]) - np.einsum("nq,nq->n", pull, scores), 0.0)
    log_densities = -(distances + log_det - np.linalg.slogdet(spread)[1]) / 2
    return Inferred(distances, log_densities, scores, spread)
