"""A fit's rows, and the transforms that their columns call for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import Sample, weighty
from gaussmix.fitting.dataset import Dataset
from gaussmix.model.noise import Noise
from gaussmix.model.parts.structures import Structure
from gaussmix.model.transform import Transform
from gaussmix.model.transforms.set_aside import SetAside, without_collinear, without_constants


@dataclass
class Inputs:
    data: Dataset
    scales: tuple[Transform, ...] = ()  # any transform from the caller's columns to the fitted ones
    in_order: Block | None = None  # the rows as the caller gave them, if they are in memory
    n_continuous: int | None = None  # how many of the fitted columns, from the first; None for all

    @cached_property
    def scaled(self) -> Dataset:
        return self.data.through(self.scales)

    @cached_property
    def held(self) -> Block:
        """The rows that have weight: all if they are in memory, and else a sample for them."""
        if self.in_order is not None:
            return weighty(self.in_order)
        block = self.data.sample.block
        return replace(block, weights=block.counts * self.data.total / block.total)

    @cached_property
    def weighted(self) -> bool:
        def has_weights(block: Block) -> bool:
            return bool(block.counts.max(initial=0) > 1 or (block.counts % 1).any())

        return bool(self.data.rows.map(has_weights))

    @cached_property
    def _sample(self) -> Sample:
        return self.scaled.sample.first_columns(self.n_continuous or self.scaled.n_columns)

    @cached_property
    def _constant(self) -> SetAside:
        return without_constants(self._sample)

    @cached_property
    def _collinear(self) -> SetAside:
        found = without_collinear(self._sample, self.scaled.rows)
        return found if len(found.aside) > len(self._constant.aside) else self._constant

    def transforms(self, structure: Structure | None = None) -> tuple[Transform, ...]:
        """Any scales, and then any columns that this structure should not see."""
        if structure is None:
            return self.scales
        # Only the structures that a linear map keeps can take collinear columns back in.
        linear = structure.code in ("EEE", "VEE", "EVV", "VVV")
        columns = self._collinear if linear else self._constant
        return (*self.scales, columns) if len(columns.aside) else self.scales

    def noise(self, data: Dataset, sizes: Sequence[int] = ()) -> Noise:
        """Uniform noise on the box that holds the rows. `data` has the columns that are fitted.

        Its last columns are discrete, with these numbers of levels.
        """
        m, levels = data.n_columns - len(sizes), np.array(sizes, float)
        (low, high), floor = _bounds(data), data.floor.variances[0, :m]
        widths = np.maximum((high - low)[:m], np.sqrt(2 * np.pi * floor))
        low, high = _bounds(self.scaled)[:, : self.scaled.n_columns - len(sizes)]
        box = np.r_[low, 0 * levels], np.r_[high, levels], np.r_[widths, levels]
        return Noise(*box, floor, len(sizes))


def _bounds(data: Dataset) -> Array:
    """The rows' range, widened to the unbiased estimate of a uniform's."""
    sample = data.sample
    margin = (sample.high - sample.low) / max(sample.total - 1, 1.0)
    return np.array([sample.low - margin, sample.high + margin])
