"""Pictures of the rows themselves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gaussmix.checks import Array
from gaussmix.limits import PAIRS_COLUMNS
from gaussmix.plot import marginals, style, views
from gaussmix.plot.dots import dot_area, draw_dots, present, tints
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import Shapes
from gaussmix.plot.views import Projection

_PAIRS_COLUMNS = 5


def draw_outlines(
    ax: Axes, view: Projection, shapes: Shapes, components: list[int], badge: float = 15
) -> None:
    """Each component's ellipse, and each cluster's number. One column gets a bar a cluster."""
    clusters = sorted({int(shapes.clusters[c]) for c in components})
    for c in components if shapes.spots is None else ():
        label, outline = int(shapes.clusters[c]), view.shown(shapes.outline(c))
        y = outline[:, 1] if outline.shape[1] == 2 else np.full(2, label)
        ax.plot(outline[:, 0], y, color=style.tint(label, -0.2), lw=badge / 10, zorder=3)
    if clusters:
        centres = view.shown(np.array([shapes.centre(cluster) for cluster in clusters]))
        places = np.column_stack([centres, clusters])[:, :2]
        style.badges(ax, places, clusters, badge * (1 if len(clusters) <= 12 else 0.8))


def _strips(ax: Axes, scene: Scene, view: Projection) -> Array:
    """One column's rows, spread out in a strip for each cluster."""
    labels, shown = scene.labels[scene.drawn], present(scene)
    ax.set(ylim=(min(shown) - 0.6, max(shown) + 0.6), yticks=[])
    ax.spines["left"].set_visible(False)
    heights = labels + np.random.default_rng(0).uniform(-0.35, 0.35, len(labels))
    return np.column_stack([view.shown(view.points), heights])


def draw_clusters(ax: Axes, scene: Scene, view: Projection, small: bool = False) -> None:
    view.dress(ax)
    places = view.shown(view.points) if len(view.titles) == 2 else _strips(ax, scene, view)
    areas = dot_area(scene) * (0.4 if small else 1)
    draw_dots(ax, places, tints(scene.labels[scene.drawn], 0.2), areas, view.guessed, not small)
    draw_outlines(ax, view, view.shapes, view.shapes.within(scene.clusters), 10 if small else 15)


def keyed_uncertainty(ax: Axes, scene: Scene, view: Projection) -> Axes:
    view.dress(ax)
    uncertainty, labels = scene.uncertainty[scene.drawn], scene.labels[scene.drawn]
    places = view.shown(view.points)
    if len(view.titles) == 1:
        places = np.column_stack([places, 100 * uncertainty])
        style.ruler(ax, "y", -2, max(52, 105 * uncertainty.max()))
        ax.set_ylabel("Chance of another cluster (%)")
    order, level = np.argsort(uncertainty), np.minimum(2 * uncertainty, 1)
    areas = dot_area(scene) * (0.5 + 6 * level)
    colours = tints(labels, 0)
    colours += (1 - colours) * 0.7 * (1 - np.sqrt(level))[:, None]
    draw_dots(ax, places[order], colours[order], areas[order], view.guessed[order])
    sizes = [
        Line2D([], [], ls="", marker="o", ms=size, color=shade, label=label)
        for size, shade, label in [(3, style.RULE, "Sure"), (9, style.MUTED, "Toss-up")]
    ]
    return scene.key(ax, present(scene), sizes)


def keyed_clusters(ax: Axes, scene: Scene, view: Projection) -> Axes:
    draw_clusters(ax, scene, view)
    hollow = Line2D([], [], ls="", marker="o", mfc="white", mec=style.MUTED, label="Missing cell")
    return scene.key(ax, present(scene), [hollow] * bool(view.guessed.any()))


def clusters(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """The rows in their clusters' colours, with each component's centre and 90% ellipse.

    Parameters
    ----------
    model : a fitted mixture of any kind
    X : array or DataFrame of shape (n, d)
        A row with a missing cell is drawn hollow, at the model's estimate. Past 8,000 rows, a
        sample is drawn.
    columns : one or two names or positions, optional
        By default, the columns that vary if there are at most two, and otherwise the
        discriminant projection: the plane in which the clusters lie furthest apart.
    sample_weight : array of shape (n,), optional
    ax : Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from gaussmix import GaussianMixture, plot
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> plot.clusters(GaussianMixture(3).fit(X), X, columns=[2, 3]).get_xlabel()
    'column 2'
    """
    scene = Scene(model, X, sample_weight)
    view = views.choose(scene, columns)
    return keyed_clusters(style.axes(ax), scene, view)


def uncertainty(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """The rows, larger and darker the likelier they are to belong to another cluster.

    With one column, that chance is the vertical axis. The arguments are those of `clusters`.
    """
    scene = Scene(model, X, sample_weight)
    view = views.choose(scene, columns)
    return keyed_uncertainty(style.axes(ax), scene, view)


def keyed_pairs(ax: Axes, scene: Scene, columns: list[int] | None = None) -> Axes:
    columns = columns or scene.positions(sorted(scene.numbers[:_PAIRS_COLUMNS]) or [0])
    m = len(columns)
    ax.set_axis_off()
    gap, letters = 0.08 / m, max(12, 84 // m)
    side = (1 - gap * (m - 1)) / m
    for row in range(m):
        for column in range(row + 1):
            panel = ax.inset_axes((column * (side + gap), (m - 1 - row) * (side + gap), side, side))
            shown = [columns[row]] if row == column else [columns[column], columns[row]]
            view = views.of_columns(scene, shown, letters)
            if row == column:
                marginals.draw_histogram(panel, scene, view, small=True)
                panel.set(yticks=[], ylabel="")
                panel.spines["left"].set_visible(False)
            else:
                draw_clusters(panel, scene, view, small=True)
            panel.tick_params(labelbottom=row == m - 1, labelleft=column == 0, labelsize="x-small")
            if row == m - 1 and sum(len(t.get_text()) for t in panel.get_xticklabels()) > 72 / m:
                panel.tick_params("x", labelrotation=90)  # side by side, they would collide
            panel.xaxis.label.set(visible=row == m - 1, size="small")
            panel.yaxis.label.set(visible=column == 0, size="small")
    return scene.key(ax, present(scene))


def pairs(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """`clusters` for every pair of columns, with each column's `histogram` on the diagonal.

    The panels fill `ax`, and are among its `child_axes`. `columns` holds up to 12 names or
    positions; by default, the five that differ most between clusters.
    """
    scene = Scene(model, X, sample_weight)
    positions = None if columns is None else scene.positions(columns)
    if positions and len(positions) > PAIRS_COLUMNS:
        raise ValueError(f"pairs shows at most {PAIRS_COLUMNS} columns.")
    return keyed_pairs(style.axes(ax, (8, 8)), scene, positions)
