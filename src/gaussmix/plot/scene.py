"""A model and its rows, reduced once to what the pictures and the report need."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.chunks import to_pandas
from gaussmix.data.block import ERRORS
from gaussmix.data.schema import Schema, Table
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.joined import mixture_of
from gaussmix.estimators.tabular import TabularMixture
from gaussmix.plot import style
from gaussmix.plot.contrast import Contrast
from gaussmix.plot.layout import Layout
from gaussmix.plot.shapes import owners

SAMPLE_ROWS = 40_000
DRAWN_ROWS = 8_000
_SAMPLE_CELLS = 4_000_000
_CHUNK_CELLS = 2_000_000


def _table(model: Any, X: Any) -> Any:
    """X as a table of the model's columns; a DataFrame may hold others, in any order."""
    if not isinstance(X, pd.DataFrame):
        return np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X
    names = list(getattr(model, "feature_names_in_", ()))
    return X[names] if names and names != list(X) and set(names) <= set(X) else X


def _thin(labels: Array, weights: Array, most: int, least: int) -> tuple[Array, Array]:
    """About `most` rows, in random order, and the weight that each stands for.

    Rows are picked in proportion to weight, but a small cluster keeps `least` of its own.
    """
    rng, chances = np.random.default_rng(most), (weights > 0).astype(float)
    if chances.sum() > most:
        totals = np.bincount(labels + 1, weights)
        rates = np.maximum(most / totals.sum(), least / np.where(totals > 0, totals, 1))
        chances = np.minimum(weights * rates[labels + 1], 1)
    picked = rng.permutation(np.flatnonzero(rng.random(len(labels)) < chances))
    return picked, weights[picked] / chances[picked]


class Scene:
    """Every row's label and uncertainty, and a sample for everything else.

    Attributes
    ----------
    rows, weights, labels, uncertainty : array
        For every row. Uncertainty is one minus the probability of the row's label.
    sample, sample_weights : array
        Positions of the sampled rows, and the weight that each stands for.
    drawn, drawn_weights : array
        The same for the smaller sample that a scatter plot shows.
    names : list of str
        Of the columns, and then of the further features that `layout` gives.
    logged : array
        For each of those, whether it is drawn on a log scale.
    clusters : list of int
        The clusters that have rows. Noise is not among them.
    """

    def __init__(self, model: Any, X: Any, sample_weight: Any = None) -> None:
        self.model, self.mixture = model, mixture_of(model)
        if not isinstance(self.mixture, BaseMixture):
            raise ValueError(f"A fitted gaussmix mixture is needed, not a {type(model).__name__}.")
        self.fitted, self.has_tree = self.mixture.fitted_, hasattr(model, "tree_")
        by_kind = isinstance(self.mixture, TabularMixture)
        self.schema: Schema | None = self.mixture.schema_ if by_kind else None
        if not isinstance(X, Table):
            X = to_pandas(X) if by_kind else _table(self.mixture, to_pandas(X))
        frame, named = isinstance(X, pd.DataFrame), hasattr(self.mixture, "feature_names_in_")
        # Names that the model never saw still title the pictures, and need no warning.
        plain = X.set_axis(range(X.shape[1]), axis=1) if frame and not (named or by_kind) else X
        self.block = block = self.mixture.block_of(plain, sample_weight)
        self.cells, self.weights, self.gaps = block.rows, block.counts, block.gaps
        self.weighted, self.index = block.weights is not None, X.index if frame else None
        self.rows = self.cells[:, : len(self.schema.columns)] if self.schema else self.cells
        d = self.rows.shape[1]
        given = getattr(self.mixture, "feature_names_in_", getattr(X, "columns", range(d)))
        self.keys: list[Any] = list(self.schema.names if self.schema else given)
        self.names = [key if isinstance(key, str) else f"column {key}" for key in self.keys]
        self.layout = Layout.of(self.mixture, d)
        if self.has_tree and model.n_clusters_ < len(model.clusters_):  # only pieces of groups
            self.layout = replace(self.layout, faithful=False)
        self.logged = ~np.isnan(self.layout.shifts)
        self.names += [f"{self.names[j]}: {level}" for j, _, level in self.layout.marks]
        self.n_clusters = int(owners(model).max()) + 1
        self.labels, self.uncertainty = self._label()
        self.sizes = np.bincount(self.labels + 1, self.weights, self.n_clusters + 1)  # noise first
        self.clusters: list[int] = np.flatnonzero(self.sizes[1:]).tolist()
        most = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // d, 500))
        self.sample, self.sample_weights = _thin(self.labels, self.weights, most, most // 40)
        sampled = len(self.sample) < int(np.count_nonzero(self.weights))
        # A row with no values has no place in a picture.
        placed = ~np.isnan(self.rows[self.sample]).all(axis=1)
        weights = self.sample_weights * (placed if placed.any() else 1)
        few, self.drawn_weights = _thin(self.labels[self.sample], weights, DRAWN_ROWS, 50)
        self.thinned = len(few) < placed.sum() or sampled
        self.drawn = self.sample[few]

    @property
    def part_name(self) -> str:
        """What to call a component: a cluster, unless several were joined to make one."""
        return "component" if self.n_clusters < len(self.mixture.weights_) else "cluster"

    def called(self, label: int) -> str:
        return style.cluster_name(label, self.model.cluster_names_)

    def key(self, ax: Any, labels: Sequence[int], extra: Sequence[Any] = ()) -> Any:
        return style.key(ax, labels, extra, names=self.model.cluster_names_)

    def input(self, rows: slice | Array = slice(None)) -> Any:
        """Some of the rows, in the form that the model takes."""
        if (errors := self.block.extras.get(ERRORS)) is not None:  # a table's, so variances
            return self.mixture.as_input(np.hstack([self.cells[rows], np.sqrt(errors[rows])]))
        return self.mixture.as_input(self.cells[rows])

    def label_of(self, positions: Array) -> Array:
        """Labels for positions among the columns of `predict_proba`, where noise comes last."""
        return np.where(positions < self.n_clusters, positions, -1)

    def parts(self) -> list[slice]:
        """Slices of the rows, short enough that a number for each row and component is small."""
        step = _CHUNK_CELLS // len(self.mixture.weights_) + 1
        return [slice(start, start + step) for start in range(0, len(self.rows), step)]

    def _label(self) -> tuple[Array, Array]:
        best, uncertainty = np.empty(len(self.rows), np.intp), np.empty(len(self.rows))
        for part in self.parts():
            chances = self.model.predict_proba(self.input(part))
            best[part] = chances.argmax(axis=1)
            uncertainty[part] = 1 - np.take_along_axis(chances, best[part, None], 1)[:, 0]
            if self.has_tree:
                best[part][self.model.predict(self.input(part)) < 0] = self.n_clusters
        return self.label_of(best), np.maximum(uncertainty, 0)

    def on_fitted_scale(self, j: int, values: Array) -> Array:
        """Values of the j-th column."""
        return self.layout.drawn(j, np.asarray(values, float))

    @cached_property
    def values(self) -> Array:
        """The sampled rows, on the fitted scale."""
        return self.layout.features(self.rows[self.sample])

    @cached_property
    def contrast(self) -> Contrast:
        labels, d = self.labels[self.sample], self.rows.shape[1]
        return Contrast(self.values, labels, self.sample_weights, self.clusters, d)

    @cached_property
    def filled(self) -> Array:
        """The drawn rows on the fitted scale, with the model's estimates in their empty cells."""
        rows = self.model.impute(self.input(self.drawn)) if self.gaps else self.rows[self.drawn]
        rows = np.asarray(rows.cells if isinstance(rows, Table) else rows)
        own = pd.DataFrame(self.layout.features(rows, jitter=True))
        return own.fillna(own.mean()).fillna(0.0).to_numpy()  # a covariate has no estimate

    @cached_property
    def numbers(self) -> list[int]:
        """The columns of numbers that vary, the most telling first."""
        return [j for j in self.contrast.ranked if j < self.rows.shape[1]]

    @cached_property
    def telling(self) -> list[int]:
        """The same for all columns. A category is as telling as its most telling level."""
        return list(dict.fromkeys(self.layout.sources[self.contrast.ranked].tolist()))

    def position(self, column: Any) -> int:
        """The position of a column of numbers that is given by name or by position."""
        if column in self.keys:
            j = self.keys.index(column)
        elif isinstance(column, Integral) and -len(self.keys) <= int(column) < len(self.keys):
            j = int(column) % len(self.keys)
        else:
            known = ", ".join(map(repr, self.keys[:8])) + ", ..." * (len(self.keys) > 8)
            raise ValueError(f"There is no column {column!r}; the columns are {known}.")
        if j in self.layout.coded:
            raise ValueError(f"{column!r} is a category, and this picture needs numbers.")
        return j

    def positions(self, columns: Any) -> list[int]:
        each = [columns] if isinstance(columns, str | Integral) else columns
        positions = [self.position(column) for column in each]
        if not positions or len(set(positions)) < len(positions):
            raise ValueError("columns must name at least one column, and none twice.")
        return positions
