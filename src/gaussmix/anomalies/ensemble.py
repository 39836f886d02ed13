"""An ensemble of trimmed mixtures, whose standardised log densities rank anomalies.

One mixture fitted to contaminated rows gives the anomalies components of their own. Coarse
members that saw only the likeliest rows cannot do that, and fine members that saw nearly all
of them know the small clusters and thin directions that the coarse ones miss. Both are
blurred on purpose, so sharp members check on top of them that each cell agrees with the rest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.data.block import Block
from gaussmix.kernels.compile import Array
from gaussmix.model import passes
from gaussmix.model.fitted import Fitted
from gaussmix.model.floor import find_floor
from gaussmix.model.parts.conditional import left_out
from gaussmix.model.parts.elliptical import Ellipsoids

_LINEAR = 10.0  # past this a score grows as a log, so that no one member sets the threshold
_STRICTNESS = 3.0  # points of score for each spread of strain past the limit
FARTHEST = 1e5  # training cells stop here, so that covariances factorise


@dataclass(frozen=True)
class Units:
    """Each column's centre and spread, and its least variance in those units."""

    centre: Array
    scale: Array
    floor: Array

    @staticmethod
    def of(rows: Array) -> "Units":
        low, centre, high = np.nanquantile(rows, [0.025, 0.5, 0.975], axis=0)
        # A mostly constant column has no clipped spread. In a constant one, any change is odd.
        whole, tiny = np.nanstd(rows - centre, axis=0), 1e-15 * np.abs(centre)
        clipped = np.nanstd(rows.clip(low, high) - centre, axis=0)
        constant = 1e-3 * np.where(centre == 0, 1.0, np.abs(centre))
        scale = np.select([clipped > tiny, whole > tiny], [clipped, whole], constant)
        steps = find_floor(Block(((rows - centre) / scale).clip(-FARTHEST, FARTHEST))).steps
        return Units(centre, scale, np.minimum(steps**2, 1.0) / 3)

    def apply(self, block: Block) -> Block:
        with np.errstate(over="ignore"):
            rows = ((block.rows - self.centre) / self.scale).clip(-1e100, 1e100)
        return Block(rows, gaps=block.gaps)


@dataclass(frozen=True)
class Member:
    """A mixture, and the scale on which its log densities compare with those of the others."""

    mixture: Fitted[Ellipsoids]
    cell: float = 1.0  # what a typical cell adds to a squared distance
    median: float = 0.0  # of the training rows' log densities
    spread: float = 1.0  # from there down to their 15% quantile

    @cached_property
    def _factors(self) -> Array:
        return passes.gaussians(self.mixture.means, self.mixture.summary.covariances).factors

    def densities(self, block: Block) -> Array:
        """Log densities, with each missing cell counted as a typical one.

        Integrating the cell out would put rows with gaps on another scale.
        """
        if not block.gaps:
            return self.mixture.log_density(block)
        joints = self.mixture.prepared.bias - 0.5 * self.mixture.distances(block)
        absent = np.isnan(block.rows).sum(axis=1)
        return np.logaddexp.reduce(joints, axis=1) - 0.5 * self.cell * absent

    def standardised(self, block: Block) -> "Member":
        """This member, with its summary of these rows."""
        seen = np.maximum((~np.isnan(block.rows)).sum(axis=1), 1)
        nearest = self.mixture.distances(block).min(axis=1)
        fields = self.mixture, float(np.median(nearest / seen))
        low, median = np.quantile(Member(*fields).densities(block), [0.15, 0.5])
        return Member(*fields, median, max(median - low, 0.5))

    def surprises(self, block: Block) -> Array:
        """Each cell's z-score given the row's other cells, in the row's likeliest component."""
        labels, factors = self.mixture.labels(block), self._factors
        gaps = block.rows - self.mixture.means[labels]
        if factors.ndim == 2:
            return gaps * factors[labels]
        for c in np.unique(labels):
            gaps[labels == c] = left_out(gaps[labels == c], factors[c].T @ factors[c])
        return gaps


def _damped(standard: Array) -> Array:
    return _LINEAR * np.arcsinh(standard / _LINEAR)


def _blend(members: list[Member], block: Block) -> Array:
    """The members' z-scores, as a root mean square that is weighted as their densities are.

    A plain mean would cancel for a cell that lies between two clusters.
    """
    signs, squares = np.zeros((2, *block.rows.shape))
    for member in members:
        z = member.surprises(block)
        signs += z * np.abs(z) / member.spread
        squares += z * z / member.spread
    return np.copysign(np.sqrt(squares / sum(1 / m.spread for m in members)), signs)


def strain(members: list[Member], block: Block) -> Array:
    """The size of the z-score of each row's least expected cell, averaged over the members."""
    worst = [np.fmax.reduce(np.abs(m.surprises(block)), axis=1, initial=0.0) for m in members]
    return np.mean(worst, axis=0)


@dataclass(frozen=True)
class Relations:
    """Sharp members, which notice a cell that is ordinary but disagrees with the rest of its row.

    A density hides that one cell among the chance variation of all the others.
    """

    members: list[Member]
    limit: float  # the strain that few training rows exceed
    spread: float  # from their median up to there

    def scores(self, block: Block) -> Array:
        """On the scale of `Ensemble.scores`: -1 at the limit, and lower past it."""
        excess = (strain(self.members, block) - self.limit) / self.spread
        return _damped(-1 - _STRICTNESS * excess)


@dataclass(frozen=True)
class Ensemble:
    units: Units
    members: list[Member]
    relations: Relations | None  # none for one column, or too few rows to show any

    @property
    def cost(self) -> float:
        sharp = self.relations.members if self.relations else []
        return sum(member.mixture.cost for member in self.members + sharp)

    def scores(self, block: Block) -> Array:
        """About 0 for a median row, -1 at the 15% quantile, and lower for odder rows."""
        block, total = self.units.apply(block), np.zeros(len(block))
        for member in self.members:
            total += _damped((member.densities(block) - member.median) / member.spread)
        total /= len(self.members)
        # A sum would count a far row twice, and fatten the tail that sets the threshold.
        return np.minimum(total, self.relations.scores(block)) if self.relations else total

    def surprises(self, block: Block) -> Array:
        """Each cell's z-score: the blurred members' or the sharp ones', whichever is larger."""
        block = self.units.apply(block)
        blurred = _blend(self.members, block)
        if self.relations is None:
            return blurred
        sharp = _blend(self.relations.members, block)
        return np.where(np.abs(sharp) > np.abs(blurred), sharp, blurred)
