"""The pass for tensors on any device, in batched matrix products of the array API."""

from typing import Any, NamedTuple

from array_api_compat import array_namespace

from gaussmix.kernels.em_pass import DENSITIES, DISTANCES, HARD, JOINTS, LABELS

_PIECE_CELLS = 1 << 25  # in the largest temporary, of shape (K, rows, d)
_RUN = 1024  # rows in one matrix product, which bounds the rounding of float32 sums


class Tensors(NamedTuple):
    """Components on a device, in the dtype to work in."""

    means: Any
    factors: Any
    bias: Any
    dof: Any


def _pieces(n: int, mix: Tensors) -> list[slice]:
    k, d = mix.means.shape
    size = max(_PIECE_CELLS // (k * d * _RUN), 1) * _RUN
    bounds = sorted({*range(0, n, size), n - n % _RUN, n})
    return [slice(a, b) for a, b in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007


def _distances(xp: Any, mix: Tensors, rows: Any) -> tuple[Any, Any]:
    """Differences (K, n, d) and squared distances (K, n)."""
    diff = xp.astype(rows, mix.means.dtype, copy=False)[None, ...] - mix.means[:, None, :]
    white = diff * mix.factors[:, None, :] if mix.factors.ndim == 2 else diff @ mix.factors.mT
    return diff, xp.sum(white * white, axis=2)


def _joints(xp: Any, mix: Tensors, distances: Any) -> Any:
    if mix.dof is None:
        return mix.bias[:, None] - 0.5 * distances
    dof = mix.dof[:, None]
    return mix.bias[:, None] - 0.5 * (dof + mix.means.shape[1]) * xp.log1p(distances / dof)


def _share(xp: Any, joints: Any) -> tuple[Any, Any]:
    """Responsibilities (K, n) and log densities (n,)."""
    top = xp.max(joints, axis=0)
    shares = xp.exp(joints - top)
    norm = xp.sum(shares, axis=0)
    return shares / norm, top + xp.log(norm)


def accumulate(
    mix: Tensors, rows: Any, weights: Any, task: int, sums_dtype: Any
) -> tuple[Any, Any]:
    """The log-likelihood, and `sums` as `em_pass` lays them out."""
    xp, (k, d) = array_namespace(rows), mix.means.shape
    log_likelihood = sums = 0.0
    for piece in _pieces(rows.shape[0], mix):
        diff, distances = _distances(xp, mix, rows[piece, :])
        joints = _joints(xp, mix, distances)
        if task == HARD:
            numbers = xp.arange(k, device=rows.device)[:, None]
            shares = xp.astype(xp.argmax(joints, axis=0) == numbers, joints.dtype)
            densities = xp.max(joints, axis=0)
        else:
            shares, densities = _share(xp, joints)
        if weights is not None:
            own = xp.astype(weights[piece], joints.dtype)
            shares, densities = shares * own, densities * own
        mass, log_mass = shares, xp.zeros_like(shares[:, :1])
        if mix.dof is not None:
            precision = (mix.dof[:, None] + d) / (mix.dof[:, None] + distances)
            mass, log_mass = shares * precision, shares * xp.log(precision)
        runs = (k, -1, min(_RUN, piece.stop - piece.start), d)
        weighted, diff = xp.reshape(diff * mass[..., None], runs), xp.reshape(diff, runs)
        second = xp.sum(weighted * diff, axis=2) if mix.factors.ndim == 2 else weighted.mT @ diff
        parts = shares, mass, log_mass, xp.sum(weighted, axis=2), second
        totals = [xp.reshape(xp.sum(part, axis=1, dtype=sums_dtype), (k, -1)) for part in parts]
        sums = sums + xp.concat(totals, axis=1)
        log_likelihood = log_likelihood + xp.sum(densities, dtype=sums_dtype)
    return log_likelihood, sums


def evaluate(mix: Tensors, rows: Any, task: int) -> Any:
    """A result for each row, as `model.passes.evaluate` gives."""
    xp, parts = array_namespace(rows), []
    for piece in _pieces(rows.shape[0], mix):
        result = _distances(xp, mix, rows[piece, :])[1]
        if task != DISTANCES:
            result = _joints(xp, mix, result)
        if task == LABELS:
            result = xp.argmax(result, axis=0)
        elif task not in (JOINTS, DISTANCES):
            result = _share(xp, result)[task == DENSITIES]
        parts.append(result.mT if result.ndim == 2 else result)
    return xp.concat(parts)
