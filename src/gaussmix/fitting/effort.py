"""What work costs, and how much of it a fit may spend.

Work is counted in multiply-adds and never by the clock, so that a fit is repeatable. One core does
about 2e10 of them a second.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.data.block import Block, Data
from gaussmix.data.memory import Memory
from gaussmix.model.model import Model

FREE = 3e9  # too little for anyone to wait for
_MOST_CHANCE = 0.3  # a row: a larger gain is worth following up, however few the rows
_CHUNKED = 3e7  # in a pass
_COMPILED_STEP, _INTERPRETED_STEP, _START = 2e4, 2e6, 8e6  # the overheads of each


@dataclass(frozen=True)
class Costs:
    """Of one model on one block."""

    a_pass: float
    a_step: float  # with its M-step
    a_start: float  # from a proposal to parameters
    chance: float  # a gain in score that a luckier fit to the same noise could make

    @staticmethod
    def of(model: Model[Any], block: Block, floor_acts: bool = False) -> "Costs":
        """`floor_acts` says that a column is coarse, which makes an M-step dearer."""
        k, (n, d) = model.n_components, block.rows.shape
        row, size = model.row_cost(k, d), max(model.n_parameters(k, d), 0)
        a_pass = n * (row + 20 * max(k - 16, 0))  # many components outgrow the cache
        m_step = 10 * row * size / (k * d)
        if block.gaps:  # each run of rows with one pattern of gaps is completed alone
            holes = np.isnan(block.rows)
            runs = holes[np.r_[True, (holes[1:] != holes[:-1]).any(axis=1)]].sum(axis=1)
            a_pass += float(np.count_nonzero(runs) * 7000 * k + 3 * runs.sum() * row / math.sqrt(d))
        if floor_acts:
            each = zip(model.parts, model.widths(d), strict=True)
            m_step += sum(part.floor_cost(k, width) for part, width in each) / 3
        a_step = a_pass + m_step + (_COMPILED_STEP if model.compiles else _INTERPRETED_STEP)
        a_start = _START + a_step + n * (100 * k + 60 * min(d, 48) + 500)
        chance = min(size / k + 2 * math.sqrt(size) + k, _MOST_CHANCE * block.total)
        return Costs(a_pass, a_step, a_start, chance)

    def shared(self, block: Block, threads: int) -> Data:
        """The block, in chunks for so many threads if a pass is worth sharing."""
        return Memory(block, threads) if self.a_pass > _CHUNKED else block


def negligible(model: Model[Any], d: int, rows: float) -> float:
    """A gain in log-likelihood that is far below its sampling error, and next to none a row."""
    error = math.sqrt(max(model.n_parameters(model.n_components, d), 1))
    return min(0.1 * error, max(8, 5e-4 * rows)) + 1e-5 * rows
