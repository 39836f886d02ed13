"""What estimators need of any place where rows live."""

from collections.abc import Callable
from typing import Any, Protocol

from gaussmix.data.block import Block, Data

Change = Callable[[Block], Block]


class Source(Data, Protocol):
    @property
    def n_columns(self) -> int: ...

    def changed(self, change: Change) -> "Source":
        """The same rows, with `change` applied to each block as it is visited."""

    def collect(self, function: Callable[[Block], Any], cost: float) -> Any:
        """One result for each row, in order, in the kind of array that suits these rows."""


def after(changes: tuple[Change, ...], function: Callable[[Block], Any], block: Block) -> Any:
    for change in changes:
        block = change(block)
    return function(block)
