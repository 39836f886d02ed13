"""Many continuous columns, reduced to a few axes. What the axes leave is independent noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.schema import Column, Schema
from gaussmix.model.transform import Transform


def compressed(values: Array, knees: Array) -> Array:
    """`asinh(x / knee)`, which is a logarithm that keeps zero; or x itself if the knees are 0."""
    return np.arcsinh(values / np.where(knees > 0, knees, 1)) if knees.any() else values


@dataclass(frozen=True, eq=False)
class Projection(Transform):
    """From the cells of `schema` to those of `narrow`: the axes, and then the discrete columns.

    Each array has an entry for each continuous column.
    """

    rearranges = True

    schema: Schema
    knees: Array
    centre: Array
    scales: Array
    basis: Array  # (columns, axes), orthonormal; a column that is only noise has no part in it
    noise: Array  # the variance that is left, in those scales

    @cached_property
    def _others(self) -> list[int]:
        return [j for j, column in enumerate(self.schema.columns) if not column.continuous]

    @property
    def n_axes(self) -> int:
        return self.basis.shape[1]

    @cached_property
    def narrow(self) -> Schema:
        axes = (Column(f"axis {i + 1}", "measurement") for i in range(self.n_axes))
        return Schema((*axes, *(self.schema.columns[j] for j in self._others)))

    def _numbers(self, cells: Array) -> Array:
        return cells[:, self.schema.continuous] if self._others else cells[:, : len(self.centre)]

    def _standard(self, cells: Array) -> tuple[Array, Array | None]:
        """The scaled numbers with 0 for a missing one, and marks for those that are not."""
        values = compressed(self._numbers(cells), self.knees) - self.centre
        values /= self.scales
        if not np.isnan(values.sum()):
            return values, None
        return np.nan_to_num(values), ~np.isnan(values)

    def _axes(self, values: Array, seen: Array | None) -> Array:
        if seen is None:
            return values @ self.basis
        shares = seen @ self.basis**2  # of each axis that the row's cells show
        return values @ self.basis / np.where(shares > 0.05, shares, np.nan)

    def forward(self, block: Block) -> Block:
        cells = block.on_host().rows
        rows = np.hstack([self._axes(*self._standard(cells)), cells[:, self._others]])
        return replace(block, rows=rows, gaps=bool(np.isnan(rows).any()))

    def float32(self, block: Block) -> tuple[Array, Array]:
        """The rows' axes, and their scaled numbers with NaN for a missing one."""
        axes = np.empty((len(block), self.n_axes), np.float32)
        values = np.empty((len(block), len(self.centre)), np.float32)
        for part in (slice(i, i + 2000) for i in range(0, len(block), 2000)):
            own, seen = self._standard(block.rows[part])
            axes[part] = np.nan_to_num(self._axes(own, seen))
            values[part] = own if seen is None else np.where(seen, own, np.nan)
        return axes, values

    def _log_residuals(self, cells: Array, residuals: Array, seen: Array | None) -> Array:
        """Their log density as noise, in the cells' own units. They are overwritten."""
        logs = np.square(residuals, out=residuals)
        logs /= self.noise
        logs += np.log(2 * np.pi * self.noise * self.scales**2)
        if self.knees.any():
            logs += np.log(self._numbers(cells) ** 2 + np.where(self.knees > 0, self.knees, 1) ** 2)
        return -logs.sum(axis=1, where=True if seen is None else seen) / 2

    def log_jacobian(self, block: Block) -> Array:
        """With the density of what the axes leave."""
        cells = block.on_host().rows
        values, seen = self._standard(cells)
        axes = self._axes(values, seen)
        values -= np.nan_to_num(axes) @ self.basis.T
        within = np.log(2 * np.pi * self.noise[self.basis.any(axis=1)][0])
        return within * (~np.isnan(axes)).sum(axis=1) / 2 + self._log_residuals(cells, values, seen)

    def _values(self, axes: Array, rng: np.random.Generator | None) -> Array:
        values = axes @ self.basis.T
        if rng:
            noise = rng.standard_normal(values.shape) * np.sqrt(self.noise)
            values += noise - noise @ self.basis @ self.basis.T
        return values

    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        count, cells = self.n_axes, np.empty((len(rows), len(self.schema.columns)))
        values = self._values(rows[:, :count], rng)
        values = values * self.scales + self.centre
        if self.knees.any():
            values = np.sinh(values.clip(-300, 300)) * np.where(self.knees > 0, self.knees, 1)
        columns = [self.schema.columns[j] for j in self.schema.continuous]
        low, high = np.transpose([(column.low, column.high) for column in columns])
        cells[:, self.schema.continuous] = values.clip(low, high)
        cells[:, self._others] = rows[:, count:]
        return cells

    @property
    def n_parameters(self) -> int:
        used, count = int(self.basis.any(axis=1).sum()), self.basis.shape[1]
        return (used - count) * count + 2 * len(self.centre) - used
