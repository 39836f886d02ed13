"""How a `TableMixture` fills and draws cells."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gaussmix.checks import Array, check_number
from gaussmix.columns import writing
from gaussmix.data.block import Block
from gaussmix.data.observations import weight_of_a_row
from gaussmix.data.schema import OTHER, Schema, Table
from gaussmix.estimators import reading
from gaussmix.estimators.table_attributes import TableAttributesMixin
from gaussmix.imputing.constraints import Constraints
from gaussmix.imputing.dependence import Dependence
from gaussmix.imputing.fitting import within
from gaussmix.model.state import State

_REDRAWS = 4
_COUPLED_ROWS = 3000  # that a dependence is fitted to
_RANKED_ROWS = 2000  # that are drawn at least, so that ranks mean something


class TableFillingMixin(TableAttributesMixin):
    _constraints: Constraints | None = None
    _dependence: Dependence | None = None  # within the components, if they are a clustering's

    def constrain(self, schema: Schema, sample: Block) -> None:
        self._constraints, self._dependence = Constraints.of(schema, sample), None

    def couple(self, sample: Block) -> None:
        """Let discrete columns depend on the others, in `impute` and `sample` alone."""
        schema, block = self.schema_, sample[:: 1 + len(sample) // _COUPLED_ROWS]
        joint = len(schema.columns) in (1, len(schema.continuous))
        if not (joint or schema.censored or self.projection_):
            block = replace(block, weights=block.counts / weight_of_a_row(block)[0])
            self._dependence = within(schema, block, self.fitted_.posteriors(block))

    @property
    def unasked_(self) -> dict[str, list[str]]:
        return self._constraints.gates(self.schema_) if self._constraints else {}

    def draw_cells(
        self, n: int, rng: np.random.Generator, bounds: Array | None = None
    ) -> tuple[Array, Array]:
        """From the mixture itself. A value outside its column's limits is drawn again."""
        schema, (cells, labels) = self.schema_, self.fitted_.draw(n, rng)
        for j in () if self.projection_ else schema.continuous:
            low, high = schema.columns[j].limits if bounds is None else bounds[j]
            for _ in range(_REDRAWS):
                if (wild := (cells[:, j] < low) | (cells[:, j] > high)).any():
                    again = cells[wild]
                    again[:, j] = np.nan
                    cells[wild, j] = self.fitted_.complete(again, rng)[:, j]
        return writing.recorded(schema, cells), labels

    def sample(self, n_samples: int = 1) -> tuple[pd.DataFrame, Array]:
        """Draw rows, and return them as a frame, with their components.

        The values are possible ones: known levels, whole counts, and numbers to the columns'
        precision and within any hard bound. A question is blank in the rows that it is not put to.
        """
        n, schema = check_number("n_samples", n_samples, 1, whole=True), self.schema_
        constraints, rng = self._constraints, self.generator
        size = max(n, _RANKED_ROWS) if self._dependence else n
        cells, labels = self.draw_cells(size, rng, constraints.bounds if constraints else None)
        if self._dependence:
            known = np.where([column.continuous for column in schema.columns], cells, np.nan)
            cells = self._dependence.members[0].draw(known, labels, rng, like=cells)
        cells = constraints.kept(cells, ~np.isnan(cells)) if constraints else cells
        modelled = cells[:n, schema.positions("modelled")]
        return writing.decode(schema.only("modelled"), modelled), labels[:n]

    def impute(self, X: Any, draw: bool = False, fill_unasked: bool = False) -> Any:
        """A copy of X with each missing cell filled by its best guess, or with `draw` at random.

        The guess is a category's likeliest level, or the mean on the fitted scale. A question stays
        blank in the rows that it was never put to, unless `fill_unasked`. Every other cell stays as
        it is, be it censored, an unseen level, or in a column that is left out.
        """
        rng = self.generator if draw else None
        return reading.imputed(self, X, partial(self._filled, rng, fill_unasked))

    def _filled(self, rng: np.random.Generator | None, fill_unasked: bool, table: Table) -> Array:
        cells = np.array(table.cells[:, : len(table.schema.columns)], float)
        gappy = (gaps := np.isnan(cells)).any(axis=1)
        if (own := self._dependence) and gappy.any():
            cells[gappy] = own.draw(cells[gappy], rng) if rng else own.guess(cells[gappy])
        else:
            cells = self.completed(table, rng)
        return self._constraints.kept(cells, gaps, fill_unasked) if self._constraints else cells

    def completed(self, table: Table, rng: np.random.Generator | None) -> Array:
        filled = super().completed(table, rng)
        gaps = np.isnan(table.cells[:, : filled.shape[1]])
        for j, column in enumerate(table.schema.columns):
            # What stands for several rare levels is no value to fill a cell with.
            vague = gaps[:, j] & (filled[:, j] == len(column.levels) - 1)
            if column.levels[-1:] == (OTHER,) and vague.any():
                resp = self.predict_proba(table._replace(cells=table.cells[vague]))
                named = self.probabilities_[column.name].to_numpy()[:, :-1]
                filled[vague, j] = (resp @ named).argmax(axis=1)
        return np.where(gaps, writing.recorded(table.schema, filled), filled)

    def to_state(self) -> dict[str, Any]:
        held = {"constraints": self._constraints, "dependence": self._dependence}
        return super().to_state() | {name: own.to_state() for name, own in held.items() if own}

    def restore(self, state: State) -> Self:
        super().restore(state)
        if state.has("constraints"):
            self._constraints = Constraints.from_state(state.group("constraints"), self.schema_)
        if state.has("dependence"):
            self._dependence = Dependence.from_state(state.group("dependence"), self.schema_)
            if len(self._dependence.members[0].mixture.weights) != self.n_components_:
                raise ValueError("dependence has other components")
        return self
