"""The kernel's tasks for a block of tensors, done where the tensors are."""

import math
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gaussmix.data.arrays import to_host
from gaussmix.data.block import Block
from gaussmix.kernels import array_api
from gaussmix.kernels.array_api import Tensors
from gaussmix.model.stats import Components, Stats


def _widest(rows: Any) -> Any:
    xp = array_namespace(rows)
    kinds = xp.__array_namespace_info__().dtypes(device=rows.device, kind="real floating")
    return kinds.get("float64", xp.float32)


def can_run(mix: Components, block: Block) -> bool:
    """Whether the device can do this pass, and precisely enough. If not, the host does it."""
    if block.gaps or block.offsets is not None or len(mix.bias) > len(mix.means) or not len(block):
        return False
    return mix.suit_float32 or _widest(block.rows) != array_namespace(block.rows).float32


def _tensors(mix: Components, rows: Any, single: bool) -> Tensors:
    xp = array_namespace(rows)
    dtype = (
        xp.float32 if single and rows.dtype == xp.float32 and mix.suit_float32 else _widest(rows)
    )
    fields = mix.means, mix.factors, mix.bias, mix.dof
    return Tensors(
        *(
            a if a is None else xp.asarray(np.array(a), dtype=dtype, device=rows.device)
            for a in fields
        )
    )


def accumulate(mix: Components, block: Block, task: int, single: bool = True) -> Stats:
    tensors, widest = _tensors(mix, block.rows, single), _widest(block.rows)
    log_likelihood, sums = array_api.accumulate(tensors, block.rows, block.weights, task, widest)
    stats = Stats(float(log_likelihood), to_host(sums).astype(float))
    if single and not math.isfinite(stats.log_likelihood + stats.sums.sum()):  # float32 overflowed
        return accumulate(mix, block, task, single=False)
    return stats


def evaluate(mix: Components, block: Block, task: int) -> Any:
    xp = array_namespace(block.rows)
    single = float(xp.max(xp.abs(block.rows))) < 1e8  # so that no distance overflows
    return array_api.evaluate(_tensors(mix, block.rows, single), block.rows, task)
