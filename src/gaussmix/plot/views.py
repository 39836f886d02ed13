"""Where to look from: one column, two columns, or a projection of them all."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.extmath import randomized_svd

from gaussmix import wording
from gaussmix.checks import Array
from gaussmix.plot import style
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import Shapes
from gaussmix.wording import shorten

_PAIR_CANDIDATES = 10
_WIDEST = 60


@dataclass(frozen=True)
class Projection:
    """The drawn rows along one or two directions."""

    basis: Array  # (d, m)
    points: Array  # (n, m), on the fitted scale
    guessed: Array  # (n,): whether a row's place rests on a missing cell
    titles: list[str]
    shifts: Array  # (m,); as in `Layout`
    limits: Array  # (m, 2), on the fitted scale
    shapes: Shapes  # the model's components or, if they are no ellipses, the clusters
    projected: bool

    def shown(self, points: Array) -> Array:
        """Points in the user's units, which are the axes' own."""
        amounts = np.exp(np.clip(points, -700, 700)) - self.shifts
        return np.where(np.isnan(self.shifts), points, amounts)

    def dress(self, ax: Axes) -> None:
        """Set the scales, limits, ticks and titles."""
        style.plain(ax)
        ends = self.shown(self.limits.T).T
        for i, axis in enumerate([ax.xaxis, ax.yaxis][: len(self.titles)]):
            style.ruler(ax, "xy"[i], ends[i, 0], ends[i, 1], self.shifts[i])
            axis.set_label_text(self.titles[i], **style.literal(self.titles[i]))
            if self.projected:
                axis.set_ticks([])


def _limits(values: Array, labels: Array) -> tuple[float, float]:
    """A range that holds the bulk of every cluster, and leaves out only rows far beyond it."""
    groups = [values[labels == c] for c in np.unique(labels[labels >= 0])] or [values]
    bulks = np.array([np.quantile(group, [0.1, 0.9], method="nearest") for group in groups])
    low, high = bulks.min(), bulks.max()
    reach = 2 * (high - low) or np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    if np.ptp(values) <= 2 * np.ptp(near):  # too little is gained by leaving any out
        near = values
    margin = 0.06 * np.ptp(near) or 0.05 * abs(low) or 1.0
    return near.min() - margin, near.max() + margin


def _with_outlines(limits: Array, seen: Shapes, clusters: list[int]) -> Array:
    """Room for the ellipses too, but not at the cost of squashing the rows."""
    outlines, (low, high) = np.concatenate([*map(seen.outline, seen.within(clusters))]), limits.T
    margin, most = 0.01 * (high - low), 0.2 * (high - low)
    lower = (outlines.min(axis=0) - margin).clip(low - most, low)
    upper = (outlines.max(axis=0) + margin).clip(high, high + most)
    return np.column_stack([lower, upper])


def _view(
    scene: Scene, basis: Array, titles: list[str], shifts: Array, projected: bool
) -> Projection:
    points, labels = scene.filled @ basis, scene.labels[scene.drawn]
    used = scene.layout.sources[basis.any(axis=1)]
    guessed: Any = np.isnan(scene.rows[scene.drawn][:, used]).any(axis=1)
    limits = np.array([_limits(values, labels) for values in points.T])
    if scene.layout.faithful:
        shapes = Shapes.of(scene.model, basis)
        if len(limits) == 2 and scene.clusters:
            limits = _with_outlines(limits, shapes, scene.clusters)
    else:
        shapes = Shapes.of_rows(points, labels, scene.drawn_weights, scene.n_clusters)
    return Projection(basis, points, guessed, titles, shifts, limits, shapes, projected)


def of_columns(scene: Scene, columns: list[int], width: int = 44) -> Projection:
    basis = np.zeros((len(scene.names), len(columns)))
    basis[columns, range(len(columns))] = 1
    notes = [(" (log scale)" if width > 30 else " (log)") * bool(scene.logged[j]) for j in columns]
    titles = [
        shorten(scene.names[j], width - len(note)) + note
        for j, note in zip(columns, notes, strict=True)
    ]
    return _view(scene, basis, titles, scene.layout.shifts[columns], False)


def _standard(scene: Scene, columns: list[int]) -> tuple[Array, Array]:
    """Standardised rows of the clusters, and their cluster's mean; both scaled by root weight."""
    labels, weights = scene.labels[scene.drawn], scene.drawn_weights
    inside = labels >= 0 if scene.clusters else labels < 0
    labels, weights = labels[inside], weights[inside] / weights[inside].sum()
    centre, scale = scene.contrast.centre[columns], scene.contrast.scale[columns]
    rows = (scene.filled[inside][:, columns] - centre) / scale
    rows -= weights @ rows
    means = np.empty_like(rows)
    for own in (labels == cluster for cluster in np.unique(labels)):
        means[own] = weights[own] @ rows[own] / weights[own].sum()
    return rows * np.sqrt(weights)[:, None], means * np.sqrt(weights)[:, None]


def best_pair(scene: Scene) -> list[int]:
    """The two columns that together part the clusters best, by Pillai's trace."""
    columns = scene.numbers[:_PAIR_CANDIDATES]
    if len(columns) <= 2 or len(scene.clusters) < 2:
        return sorted(columns[:2])
    rows, means = _standard(scene, columns)
    total, between = rows.T @ rows + 1e-6 * np.eye(len(columns)), means.T @ means

    def merit(pair: tuple[int, int]) -> float:
        both = np.ix_(pair, pair)
        # Each column's own contrast decides where clusters differ only in spread.
        alone = scene.contrast.importance[[columns[i] for i in pair]].sum()
        return np.trace(np.linalg.solve(total[both], between[both])) + alone / 4

    return sorted(columns[i] for i in max(combinations(range(len(columns)), 2), key=merit))


def _principal(rows: Array) -> Array:
    """Principal directions as columns, the widest first."""
    return np.linalg.eigh(rows.T @ rows)[1][:, ::-1]


def _discriminants(rows: Array, means: Array, count: int) -> Array:
    """Fisher's first `count` directions, and then principal ones, to make two."""
    values, vectors = np.linalg.eigh((rows - means).T @ (rows - means))
    white = vectors / np.sqrt(np.maximum(values, 0) + 1e-3 * values.mean() + 1e-12)
    found = (white @ _principal(means @ white))[:, :count]
    if count >= 2:
        return found
    leave = np.eye(rows.shape[1]) - found @ np.linalg.lstsq(rows @ found, rows)[0]
    return np.column_stack([found, leave @ _principal(rows @ leave)[:, : 2 - count]])


def _widest(rows: Array) -> Array:
    """The directions to choose among.

    With few rows for the columns, some direction parts any labels at all, and would show clusters
    in pure noise. The widest directions are found without the labels.
    """
    most = min(max(2, len(rows) // 10), _WIDEST)
    if rows.shape[1] <= most or len(rows) < 2:
        return np.eye(rows.shape[1], min(rows.shape[1], most))
    return randomized_svd(rows, most, n_iter=3, random_state=0)[2].T


def _title(names: list[str], marks: Array, links: Array) -> str:
    """A direction, named for the columns that rise or fall most along it."""
    order = np.argsort(-np.abs(links))[:2]
    order = order[np.abs(links[order]) >= 0.6 * np.abs(links).max()]
    if sum(wording.width(names[j]) for j in order) > 32:
        order = order[:1]
    rising, falling = np.where(marks, "more", "higher"), np.where(marks, "less", "lower")
    signs = np.where(links > 0, rising, falling)
    words = [f"{signs[j]} {shorten(names[j], 32)}" for j in order]
    return ", ".join(words) + " →"


def projection(scene: Scene) -> Projection:
    """The plane in which the clusters lie furthest apart for their spread."""
    columns = scene.contrast.ranked
    rows, means = _standard(scene, columns)
    wide, count = _widest(rows), min(max(len(scene.clusters) - 1, 0), 2)
    directions = wide @ _discriminants(rows @ wide, means @ wide, count)
    links = rows.T @ (rows @ directions)
    signs = np.where(links.max(axis=0) >= -links.min(axis=0), 1, -1)
    basis = np.zeros((len(scene.names), 2))
    basis[columns] = directions * signs / scene.contrast.scale[columns, None]
    marks = np.array(columns) >= scene.rows.shape[1]
    titles = [_title([scene.names[j] for j in columns], marks, each) for each in (links * signs).T]
    return _view(scene, basis, titles, np.full(2, np.nan), True)


def choose(scene: Scene, columns: Any = None) -> Projection:
    """The view of the columns asked for; by default, the one that shows the most."""
    if columns is not None:
        if len(positions := scene.positions(columns)) > 2:
            raise ValueError("columns must name one or two columns; plot.pairs shows more.")
        return of_columns(scene, positions)
    ranked = scene.contrast.ranked
    if len(ranked) > 2 or ranked != scene.numbers:
        return projection(scene)
    return of_columns(scene, sorted(ranked))
