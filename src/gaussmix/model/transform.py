"""`Transform`: a change of the columns that is part of a model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

from gaussmix.data.block import Block
from gaussmix.kernels.compile import Array
from gaussmix.model.part import P

if TYPE_CHECKING:
    from gaussmix.model.model import Model, Params


class Transform(ABC):
    @abstractmethod
    def forward(self, block: Block) -> Block:
        """The block on the scale that the parts see."""

    @abstractmethod
    def backward(self, rows: Array) -> Array:
        """Rows on the caller's scale."""

    def log_jacobian(self, transformed: Array) -> Array | float:
        """What turns a log density of transformed rows into one of the caller's rows."""
        return 0.0

    def restore(self, model: "Model[P]", params: "Params[P]") -> tuple["Model[P]", "Params[P]"]:
        """A fit to transformed rows, as a model of the caller's rows."""
        return replace(model, transforms=(self, *model.transforms)), params

    def reduce(self, params: "Params[P]") -> "Params[P]":
        """The reverse of what `restore` does to the parameters."""
        return params
