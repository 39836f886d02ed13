"""`Dataset`: the rows of a fit, and what is known of them before any model is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gaussmix.data.block import Block, Data, Summand
from gaussmix.data.memory import Memory
from gaussmix.data.sample import Sample, by_pattern, take_sample, with_labelled_rows
from gaussmix.data.source import Change, after
from gaussmix.fitting.effort import Costs
from gaussmix.fitting.starts import Starts
from gaussmix.fitting.view import Map
from gaussmix.model.floor import Floor, find_floor
from gaussmix.model.model import Model
from gaussmix.model.transform import Transform

_MOST_CELLS = 30_000_000  # in a sample
_A_CHANGE = 1000.0  # about what one costs a row, in multiply-adds
_ONE_BLOCK = 2048  # rows that are not worth chunking
_COPIED_CELLS = 20_000_000  # up to which a change is made once, on a copy, and not on each pass


def sample_size(k: int, d: int) -> int:
    """Rows for the search: enough for each component, and few enough to hold."""
    return max(min(max(10_000, 20 * k * min(d, 50)), 100_000, _MOST_CELLS // d), 4 * k, 1000)


@dataclass(frozen=True)
class _Changed:
    data: Data
    change: Change

    def map(self, function: Callable[[Block], Summand], cost: float = 0.0) -> Summand:
        return self.data.map(partial(after, (self.change,), function), cost + _A_CHANGE)


def arranged(data: Data, change: Change | None = None, copy: bool = True) -> Data:
    """The rows after any change, in the form that is quickest to pass over many times."""
    if isinstance(data, Block):
        return change(data) if change else data
    if copy and isinstance(data, Memory) and data.block.rows.size <= _COPIED_CELLS:
        block = after(data.changes, change or (lambda block: block), data.block)
        return block if len(block) <= _ONE_BLOCK else Memory(block, data.threads)
    return _Changed(data, change) if change else data


def _first_rows(count: int, block: Block) -> list[bytes]:
    head = block[: min(count, len(block))].on_host()
    rows = np.nan_to_num(np.asarray(head.rows, float)[head.counts > 0]) + 0.0
    return [row.tobytes() for row in rows]


@dataclass
class Dataset:
    """Each property is worked out when it is first needed, and shared by all models."""

    rows: Data
    n_columns: int
    total: float  # the rows' weight
    most_components: int
    seed: int
    threads: int = 1
    single: bool = False  # whether passes may run in float32
    gaps: bool = False
    labelled: bool = False  # whether offsets tie rows to numbered components
    errors: bool = False  # whether the rows have known ones
    place: Map | None = None  # moves an array to the rows' GPU, if they are on one
    source: tuple["Dataset", Transform] | None = None  # if these are another's rows, transformed
    transformed: dict[Transform, "Dataset"] = field(default_factory=dict)

    def through(self, transforms: Sequence[Transform]) -> "Dataset":
        """The same rows, after a model's transforms."""
        if not transforms:
            return self
        if (first := transforms[0]) not in self.transformed:
            d = first.forward(self.sample.block[:1]).rows.shape[1]
            rows = arranged(self.rows, partial(_forward, first))
            own = replace(self, rows=rows, n_columns=d, source=(self, first), transformed={})
            self.transformed[first] = own
        return self.transformed[first].through(transforms[1:])

    @cached_property
    def sample(self) -> Sample:
        if self.source:
            return _transformed(self.source[0].sample, self.source[1])
        sample = take_sample(
            self.rows, sample_size(self.most_components, self.n_columns), self.seed
        )
        return with_labelled_rows(sample, self.rows, self.seed) if self.labelled else sample

    @cached_property
    def larger_sample(self) -> Sample:
        if self.source:
            return _transformed(self.source[0].larger_sample, self.source[1])
        size = len(self.sample.block)
        larger = max(min(10 * size, _MOST_CELLS // self.n_columns), size)
        return take_sample(self.rows, larger, self.seed, self.sample)

    @cached_property
    def block(self) -> Block:
        """The rows that the search sees."""
        block = by_columns(self.sample.block)
        if self.gaps and np.isnan(block.rows).all(axis=0).any():
            raise ValueError("A column has too few values to fit; leave it out.")
        return block

    @property
    def whole(self) -> Data:
        """All the rows. If the sample holds them all, it has merged the equal ones."""
        return self.block if self.sample.whole else self.rows

    def whole_for(self, model: Model[Any]) -> Data:
        """The same, shared among the threads if this model's passes are dear."""
        return (
            self.costs(model).shared(self.block, self.threads) if self.sample.whole else self.rows
        )

    @cached_property
    def floor(self) -> Floor:
        return find_floor(self.block)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.block, self.coordinates, self.place)

    @cached_property
    def larger_starts(self) -> Starts:
        return Starts(by_columns(self.larger_sample.block), self.coordinates, self.place)

    @property
    def coordinates(self) -> Map | None:
        """What makes points of the rows, if they are not points already."""
        if self.source is None:
            return None
        data, transform = self.source
        return transform.coordinates if transform.rearranges else data.coordinates

    @property
    def effort(self) -> float:
        """The search's. Past a sample, finer differences are left to the larger one."""
        return 1.0 if self.sample.whole else 0.6

    @property
    def scale(self) -> float:
        """How many times as much a pass over all the rows costs as one over the search's."""
        return 1.0 if self.sample.whole else max(self.total / self.sample.block.total, 1.0)

    def costs(self, model: Model[Any]) -> Costs:
        """On the search's rows."""
        return Costs.of(model, self.block, bool(self.floor.steps.any()))

    def distinct_rows(self, wanted: int) -> int:
        """How many distinct rows there are, counting no further than `wanted`."""
        if "sample" not in vars(self):
            heads = self.rows.map(partial(_first_rows, 2 * wanted))
            if len(set(heads)) >= wanted:
                return wanted
        return min(len(self.sample.block), wanted)


def by_columns(block: Block) -> Block:
    """The block laid out column by column, which the compiled loop reads without a copy."""
    return replace(block, rows=np.asfortranarray(block.rows))


def _forward(transform: Transform, block: Block) -> Block:
    block = transform.forward(block)
    return by_pattern(block) if transform.rearranges else block


def _transformed(sample: Sample, transform: Transform) -> Sample:
    low, high = transform.forward(Block(np.array([sample.low, sample.high]))).rows
    block = _forward(transform, sample.block)
    if transform.rearranges:
        low = np.fmin(low, np.fmin.reduce(block.rows))
        high = np.fmax(high, np.fmax.reduce(block.rows))
    return replace(sample, block=block, low=low, high=high)
