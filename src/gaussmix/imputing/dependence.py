"""`Dependence`: Gaussian mixtures of all of a table's terms, whose guesses are averaged.

Within a component every term depends linearly on the others, and the components bend those lines.
Each member is fitted only roughly, from its own random rows. As in a random forest, their errors
differ, so the average is better than any one of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import Array, check_positive_definite
from gaussmix.data.block import Block
from gaussmix.data.schema import Design, Schema
from gaussmix.imputing.terms import Terms, as_cells, design_of
from gaussmix.model.fitted import Fitted
from gaussmix.model.parts.conditional import conditional
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.gaussian import gaussian_mixture
from gaussmix.model.parts.structures import from_lower
from gaussmix.model.passes import gaussians
from gaussmix.model.state import State

_NEGLIGIBLE = 0.02  # a posterior


class Member(NamedTuple):
    terms: Terms
    mixture: Fitted[Ellipsoids]

    def expected(self, rows: Array) -> Array:
        """Each missing term's mean, on its column's own scale. The other entries are 0."""
        mixture, holes = self.mixture, np.isnan(rows)
        resp = mixture.posteriors(Block(rows, gaps=True))
        resp[resp < np.minimum(_NEGLIGIBLE, resp.max(axis=1, keepdims=True))] = 0
        resp /= resp.sum(axis=1, keepdims=True)
        (parts, which), mix = np.nonzero(resp.T), gaussians(*mixture.params.parts[0][:2])
        scores = np.vstack(
            [conditional(mix, c, rows[own > 0], None) for c, own in enumerate(resp.T)]
        )
        found = np.zeros(rows.shape)
        for term in np.flatnonzero(holes.any(axis=0)).tolist():
            own = holes[which, term]
            # Two points, a spread to either side, carry the mean through a curved scale.
            ends = scores[own, term] + [[-1], [1]] / mix.sharpness[parts[own], term]
            values = self.terms.backward(term, ends).mean(axis=0) * resp[which[own], parts[own]]
            found[:, term] = np.bincount(which[own], values, len(rows))
        return found

    def _drawn(self, c: int, rows: Array, j: int, rng: np.random.Generator) -> Array:
        """Values of column j's terms, which `as_cells` makes into draws."""
        design, (own,) = self.terms.design, self.mixture.params.parts
        column, mine, terms = design.schema.columns[j], design.sources == j, self.terms.of_column(j)
        kept = np.flatnonzero(~np.isnan(rows).all(axis=0) | mine)
        mix = gaussians(own.means[[c]][:, kept], own.covariances[[c]][:, kept[:, None], kept])
        levelled = design.indicators[j] is not None or len(column.levels) == 2
        scores = conditional(mix, 0, rows[:, kept], None if levelled else rng)[:, mine[kept]]
        values = np.transpose([terms.backward(*pair) for pair in enumerate(scores.T)])
        if design.indicators[j] is None:  # the mean of two levels gives the chance of each
            width = levelled * (1 if column.coded else column.high - column.low)
            return values + width * rng.uniform(-0.5, 0.5, values.shape)
        # So do the means of indicators. Lowering them alike, until the positive ones sum to 1,
        # gives the nearest true probabilities.
        totals = -np.sort(-values).cumsum(axis=1)
        excess = ((totals - 1) / np.arange(1, values.shape[1] + 1)).max(axis=1, keepdims=True)
        return (values - excess.clip(0)).clip(1e-12) / rng.exponential(size=values.shape)

    def draw(
        self, cells: Array, labels: Array, rng: np.random.Generator, like: Array | None = None
    ) -> Array:
        """The cells, with their gaps drawn from these components, one column after another.

        A column of ordered levels takes those that `like` has, in the order of the draws, so it
        keeps their shares (Iman and Conover 1982).
        """
        cells, design, rows = cells.copy(), self.terms.design, self.terms.forward(cells)
        for j, indicators in design.indicators.items():
            gaps = np.isnan(cells[:, j])
            values = np.zeros((len(cells), (design.sources == j).sum()))
            for c in np.unique(labels[gaps]):
                own = gaps & (labels == c)
                values[own] = self._drawn(c, rows[own], j, rng)
            cells[gaps, j] = as_cells(design, j, values[gaps])
            if like is not None and indicators is None and design.schema.columns[j].levels:
                cells[values[:, 0].argsort(), j] = np.sort(like[:, j])
            rows[:, design.sources == j] = self.terms.of_column(j).forward(cells)
        return cells


@dataclass(frozen=True, eq=False)
class Dependence:
    members: Sequence[Member]
    weights: Array  # (members, terms): each one's share in a term's guess

    @property
    def design(self) -> Design:
        return self.members[0].terms.design

    def guess(self, cells: Array) -> Array:
        """The cells, with the best guess in each gap of this design's columns."""
        cells, design = cells.copy(), self.design
        rows = {terms: terms.forward(cells) for terms in {own.terms for own in self.members}}
        values = np.zeros((len(cells), len(design.sources)))
        for weights, member in zip(self.weights, self.members, strict=True):
            values += weights * member.expected(rows[member.terms])
        for j in design.indicators:
            gaps = np.isnan(cells[:, j])
            cells[gaps, j] = as_cells(design, j, values[np.ix_(gaps, design.sources == j)])
        return cells

    def draw(self, cells: Array, rng: np.random.Generator) -> Array:
        """The same with draws, each row's from one member that has a large share in its gaps.

        A weak member helps an average, but its own draws would be too wide.
        """
        chances, cells = np.isnan(cells[:, self.design.sources]) @ self.weights.T, cells.copy()
        chosen = (chances**4 / rng.exponential(size=chances.shape)).argmax(axis=1)
        for place in np.unique(chosen):
            member, own = self.members[place], cells[chosen == place]
            resp = member.mixture.posteriors(Block(member.terms.forward(own), gaps=True))
            labels = (resp / rng.exponential(size=resp.shape)).argmax(axis=1)
            cells[chosen == place] = member.draw(own, labels, rng)
        return cells

    def to_state(self) -> dict[str, Any]:
        scales = [*dict.fromkeys(member.terms for member in self.members)]

        def fields(terms: Terms, mixture: Fitted[Ellipsoids]) -> dict[str, Any]:
            (own,) = mixture.params.parts
            lower = own.covariances[:, *np.tril_indices(own.means.shape[1])]
            found = {"scale": scales.index(terms), "weights": mixture.weights, "means": own.means}
            return found | {"covariances": lower}

        return {
            "columns": [*self.design.indicators],
            "scales": [{"knots": [{"points": own} for own in terms.knots]} for terms in scales],
            "members": [fields(*member) for member in self.members],
            "weights": self.weights,
        }

    @staticmethod
    def from_state(state: State, schema: Schema) -> "Dependence":
        design = design_of(schema, state.positions("columns", None, len(schema.columns)).tolist())
        knots = (
            [own.array("points", 2, None) for own in scale.groups("knots")]
            for scale in state.groups("scales")
        )
        scales, d, members = [Terms(design, own) for own in knots], len(design.sources), []
        for own in state.groups("members"):
            if own.count("scale") >= len(scales) or len(scales[own.count("scale")].knots) != d:
                raise ValueError("a member's scale is not valid")
            k = len(means := own.array("means", None, d))
            matrices = from_lower(own.array("covariances", k, d * (d + 1) // 2), d)
            check_positive_definite("covariances", matrices)
            mixture = gaussian_mixture(own.proportions("weights", k), means, matrices)
            members.append(Member(scales[own.count("scale")], mixture))
        return Dependence(members, state.array("weights", len(members) or 1, d))
