"""Rows that arrive in chunks, from a source that can be read again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block, Summand
from gaussmix.data.memory import Memory
from gaussmix.data.source import Change


class Stream:
    """Marks a source of chunks, for `fit`, `predict` and the other methods.

    Parameters
    ----------
    source : callable or iterable
        A function that returns a fresh iterator of chunks, or an object that can be iterated
        many times. A chunk is an array or DataFrame of shape (n, d), or a tuple
        `(rows, weights)` or `(rows, weights or None, labels)`. Each pass must give the same rows.

    Examples
    --------
    >>> import numpy as np
    >>> from gaussmix import GaussianMixture, Stream
    >>> def chunks():
    ...     rng = np.random.default_rng(0)
    ...     return (rng.normal(centre, size=(5000, 2)) for centre in (0, 10))
    >>> GaussianMixture(2).fit(Stream(chunks)).weights_.round(2)
    array([0.5, 0.5])
    """

    def __init__(self, source: Callable[[], Iterable[Any]] | Iterable[Any]) -> None:
        if isinstance(source, Iterator):
            raise ValueError(
                "An iterator can be read only once. Pass a function that makes a new one, or "
                "give its chunks to partial_fit."
            )
        self.source = source

    @staticmethod
    def of(X: Any) -> "Stream":
        return X if isinstance(X, Stream) else Stream(X)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.source() if callable(self.source) else self.source)

    def triples(self) -> Iterator[tuple[Any, ...]]:
        """The chunks that have rows, each with its weights and its labels or None."""
        each = (chunk if isinstance(chunk, tuple) else (chunk,) for chunk in self)
        return ((*parts, None, None)[:3] for parts in each if len(parts[0]))


def is_stream(X: Any) -> bool:
    return callable(X) or isinstance(X, Stream | Iterator)


@dataclass(frozen=True)
class Streamed:
    """Holds one chunk at a time, which the threads share."""

    blocks: Callable[[], Iterator[Block]]
    n_columns: int
    threads: int = 1
    changes: tuple[Change, ...] = ()
    _lengths: set[int] = field(default_factory=set)

    def changed(self, change: Change) -> "Streamed":
        return replace(self, changes=(*self.changes, change))

    def _chunks(self) -> Iterator[Memory]:
        n = 0
        for block in self.blocks():
            n += len(block)
            yield Memory(block, self.threads, self.changes)
        self._lengths.add(n)
        if len(self._lengths) > 1 or not n:
            counts = " and ".join(f"{count:,}" for count in sorted(self._lengths))
            raise ValueError(f"The stream must give the same rows on each pass; it gave {counts}.")

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        return reduce(add, (chunk.map(function, cost) for chunk in self._chunks()))

    def collect(self, function: Callable[[Block], Array], cost: float) -> Array:
        return np.concatenate([chunk.collect(function, cost) for chunk in self._chunks()])
