"""A rough fit from a few given starts, for callers that compare many small models."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.fitting.em import Climb, Stop, climb
from gaussmix.model.model import Model

_TRIAL, _FINISH = Stop(6, 0.5, plain=True), Stop(20, 0.2)


class Quick(NamedTuple):
    model: Model[Any]
    end: Climb[Any]
    n_parameters: int
    rows: float

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.rows) - 2 * self.end.score


def quick_fit(
    model: Model[Any], block: Block, starts: Iterable[Array], stop: Stop = _FINISH
) -> Quick | None:
    """Give each start a few steps, and go on with the best until `stop`. None if that fails.

    The starts are responsibilities, and the block has been through the model's transforms.
    """
    first = [model.start(block, resp) for resp in starts]
    if len(first) > 1:
        trials = (climb(model, block, params, _TRIAL) for params in first)
        first = [max(trials, key=lambda end: end.score).params]
    end, size = climb(model, block, first[0], stop), model.n_parameters
    found = Quick(model, end, size(model.n_components, block.rows.shape[1]), block.total)
    return found if math.isfinite(end.score) else None
