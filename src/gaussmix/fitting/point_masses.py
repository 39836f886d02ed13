"""A row that is copied many times, among rows that are otherwise all different.

The copies draw a component onto themselves, and it sheds the rest of its group. Often the true
grouping is then no optimum at all. Only a search that counts the row once can find it.
"""

from dataclasses import replace

import numpy as np

from gaussmix.data.block import Block, Data
from gaussmix.fitting.agreement import rand_index
from gaussmix.fitting.em import expect
from gaussmix.kernels.compile import Array
from gaussmix.model.model import Model, Params

_CLEAR_LEAD = 20.0  # in log-likelihood: more than a spare component gains by chance


def copied_rows(block: Block) -> Array:
    """Which distinct rows are heavy copies. On a grid, where repeats are usual, none is."""
    counts, usual = block.counts, np.median(block.counts)
    copied = counts >= max(10 * usual, 0.005 * counts.sum())
    rest = counts[~copied]
    return copied & (len(rest) >= 20 and rest[rest < 4 * usual].sum() >= 0.8 * rest.sum())


def counted_once(block: Block, copied: Array) -> Block:
    return replace(block, weights=np.where(copied, np.median(block.counts), block.counts))


def reweighted(model: Model, data: Data, params: Params) -> Params:
    """Copies add to their component's weight, but say nothing of its spread."""
    return params._replace(
        gate=(after := model.maximize(params, expect(model, data, params))).gate,
        parts=tuple(
            p._replace(counts=after.gate) if "counts" in p._fields else p for p in params.parts
        ),
    )


def groups_better(model: Model, block: Block, copied: Array, ours: Params, theirs: Params) -> bool:
    """Whether `ours` groups the rows differently from `theirs`, and explains them better: as the
    search ranks, or once a copy counts for no more than a row at the edge of a component."""

    def labels(params: Params) -> Array:
        shares = model.responsibilities(params, block)
        return np.c_[shares, 1 - shares.sum(axis=1)].argmax(axis=1)  # the last is noise

    def likelihood(params: Params, rows: Block) -> float:
        return model.expect(model.prepare(params), rows).log_likelihood

    both, rest, once = (ours, theirs), block[~copied], counted_once(block, copied)
    first, second = map(labels, both)
    if all(rand_index(first, second, w) > 0.98 for w in (block.counts, block.counts * ~copied)):
        return False
    steps = [(params, expect(model, block, params)) for params in both]
    if np.diff([model.penalty(*s) - model.objective(*s) for s in steps]) > _CLEAR_LEAD:
        return True
    fair = np.array([likelihood(reweighted(model, once, params), rest) for params in both])
    # A Gaussian row's log density has a variance of d / 2.
    edge = fair.max() / rest.counts.sum() - 4 * np.sqrt(block.rows.shape[1] / 2)
    for row in (block[i : i + 1] for i in np.flatnonzero(copied)):
        fair += [min(likelihood(params, row), edge * row.counts[0]) for params in both]
    return bool(fair[0] > fair[1] + _CLEAR_LEAD)
