"""Sequences laid end to end in memory, visited in chunks of whole sequences."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import TypeVar

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Summand
from gaussmix.data.memory import chunk_slices
from gaussmix.kernels import threads

Result = TypeVar("Result")


def lengths_of(block: Block) -> Array:
    """The lengths of the sequences in a chunk of `Sequences`."""
    return np.diff(np.flatnonzero(block.extras["first"]), append=len(block))


@dataclass(frozen=True)
class Sequences:
    block: Block
    lengths: Array
    threads: int = 1

    @cached_property
    def _marked(self) -> Block:
        """The frames, with the first of each sequence marked for `lengths_of`."""
        first = np.zeros(len(self.block), bool)
        first[self.lengths.cumsum() - self.lengths] = True
        return replace(self.block, extras={**self.block.extras, "first": first})

    def _chunks(self, cost: float) -> list[Block]:
        """Memory's chunks, with each bound moved on to the start of a sequence."""
        starts = np.r_[0, self.lengths.cumsum()]
        wanted = [chunk.stop for chunk in chunk_slices(*self.block.rows.shape, cost)]  # type: ignore[call-arg]
        bounds = np.unique(np.searchsorted(starts, [0, *wanted]))
        return [self._marked[starts[a] : starts[b]] for a, b in pairwise(bounds)]

    def each(self, function: Callable[[Block], Result], cost: float) -> list[Result]:
        """The function's result for each chunk, in order."""
        return threads.run(function, self._chunks(cost), self.threads)

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        return reduce(add, self.each(function, cost))

    def cut(self, longest: int) -> "Sequences":
        """The same frames, with long sequences cut into pieces."""
        ends = np.union1d(self.lengths.cumsum(), np.arange(0, len(self.block), longest))
        return replace(self, lengths=np.diff(ends))

    def sample(self, frames: int, wanted: Array, rng: np.random.Generator) -> "Sequences":
        """Random sequences of about this many frames, and the three with most `wanted` frames."""
        order, kept = rng.permutation(len(self.lengths)), np.zeros(len(self.lengths), bool)
        kept[order[: np.searchsorted(self.lengths[order].cumsum(), frames) + 1]] = True
        counts = np.add.reduceat(wanted, self.lengths.cumsum() - self.lengths, dtype=np.intp)
        kept[np.argsort(counts, kind="stable")[-3:]] = True
        rows = np.flatnonzero(np.repeat(kept, self.lengths))
        return Sequences(self.block[rows], self.lengths[kept], self.threads)
