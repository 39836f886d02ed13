"""Rows in a PyTorch, CuPy or other array-API tensor, visited in blocks on its own device."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gaussmix.data.arrays import is_foreign, like, to_host
from gaussmix.data.block import Block, Summand
from gaussmix.data.memory import Memory
from gaussmix.data.source import Change, after

_BLOCK_CELLS = 1 << 27


def move(rows: np.ndarray, device: str) -> Any:
    """A NumPy array on a device, through PyTorch, or CuPy if only that is installed."""
    from importlib.util import find_spec

    if find_spec("torch"):
        import torch

        try:
            return torch.tensor(np.ascontiguousarray(rows), device=torch.device(device))
        except (RuntimeError, AssertionError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"device={device!r} cannot be used: {reason}") from None
    if not (find_spec("cupy") and str(device).startswith("cuda")):
        raise ModuleNotFoundError(f"device={device!r} needs PyTorch: pip install torch")
    import cupy

    with cupy.cuda.Device(int(str(device).partition(":")[2] or 0)):
        return cupy.asarray(rows)


@dataclass(frozen=True)
class Device:
    block: Block
    threads: int = 1
    changes: tuple[Change, ...] = ()
    from_host: bool = False  # whether the caller gave a NumPy array, and wants one back

    @property
    def n_columns(self) -> int:
        return self.block.rows.shape[1]

    def changed(self, change: Change) -> "Device":
        return replace(self, changes=(*self.changes, change))

    def _blocks(self) -> list[Block]:
        n, size = len(self.block), max(_BLOCK_CELLS // self.n_columns, 1)
        return [self.block[start : min(start + size, n)] for start in range(0, n, size)]

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        if cost:
            return reduce(add, (after(self.changes, function, block) for block in self._blocks()))
        # Bookkeeping passes, such as sampling, run on the host so that they match other data's.
        hosted = (Memory(block.on_host(), self.threads, self.changes) for block in self._blocks())
        return reduce(add, (memory.map(function) for memory in hosted))

    def collect(self, function: Callable[[Block], Any], cost: float) -> Any:
        parts = list(map(partial(after, self.changes, function), self._blocks()))
        if self.from_host:
            return np.concatenate([to_host(part) for part in parts])
        parts = [part if is_foreign(part) else like(self.block.rows, part) for part in parts]
        return parts[0] if len(parts) == 1 else array_namespace(*parts).concat(parts)
