"""Rows whose passes are remembered, so that an interrupted fit can replay them.

A fit is deterministic. Run again, it asks for the same passes in the same order, so it reaches
the very same model, and pays only for the passes that it had not finished.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from gaussmix.data.block import Block, Data, Summand
from gaussmix.model.stats import Stats


class Store(Protocol):
    def get(self, key: bytes) -> Stats | None: ...

    def put(self, key: bytes, stats: Stats) -> None: ...


def digest(*values: Any) -> bytes:
    """A fingerprint of functions, their bound arguments and arrays."""
    summary = hashlib.sha256()
    for value in values:
        if isinstance(value, partial):
            summary.update(digest(value.func, *value.args))
        elif hasattr(value, "__self__"):
            summary.update(digest(value.__self__, value.__name__))
        elif is_dataclass(value):
            own = (getattr(value, field.name) for field in fields(value))
            summary.update(digest(type(value).__name__, *own))
        elif isinstance(value, tuple | dict):
            summary.update(digest(*(value.items() if isinstance(value, dict) else value)))
        elif isinstance(value, np.ndarray):
            summary.update(digest(value.shape) + value.tobytes())
        else:
            summary.update(repr(getattr(value, "__qualname__", value)).encode() + b"\0")
    return summary.digest()


@dataclass(frozen=True)
class Journal:
    data: Data
    store: Store

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        key = digest(function)
        result: Any = self.store.get(key)
        if result is None:
            result = self.data.map(function, cost)
            if isinstance(result, Stats) and result.precise:
                self.store.put(key, result)
        return result
