"""An ensemble of mixtures, whose standardised log densities rank anomalies.

One mixture fitted to contaminated rows gives the anomalies components of their own, so most
members see only the likeliest rows. Those members are blurred on purpose, and sharp members
check that each cell agrees with the rest of its row. Trimming also removes ordinary minorities,
so a second ensemble, which knows every group of rows, sets bounds on the score.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaussmix.anomalies.counting import quantiles
from gaussmix.anomalies.units import Units
from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import DENSITIES
from gaussmix.model import passes
from gaussmix.model.fitted import Fitted
from gaussmix.model.parts.conditional import left_out
from gaussmix.model.parts.elliptical import Ellipsoids

_LINEAR = 10.0  # past this a score grows as a log, so that no one member sets the threshold
_STRICTNESS = 3.0  # points of score for each spread of strain past the limit
_LEEWAY = 0.75  # how far a score may be from the one that the groups give
_MINORITY = 3.0  # the groups lift no score above minus this, so a minority stays unusual
CLEARLY_ODD = 5.0  # a z-score that is too large for chance


@dataclass(frozen=True)
class Member:
    """A mixture, and the scale on which its log densities compare with those of the others."""

    mixture: Fitted[Ellipsoids]
    cell: float = 1.0  # what a typical cell adds to a squared distance
    median: float = 0.0  # a smoothed median of the training rows' log densities
    spread: float = 1.0  # the distance from that median down to their 15% quantile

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
        return passes.from_joints(joints, DENSITIES) - 0.5 * self.cell * absent

    def standardised(self, block: Block) -> "Member":
        """This member, with the `cell`, `median` and `spread` that these rows give it."""
        seen = np.maximum((~np.isnan(block.rows)).sum(axis=1), 1)
        nearest = self.mixture.distances(block).min(axis=1)
        fields = self.mixture, float(quantiles(nearest / seen, block.counts, 0.5))
        densities = Member(*fields).densities(block)
        # Nearby quantiles are averaged, since a single one jumps if a cluster has just that share.
        median, low = (
            float(quantiles(densities, block.counts, np.linspace(*shares, 21)).mean())
            for shares in ((0.25, 0.75), (0.1, 0.2))
        )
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
    spread: float  # the distance from their median strain up to the limit

    def scores(self, block: Block) -> Array:
        """On the scale of `Ensemble.scores`: -1 at the limit, and lower past it."""
        excess = (strain(self.members, block) - self.limit) / self.spread
        return _damped(-1 - _STRICTNESS * excess)


@dataclass(frozen=True)
class Ensemble:
    units: Units
    members: list[Member]
    relations: Relations | None = None  # one column, or too few rows, cannot show any
    groups: "Ensemble | None" = None  # its members are fitted without trimming

    @property
    def cost(self) -> float:
        sharp = self.relations.members if self.relations else []
        own = sum(member.mixture.cost for member in self.members + sharp)
        return own + (self.groups.cost if self.groups else 0.0)

    def scores(self, block: Block) -> Array:
        """About 0 for a median row, -1 at the 15% quantile, and lower for odder rows."""
        scaled, scores = self.units.apply(block), np.zeros(len(block))
        for member in self.members:
            scores += _damped((member.densities(scaled) - member.median) / member.spread)
        scores /= len(self.members)
        if self.relations:
            # A sum would count a far row twice, and fatten the tail that sets the threshold.
            scores = np.minimum(scores, self.relations.scores(scaled))
        if self.groups is None:
            return scores
        # The lower bound is a smooth minimum, so that the rows of a minority do not all tie.
        grouped = self.groups.scores(block)
        return scores.clip(-np.logaddexp(_MINORITY, _LEEWAY - grouped), grouped + _LEEWAY)

    def surprises(self, block: Block) -> Array:
        """Each cell's z-score: the blurred members' or the sharp ones', whichever is larger.

        A row that is clearly odd even in its own group gets its z-scores from that group.
        """
        scaled = self.units.apply(block)
        z = _blend(self.members, scaled)
        if self.relations:
            sharp = _blend(self.relations.members, scaled)
            z = np.where(np.abs(sharp) > np.abs(z), sharp, z)
        if self.groups is None:
            return z
        grouped = self.groups.surprises(block)
        return np.where((np.abs(grouped) > CLEARLY_ODD).any(axis=1, keepdims=True), grouped, z)
