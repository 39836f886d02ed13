"""From a table's cells to what the parts see: the continuous columns, and then the discrete ones.

An amount is raised to a power, where 0 is the logarithm, and a share may become its logit. A
column with point masses gains a discrete column that says at which of them a cell is, if any.
Such a cell is missing among the continuous ones, so the others stay correlated with the rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.schema import NEW, Column, looked_up
from gaussmix.kernels.levels import CATEGORY, COUNT, FREE, RATING
from gaussmix.model.parts.censored import SIDES
from gaussmix.model.transforms.by_schema import BySchema

_START_LEVELS = 12  # of a category, that the search's starts tell apart


def scaled(column: Column, power: float, values: Array) -> tuple[Array, Array]:
    """Values on the fitted scale, and the log of its slope at each.

    At or past a bound, the scale goes on as a straight line, so that every number has a density.
    """
    if power == 1:
        return values, np.zeros(len(values))
    inside = np.where(values <= 0, column.margin, values)
    if column.whole:
        inside = np.where(values >= column.whole, column.whole - column.margin, inside)
        own, rest = np.log(inside), np.log(column.whole - inside)
        result, slopes = own - rest, np.log(column.whole) - own - rest
    elif power:
        result, slopes = inside**power, np.log(power) + (power - 1) * np.log(inside)
    else:
        slopes = -(result := np.log(inside))
    if len(beyond := np.flatnonzero(np.abs(values - inside) > 0)):
        result[beyond] += (values - inside)[beyond] * np.exp(slopes[beyond])
    return result, slopes


def unscaled(column: Column, power: float, values: Array) -> Array:
    """The reverse of `scaled`, within the bounds."""
    if power == 1:
        return values
    if column.whole:
        return column.whole * expit(values)
    return np.maximum(values, 0.0) ** (1 / power) if power else np.exp(np.minimum(values, 700.0))


class Discretised(NamedTuple):
    """One of the discrete part's columns."""

    position: int  # of the table's column that it comes from
    family: int
    n_levels: int


def within_pools(column: Column) -> Array:
    """Each level's share of its pool."""
    sizes, places = np.array(column.sizes), column.pools
    return sizes / np.bincount(places, sizes)[places]


@dataclass(frozen=True, eq=False)
class ByKind(BySchema):
    powers: tuple[float, ...]  # for each continuous column
    free_ratings: bool = False  # whether a rating's levels have free probabilities, or tilted ones

    @cached_property
    def discrete(self) -> list[Discretised]:
        found = []
        for j in self.schema.positions("modelled"):
            column = self.schema.columns[j]
            if column.kind == "count":  # its last level is all that lies above the rows' range
                found.append(Discretised(j, COUNT, int(column.high) + 2))
            elif column.masses:
                found.append(Discretised(j, CATEGORY, len(column.masses) + 1))
            elif column.levels:
                family = (RATING, FREE)[self.free_ratings] if column.kind == "rating" else CATEGORY
                found.append(Discretised(j, family, column.pools.max() + 1))
        return found

    @cached_property
    def _continuous(self) -> list[tuple[int, Column, float]]:
        each = zip(self.schema.continuous, self.powers, strict=True)
        return [(j, self.schema.columns[j], power) for j, power in each]

    @property
    def scale_names(self) -> list[str]:
        """What each continuous column has become, such as `log(income)`."""
        names = []
        for _, column, power in self._continuous:
            forms = {
                0.0: "logit({0})" if column.whole else "log({0})",
                0.5: "sqrt({0})",
                1.0: "{0}",
            }
            names.append(forms.get(power, "{0}^{1:g}").format(column.name, power))
        return names

    @property
    def n_parameters(self) -> int:
        """The powers, and the shares of rare levels within their pools."""
        powers = sum(column.kind != "measurement" for _, column, _ in self._continuous)
        return powers + sum(max(len(column.rare) - 1, 0) for column in self.schema.columns)

    def _sides(self, cells: Array) -> Array | None:
        sides = cells[:, len(self.schema.columns) :]
        return sides if sides.any() else None

    def _at_mass(self, column: Column, values: Array, sides: Array | float) -> Array:
        """0 for a plain or censored value, and otherwise the number of its point mass, from 1."""
        levels = np.where(np.isnan(values), np.nan, 0.0)
        for level, mass in enumerate(column.masses, 1):
            levels[(values == mass) & (sides == 0)] = level
        return levels

    def forward(self, block: Block) -> Block:
        cells, m = np.asarray(block.on_host().rows, float), len(self.powers)
        rows, sides = np.empty((m + len(self.discrete), len(cells))), self._sides(cells)
        for i, (j, column, power) in enumerate(self._continuous):
            rows[i] = scaled(column, power, cells[:, j])[0]
        for out, (j, family, n_levels) in zip(rows[m:], self.discrete, strict=True):
            column, values = self.schema.columns[j], cells[:, j]
            if column.masses:
                i = self.schema.continuous.index(j)
                out[:] = self._at_mass(column, values, 0.0 if sides is None else sides[:, i])
                rows[i, out > 0] = np.nan
            elif family == COUNT:
                out[:] = np.rint(values).clip(0, n_levels - 1)
            elif column.coded:
                out[:] = looked_up(column.pools, values)
            else:
                out[:] = np.rint(np.interp(values, column.levels, np.arange(n_levels)))
        extras = dict(block.extras) | ({} if sides is None else {SIDES: sides.astype(np.int8)})
        extras |= self.for_gate(cells)
        return replace(block, rows=rows.T, gaps=bool(np.isnan(rows[:m]).any()), extras=extras)

    def log_jacobian(self, block: Block) -> Array:
        """With the chance of a rare level within its pool, and of a value that the fit never saw.

        A new level counts as half a row. Past the ends of a scale, the tail is geometric.
        """
        cells = np.asarray(block.on_host().rows, float)
        total, sides = np.zeros(len(cells)), self._sides(cells)
        for i, (j, column, power) in enumerate(self._continuous):
            if power != 1:
                plain = self._at_mass(column, cells[:, j], 0.0) == 0
                plain &= sides is None or sides[:, i] == 0
                total += np.where(plain, scaled(column, power, cells[:, j])[1], 0.0)
        for j, family, n_levels in self.discrete:
            column, values = self.schema.columns[j], cells[:, j]
            unseen = -np.log(2 * sum(column.sizes) + 2)
            if column.coded:
                total += np.where(values == NEW, unseen, 0.0)
                total += looked_up(np.log(within_pools(column)), values, 0.0) if column.rare else 0
            elif family == COUNT:  # with a mean of a tenth of the range
                excess, mean = np.maximum(values - (n_levels - 1), -values - 1), 1 + n_levels / 10
                total -= np.where(excess >= 0, excess * np.log1p(1 / mean) + np.log1p(mean), 0.0)
            elif column.levels:
                excess = np.maximum(values - column.high, column.low - values)
                steps = excess * (n_levels - 1) / (column.high - column.low or 1.0)
                total += np.where(steps > 1e-3, unseen - steps * np.log(2), 0.0)
        return total

    def backward(self, rows: Array, rng: np.random.Generator | None = None) -> Array:
        """A pool gives its commonest level, or with an `rng` any. A covariate is missing."""
        cells, m = np.full((len(rows), len(self.schema.columns)), np.nan), len(self.powers)
        for i, (j, column, power) in enumerate(self._continuous):
            cells[:, j] = unscaled(column, power, rows[:, i])
            if column.kind != "measurement":  # the bounds themselves belong to the point masses
                least = column.step or column.margin
                most = column.whole - least if column.whole else None
                cells[:, j] = cells[:, j].clip(least, most)
        for levels, (j, family, _) in zip(rows.T[m:], self.discrete, strict=True):
            column = self.schema.columns[j]
            if column.masses:
                masses = looked_up(np.array([0.0, *column.masses]), levels)
                cells[:, j] = np.where(levels > 0, masses, cells[:, j])
            elif column.rare:
                places, rare = column.pools, list(column.rare)
                cells[:, j] = looked_up(np.unique(places, return_index=True)[1], levels)
                pooled, shares = levels == places.max(), within_pools(column)[rare]
                drawn = rng.choice(rare, pooled.sum(), p=shares) if rng else rare[shares.argmax()]
                cells[pooled, j] = drawn
            elif family == COUNT or column.coded:
                cells[:, j] = levels
            else:
                cells[:, j] = looked_up(np.array(column.levels, float), levels)
        return cells

    @property
    def rearranges(self) -> bool:
        return bool(self.discrete)

    def coordinates(self, rows: Array) -> Array:
        """Each column has a variance of 1, which a category spreads over marks for its levels."""
        m = rows.shape[1] - len(self.discrete)
        groups = [rows.T[[i]] for i in range(m)]
        for levels, (_, family, n_levels) in zip(rows.T[m:, None], self.discrete, strict=True):
            if family in (CATEGORY, FREE) and n_levels > 2:
                sizes = np.bincount(levels[levels >= 0].astype(np.intp), minlength=n_levels)
                marks = levels == np.argsort(-sizes, kind="stable")[:_START_LEVELS, None]
                groups.append(marks + 0 * levels)
            else:
                groups.append(np.log1p(levels) if family == COUNT else levels)
        seen = (own[:, ~np.isnan(own[0])] for own in groups)
        spreads = (np.sqrt(own.var(axis=1).sum()) if own.size else 0.0 for own in seen)
        return np.vstack([g / (spread or 1.0) for g, spread in zip(groups, spreads, strict=True)]).T
