"""Pictures for many columns: a map of the rows, and the columns that mark each cluster."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.extmath import randomized_svd

from gaussmix.grouping.neighbours import neighbour_map
from gaussmix.model.transforms.projection import Projection
from gaussmix.plot import style
from gaussmix.plot.dots import dot_area, draw_dots, present, tints
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import Shapes
from gaussmix.wording import shorten

MANY_COLUMNS = 20
_MARKERS, _MAPPED_ROWS = 20, 4000


def draw_map(ax: Axes, scene: Scene) -> None:
    few = slice(_MAPPED_ROWS)
    if isinstance(projection := getattr(scene.mixture, "projection_", None), Projection):
        rows = projection.forward(scene.block[scene.drawn[few]]).rows[:, : projection.n_axes]
    else:
        rows = (scene.filled[few] - scene.contrast.centre) / scene.contrast.scale
        rows = rows @ randomized_svd(rows, min(30, *rows.shape), random_state=0)[2].T
    places, labels = neighbour_map(np.nan_to_num(rows), 2, 0), scene.labels[scene.drawn[few]]
    low, high = places.min(axis=0), places.max(axis=0)
    limits = np.array([low, high]) + 0.05 * np.outer([-1, 1], high - low + 1e-9)
    style.plain(ax)
    ax.set(xlim=limits[:, 0], ylim=limits[:, 1], xticks=[], yticks=[])
    draw_dots(ax, places, tints(labels, 0.2), dot_area(scene)[few], np.zeros(len(places), bool))
    shapes = Shapes.of_rows(places, labels, np.ones(len(places)), scene.n_clusters)
    shown = [cluster for cluster in scene.clusters if shapes.weights[cluster]]
    style.badges(ax, np.array([shapes.centre(cluster) for cluster in shown]), shown, 13)


def keyed_map(ax: Axes, scene: Scene) -> Axes:
    draw_map(ax, scene)
    return scene.key(ax, present(scene))


def marking_columns(scene: Scene) -> list[int]:
    """For each cluster in turn, the columns in which it most exceeds the others."""
    means = np.nan_to_num(scene.contrast.means)
    ordered = np.sort(means, axis=0)
    leads = means - np.where(means == ordered[-1], ordered[-min(2, len(means))], ordered[-1])
    each = max(_MARKERS // len(means), 1)
    tops = np.argsort(-leads, axis=1, kind="stable")[:, :each]
    return list(dict.fromkeys(tops.ravel().tolist()))[: 2 * _MARKERS]


def draw_markers(ax: Axes, scene: Scene) -> None:
    columns, k = marking_columns(scene), len(scene.clusters)
    means = np.nan_to_num(scene.contrast.means[:, columns]).T
    sides = np.arange(k + 1) - 0.5, np.arange(len(columns) + 1) - 0.5
    ax.pcolormesh(*sides, means, cmap="RdBu_r", vmin=-2.5, vmax=2.5, ec="white", lw=0.4)
    style.plain(ax)
    names = [shorten(scene.names[j], 22) for j in columns]
    ax.set_yticks(range(len(columns)), names, **style.literal("".join(names)))
    ax.set_xticks(range(0, k, step := -(-k // 20)), map(str, scene.clusters[::step]))
    ax.set(ylim=(len(columns) - 0.5, -0.5), xlabel="Cluster")
    ax.tick_params(length=0, labelcolor=style.INK, labelsize="x-small")
    ax.spines[:].set_visible(False)


def neighbours(model: Any, X: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """A map in which rows that are alike lie together. Long distances on it mean little.

    The arguments are those of `clusters`.
    """
    scene = Scene(model, X, sample_weight)
    return keyed_map(style.axes(ax), scene)


def markers(model: Any, X: Any, *, sample_weight: Any = None, ax: Axes | None = None) -> Axes:
    """A heat map of the columns that mark each cluster: red above the average, and blue below.

    The arguments are those of `clusters`.
    """
    scene, ax = Scene(model, X, sample_weight), style.axes(ax)
    draw_markers(ax, scene)
    ax.figure.colorbar(ax.collections[0], ax=ax, label="Standard deviations from the average")
    return ax
