"""`MixtureImputer`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array
from gaussmix.columns.hints import Hints
from gaussmix.data.block import Block
from gaussmix.data.observations import weight_of_a_row
from gaussmix.data.sample import pattern_order, take_sample
from gaussmix.data.schema import Column, Schema, Table
from gaussmix.estimators import reading
from gaussmix.estimators.common import Reader
from gaussmix.estimators.validation import draw_seed
from gaussmix.imputing import fitting
from gaussmix.imputing.constraints import Constraints
from gaussmix.imputing.dependence import Dependence
from gaussmix.imputing.terms import past_limits
from gaussmix.kernels.threads import run, thread_count
from gaussmix.model.state import State
from gaussmix.storage.schemas import read_schema, schema_fields

_ROWS, _CELLS = 20_000, 400_000  # that are fitted at most, where each term is a cell
_PIECE = 200_000  # cells that are filled at once


@dataclass(eq=False, repr=False, kw_only=True)
class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, Reader):
    """Fills a table's missing cells from all its other columns, of whatever kind.

    It averages the guesses of several Gaussian mixtures, in which numbers and levels all depend on
    each other. Every guess is a possible value, within any hard bound of its column.

    Parameters
    ----------
    fill_unasked : bool
        Also fill a question in the rows that it was never put to, which by default stay blank.
    kinds, missing, real, random_state, n_jobs, verbose
        As for `TableMixture`.

    Attributes
    ----------
    unasked_ : dict
        For each question that only some rows were asked, the columns that say which.
    kinds_, left_out_, missing_codes_
        As for `TableMixture`.

    Examples
    --------
    >>> import pandas as pd
    >>> from gaussmix import MixtureImputer
    >>> X = pd.DataFrame({"city": ["Lyon", "Bonn"] * 20, "country": ["France", "Germany"] * 20})
    >>> MixtureImputer().fit_transform(X.assign(country=X.country[1:])).country[0]
    'France'
    """

    _INPUT_TAGS = ("categorical", "string")

    fill_unasked: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X is anything that `TableMixture.fit` takes. Of a long table, a sample is fitted."""
        if issparse(X):
            raise ValueError(
                "A sparse matrix has no missing cells; give MixtureImputer dense rows."
            )
        with self._fitting():
            seed = draw_seed(self.random_state)
            table = reading.read_table(self, X, sample_weight, Hints.of(self, informing=True))
            rows = reading.open_cells(self, table.cells, X, sample_weight)
            d = sum(len(design.sources) for design in fitting.designs(table.schema))
            block = take_sample(rows, max(min(_ROWS, _CELLS // d), 3000), seed).block
            self.schema_, self._constraints = table.schema, Constraints.of(table.schema, block)
            block = Block(self._marked(block.rows), block.counts / weight_of_a_row(block)[0])
            each = fitting.designs(self._marked_schema)
            self._parts = [fitting.averaged(design, block, seed) for design in each]
            self.__dict__.pop("generator", None)
        return self

    @property
    def _marked_schema(self) -> Schema:
        """The share of a gate's questions that are blank tells of it, and is one more column."""
        marks = (Column("", "measurement", high=1.0),) * len(self._constraints.unasked)
        return replace(self.schema_, columns=self.schema_.columns + marks)

    def _marked(self, cells: Array) -> Array:
        cells = past_limits(self.schema_, cells)
        shares = (np.isnan(cells[:, own]).mean(axis=1) for own in self._constraints.unasked)
        return np.column_stack([cells, *shares])

    @property
    def unasked_(self) -> dict[str, list[str]]:
        return self._constraints.gates(self.schema_)

    def transform(self, X: Any) -> Any:
        """As `impute`."""
        return self.impute(X if hasattr(X, "shape") else np.asarray(X))

    def impute(self, X: Any, draw: bool = False, fill_unasked: bool = False) -> Any:
        """A copy of X with each missing cell filled by its best guess, or with `draw` at random.

        The guess is a category's likeliest level, or the possible value nearest to a number's mean.
        """
        check_is_fitted(self)
        return reading.imputed(self, X, lambda table: self._completed(table, draw, fill_unasked))

    def _completed(self, table: Table, draw: bool, fill_unasked: bool) -> Array:
        schema, constraints = self.schema_, self._constraints
        cells = np.array(table.cells[:, : (d := len(schema.columns))], float)
        gaps = np.isnan(cells) & [column.role == "modelled" for column in schema.columns]
        gappy = np.flatnonzero(gaps.any(axis=1))
        gappy = gappy[pattern_order(cells[gappy])]
        pieces = np.array_split(gappy, max(len(gappy) * d // _PIECE, min(len(gappy) // 200, 2), 1))
        rngs = self.generator.spawn(len(pieces)) if draw else [None] * len(pieces)
        fill_unasked = fill_unasked or self.fill_unasked

        def complete(i: int) -> None:
            rows, rng = pieces[i], rngs[i]
            own = self._marked(table.cells[rows])
            for part in self._parts:
                own = part.draw(own, rng) if rng else part.guess(own)
            filled = np.where(gaps[rows], own[:, :d], cells[rows])
            cells[rows] = constraints.kept(filled, gaps[rows], fill_unasked)

        if len(gappy):
            run(complete, range(len(pieces)), thread_count(self.n_jobs))
        return cells

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "n_columns": self.n_features_in_,
            "schema": schema_fields(self.schema_),
            "constraints": self._constraints.to_state(),
            "parts": [part.to_state() for part in self._parts],
        }

    def restore(self, state: State) -> Self:
        self.n_features_in_ = state.count("n_columns")
        self.schema_ = read_schema(state.group("schema"))
        self._constraints = Constraints.from_state(state.group("constraints"), self.schema_)
        self._parts = [
            Dependence.from_state(own, self._marked_schema) for own in state.groups("parts")
        ]
        return super().restore(state)
