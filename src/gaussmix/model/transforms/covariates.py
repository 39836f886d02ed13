"""Columns that are not modelled, but set each row's weights by a multinomial logit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.kernels.compile import Array
from gaussmix.model.transform import Transform


@dataclass(frozen=True, eq=False)
class Covariates(Transform):
    """From the cells of `schema` to those of `narrow`, with the logit as the block's offsets."""

    rearranges = True

    schema: Schema
    names: tuple[str, ...]
    coefficients: Array | None = None  # (K, terms); without them, the columns are only dropped
    weights: Array | None = None  # the mean of the rows' weights, which the offsets replace

    @cached_property
    def positions(self) -> list[int]:
        return [self.schema.names.index(name) for name in self.names]

    @cached_property
    def _kept(self) -> list[int]:
        return [j for j in range(len(self.schema.columns)) if j not in self.positions]

    @cached_property
    def narrow(self) -> Schema:
        return replace(self.schema, columns=tuple(self.schema.columns[j] for j in self._kept))

    def _levels(self, j: int) -> list[int]:
        """A category's levels without its reference, which is "no" or else the commonest."""
        own = self.schema.columns[j]
        reference = 0 if own.kind == "yes/no" else np.argmax(own.sizes)
        return [level for level in range(len(own.sizes)) if level != reference]

    @cached_property
    def terms(self) -> list[str]:
        found = ["intercept"]
        for j in self.positions:
            own = self.schema.columns[j]
            marks = [f"{own.name}: {own.levels[i]}" for i in self._levels(j)] if own.coded else []
            found += marks or [own.name]
        return found

    def design(self, cells: Array) -> Array:
        """A column for each of the terms. A row with a missing covariate has a NaN."""
        found = [np.ones((len(cells), 1))]
        for j in self.positions:
            own = np.asarray(cells[:, [j]], float)
            coded = self.schema.columns[j].coded
            found.append((own == self._levels(j)) + 0 * own if coded else own)
        return np.hstack(found)

    def forward(self, block: Block) -> Block:
        cells, d = (block := block.on_host()).rows, len(self.schema.columns)
        sides = [d + i for i, j in enumerate(self.schema.continuous) if j in self._kept]
        rows, offsets = cells[:, self._kept + sides * (cells.shape[1] > d)], block.offsets
        if self.coefficients is not None and self.weights is not None:
            known = ~np.isnan(design := self.design(cells)).any(axis=1)
            offsets = np.zeros((len(cells), len(self.weights)))
            offsets[known] = log_softmax(design[known] @ self.coefficients.T, axis=1)
            offsets[known] -= np.log(self.weights)
        return replace(block, rows=rows, offsets=offsets, gaps=bool(np.isnan(rows).any()))

    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        """The covariates have no distribution, so they come back missing."""
        cells = np.full((len(rows), len(self.schema.columns)), np.nan)
        cells[:, self._kept] = rows
        return cells

    @property
    def n_parameters(self) -> int:
        """Beyond the weights."""
        return 0 if self.weights is None else (len(self.weights) - 1) * (len(self.terms) - 1)
