"""Stepwise EM (Cappé and Moulines 2009): a running blend of small batches' statistics."""

from typing import NamedTuple

import numpy as np

from gaussmix.data.block import Block
from gaussmix.kernels.compile import Array
from gaussmix.kernels.em_pass import COUNT, FIRST, MASS
from gaussmix.model.model import Model, Params
from gaussmix.model.stats import Stats

_DECAY = 0.7  # after t batches, a new one gets the share t ** -0.7


class Running(NamedTuple):
    params: Params
    sums: Array  # for one row, centred on `params.means`
    seen: float


def _recentred(sums: Array, shifts: Array) -> Array:
    """Sums around origins that have moved by `shifts`."""
    (k, d), sums = shifts.shape, sums.copy()
    first = sums[:, FIRST : FIRST + d]
    after = first - sums[:, MASS, None] * shifts
    if sums.shape[1] == FIRST + 2 * d:
        sums[:, FIRST + d :] -= shifts * (first + after)
    else:
        moved = shifts[:, :, None] * first[:, None] + after[:, :, None] * shifts[:, None]
        sums[:, FIRST + d :] -= moved.reshape(k, -1)
    first[:] = after
    return sums


def begin(params: Params, seen: float) -> Running:
    """The statistics of `seen` rows that a Gaussian mixture describes exactly."""
    (k, d), weights = params.means.shape, params.gate[:, None]
    sums = np.zeros((k, FIRST + d + params.parts[0].covariances[0].size))
    sums[:, [COUNT, MASS]], sums[:, FIRST + d :] = (
        weights,
        weights * params.parts[0].covariances.reshape(k, -1),
    )
    return Running(params, sums, seen)


def advance(model: Model, state: Running, block: Block, half_life: float | None) -> Running:
    """Take in a block, in interleaved batches so that the order within it matters little."""
    params, sums, seen = state
    usual = max(512, 4 * params.means.size)
    batches = max(len(block) // usual, 1)
    for turn in range(batches):
        batch = block[turn::batches]
        if not (rows := float(batch.counts.sum())):
            continue
        stats, seen = model.expect(model.prepare(params), batch), seen + rows
        size = max(rows, usual)
        memory = min(seen, size * (seen / size) ** _DECAY)
        # A component that gets no rows must fade, or it would keep its weight for ever.
        share = max(rows / memory, 1 - 0.5 ** (rows / half_life) if half_life else 0.0)
        if half_life:
            memory = min(memory, rows / share)
        sums = (1 - share) * sums + share / rows * stats.sums
        after = model.maximize(params, Stats(0.0, sums * (memory if half_life else seen)))
        params, sums = after, _recentred(sums, after.means - params.means)
    return Running(params, sums, seen)
