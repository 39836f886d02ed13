"""The rows that the search sees: all the distinct rows, or a fair sample of them.

Neither depends on the order of the rows, nor on whether a row is repeated or weighted.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Data
from gaussmix.kernels.survey import hash_rows, widen_range

_BUCKETS = 1 << 16
_LABELLED_ROWS = 1000


@dataclass(frozen=True)
class Sample:
    block: Block  # sorted, distinct, float64; in a true sample, weights count sampled rows
    whole: bool  # whether the block stands for the data exactly
    total: float  # the data's weight
    low: Array  # each column's range in the data
    high: Array
    buckets: Array | None = None  # of a true sample: changes if any row of the data does

    def first_columns(self, d: int) -> "Sample":
        block = replace(self.block, rows=self.block.rows[:, :d])
        return replace(self, block=block, low=self.low[:d], high=self.high[:d])


def weighty(block: Block) -> Block:
    """The rows that have weight, on the host."""
    block = block.on_host()
    return block if block.weights is None or block.weights.all() else block[block.weights > 0]


def merge_duplicates(block: Block) -> Block:
    """Sorted distinct rows with their total weights. Rows with the same gaps come together."""
    block = Block.concat([weighty(block)])
    keys = np.hstack(block.tables)
    if block.gaps:
        patterns = np.packbits(np.isnan(block.rows), axis=1)
        keys = np.hstack([patterns, np.where(np.isnan(keys), 0.0, keys)])
    order = np.argsort(keys[:, 0])
    if (keys[order[1:], 0] != keys[order[:-1], 0]).all():  # the first column settles the order
        firsts = np.arange(len(order))
    else:
        keys = keys[order := np.lexsort(keys.T[::-1])]
        firsts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
    kept, weights = block[order[firsts]], np.add.reduceat(block.counts[order], firsts)
    gaps = block.gaps and bool(np.isnan(kept.rows).any())
    return replace(kept, rows=kept.rows + 0.0, weights=weights, gaps=gaps)


def by_pattern(block: Block) -> Block:
    """The rows in an order that puts equal gaps together, which the kernel is quicker on."""
    if not block.gaps:
        return block
    block = block.on_host()
    return block[np.lexsort(np.packbits(np.isnan(block.rows), axis=1).T)]


def _hashes(block: Block, seed: int) -> Array:
    hashes = np.full(len(block), seed, np.uint64)
    for table in block.tables:
        hash_rows(np.require(table, np.float64, ["C", "W"]), hashes)
    return hashes


def _bucket(hashes: Array) -> Array:
    return (hashes & np.uint64(_BUCKETS - 1)).view(np.intp)


@dataclass(frozen=True)
class _Survey:
    buckets: Array  # the weight of the rows whose hashes end alike
    low: Array
    high: Array

    def __add__(self, other: "_Survey") -> "_Survey":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Survey(self.buckets + other.buckets, low, high)


def _survey(seed: int, block: Block) -> _Survey:
    block, d = weighty(block), block.rows.shape[1]
    low, high = np.full(d, np.inf), np.full(d, -np.inf)
    widen_range(np.require(block.rows, np.float64, ["C", "W"]), low, high)
    return _Survey(np.bincount(_bucket(_hashes(block, seed)), block.weights, _BUCKETS), low, high)


@dataclass(frozen=True)
class Lowest:
    """The distinct rows with the lowest keys, in order, and their total weights."""

    keys: Array
    block: Block
    size: int

    @staticmethod
    def of(keys: Array, block: Block, size: int) -> "Lowest":
        index = np.arange(len(keys))
        if len(keys) > 2 * size and len(distinct := np.unique(keys)) > size:
            index = np.flatnonzero(keys < distinct[size])
        lowest, firsts, groups = np.unique(keys[index], return_index=True, return_inverse=True)
        kept = block[index[firsts[:size]]]
        weights = np.bincount(groups, block.counts[index])[:size]
        return Lowest(lowest[:size], replace(kept, weights=weights), size)

    def __add__(self, other: "Lowest") -> "Lowest":
        keys = np.concatenate([self.keys, other.keys])
        return Lowest.of(keys, Block.concat([self.block, other.block]), self.size)


def _uniform(hashes: Array) -> Array:
    return ((hashes >> np.uint64(11)) + 1.0) / 2.0**53


def _draw(seed: int, buckets: Array, size: int, block: Block) -> Lowest:
    block = weighty(block)
    hashes = _hashes(block, seed)
    return Lowest.of(_uniform(hashes) / buckets[_bucket(hashes)], block, size)


def take_sample(data: Data, size: int, seed: int, earlier: Sample | None = None) -> Sample:
    """Up to `size` distinct rows, by priority sampling (Duffield, Lund and Thorup 2007).

    A row's priority is the weight of its hash bucket, which bounds its own total weight, so a
    heavy row is always kept. Dividing by the chance of being kept makes the sample unbiased.
    An `earlier` sample of the same data and seed saves a pass.
    """
    if isinstance(data, Block) and len(data) <= size:
        block = merge_duplicates(data)
        low, high = np.fmin.reduce(block.rows), np.fmax.reduce(block.rows)
        return Sample(block, True, float(block.counts.sum()), low, high)
    if earlier is None or earlier.buckets is None:
        survey = data.map(partial(_survey, seed))
    else:
        survey = _Survey(earlier.buckets, earlier.low, earlier.high)
    drawn = data.map(partial(_draw, seed, survey.buckets, size + 1))
    block, whole = drawn.block, len(drawn.keys) <= size
    if not whole:
        block = block[:size]
        chances = drawn.keys[size] * survey.buckets[_bucket(_hashes(block, seed))]
        weights = block.counts / np.minimum(chances, 1.0)
        # A typical row should count once, so that small-sample rules see the sample's size.
        block = replace(block, weights=weights / np.median(weights))
    total = float(survey.buckets.sum())
    return Sample(merge_duplicates(block), whole, total, survey.low, survey.high, survey.buckets)


def _labelled(seed: int, block: Block) -> Lowest:
    block = weighty(block)
    assert block.offsets is not None
    block = block[np.isinf(block.offsets.min(axis=1))]
    return Lowest.of(_uniform(_hashes(block, seed)), block, _LABELLED_ROWS)


def with_labelled_rows(sample: Sample, data: Data, seed: int) -> Sample:
    """A sample could miss the few rows that say which component is which, so they are added."""
    if sample.whole:
        return sample
    known = data.map(partial(_labelled, seed)).block
    known = replace(known, weights=known.counts * sample.block.counts.sum() / sample.total)
    return replace(sample, block=merge_duplicates(Block.concat([sample.block, known])))
