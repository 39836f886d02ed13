"""`Transform`: a change of the columns that is part of a model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.model.part import P

if TYPE_CHECKING:
    from gaussmix.model.model import Model, Params


class Transform(ABC):
    @abstractmethod
    def forward(self, block: Block) -> Block:
        """The block on the scale that the parts see."""

    @abstractmethod
    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        """Rows on the caller's scale. An `rng` draws whatever `forward` loses."""

    def log_jacobian(self, block: Block) -> Array | float:
        """What turns a log density of the block, once transformed, into one of the block."""
        return 0.0

    @property
    def n_parameters(self) -> int:
        return 0

    @property
    def rearranges(self) -> bool:
        """Whether it makes gaps, or columns in which differences are not distances."""
        return False

    def coordinates(self, rows: Array) -> Array:
        """If it `rearranges`: transformed rows as points, for the search's starts."""
        return rows

    def restore(self, model: "Model[P]", params: "Params[P]") -> tuple["Model[P]", "Params[P]"]:
        """A fit to transformed rows, as a model of the caller's rows."""
        return replace(model, transforms=(self, *model.transforms)), params

    def reduce(self, params: "Params[P]") -> "Params[P]":
        """The reverse of what `restore` does to the parameters."""
        return params
