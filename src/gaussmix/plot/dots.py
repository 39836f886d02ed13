"""Rows as dots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.checks import Array
from gaussmix.plot import style
from gaussmix.plot.scene import Scene

_VECTOR_DOTS = 1000  # more are drawn as one bitmap, which keeps SVG, PDF and EPS files small


def present(scene: Scene) -> list[int]:
    """The labels that rows have, with noise last."""
    return scene.clusters + [-1] * bool(scene.sizes[0])


def tints(labels: Array, white: float) -> Array:
    """The colour of each row, of shape (n, 3)."""
    return np.array([style.tint(label, white) for label in range(-1, labels.max() + 1)])[labels + 1]


def dot_area(scene: Scene) -> Array:
    """Smaller dots for more rows, and larger for a row of more weight."""
    weights = scene.weights[scene.drawn]
    area = np.clip(300 / np.sqrt(len(weights)), 2.5, 22)
    return area * np.clip(weights / weights.mean(), 0.25, 6)


def draw_dots(
    ax: Axes, places: Array, colours: Array, areas: Array, hollow: Array, remark: bool = True
) -> None:
    """Draw rows on axes whose limits are set, and say if some lie beyond them."""
    edges: Any = colours if hollow.any() else "none"
    faces = np.where(hollow[:, None], 1.0, colours)
    dots = ax.scatter(
        places[:, 0], places[:, 1], areas, facecolors=faces, edgecolors=edges, lw=0.6, zorder=2
    )
    dots.set_rasterized(len(places) > _VECTOR_DOTS)
    low, high = np.array([ax.get_xlim(), ax.get_ylim()]).T
    if remark and ((places < low) | (places > high)).any():
        style.note(ax, "Some far-off rows are not shown")
