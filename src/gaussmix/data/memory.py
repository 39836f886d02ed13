"""Rows in memory, or mapped into it, visited in chunks by several threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Summand
from gaussmix.data.source import Change, after
from gaussmix.kernels import threads

# In multiply-adds: the least job that is worth a hand-over between threads, and the most that a
# chunk may take, so that Ctrl-C is answered at once.
_LEAST_WORK, _MOST_WORK = 8e6, 1e9
_LEAST_ROWS, _MOST_CELLS = 2048, 1 << 21
_WAVE = 64  # chunks whose results are held at once


def chunk_slices(n: int, d: int, cost: float) -> list[slice]:
    """Equal chunks whose bounds depend on the job alone, never on the thread count."""
    wanted = min(2 * math.sqrt(n * cost / _LEAST_WORK), n / _LEAST_ROWS, _WAVE)
    needed = max(n * cost / _MOST_WORK, n * d / _MOST_CELLS)
    count = max(1 << max(int(wanted).bit_length() - 1, 0), 2 * int(needed / 2 + 0.5))
    size = max(-(-n // (count * 256)) * 256, 256)
    return [slice(a, b) for a, b in pairwise([*range(0, max(n, 1), size), n])]


@dataclass(frozen=True)
class Memory:
    block: Block
    threads: int = 1
    changes: tuple[Change, ...] = ()

    @property
    def n_columns(self) -> int:
        return self.block.rows.shape[1]

    def changed(self, change: Change) -> "Memory":
        return replace(self, changes=(*self.changes, change))

    def _visit(self, function: Callable[[Block], Any], chunk: slice) -> Any:
        return after(self.changes, function, self.block[chunk])

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        chunks = chunk_slices(len(self.block), self.n_columns, cost)
        total: list[Summand] = []
        held = _WAVE if self.threads > 1 else 1
        for start in range(0, len(chunks), held):
            wave = chunks[start : start + held]
            results = threads.run(partial(self._visit, function), wave, self.threads)
            total = [reduce(add, total + results)]
        return total[0]

    def collect(self, function: Callable[[Block], Array], cost: float) -> Array:
        """One result for each row, in order."""
        chunks = chunk_slices(len(self.block), self.n_columns, cost)
        if len(chunks) == 1:
            return after(self.changes, function, self.block)
        first = self._visit(function, slice(1))
        out = np.empty((len(self.block), *first.shape[1:]), first.dtype)

        def fill(chunk: slice) -> None:
            out[chunk] = self._visit(function, chunk)

        threads.run(fill, chunks, self.threads)
        return out
