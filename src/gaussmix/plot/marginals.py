"""Pictures of the fitted density."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gaussmix.checks import Array
from gaussmix.data.schema import Table
from gaussmix.plot import style, views
from gaussmix.plot.dots import dot_area, draw_dots, present, tints
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import Shapes
from gaussmix.plot.views import Projection

CONTOUR_SHARES = (0.99, 0.9, 0.75, 0.5, 0.25)


def _grid(shapes: Shapes, view: Projection, i: int, even: int, close: int) -> Array:
    """Places along the i-th direction: evenly spaced, and closer across a narrow component."""
    (low, high), spreads = view.limits[i], np.sqrt(shapes.covariances[:, i, i])
    narrow = spreads < 2.5 * (high - low) / even
    extra = shapes.means[narrow, i, None] + spreads[narrow, None] * np.linspace(-4, 4, close)
    return np.unique(np.append(np.linspace(low, high, even), np.clip(extra, low, high)))


def _edges(values: Array, low: float, high: float, n: float, spread: float) -> Array:
    """Bins that each span the same number of recording steps, or the bars would be ragged."""
    # Enough for the rows, and for a typical cluster to be more than one bar wide.
    size = (high - low) / np.clip(max(2 * n**0.45, 1.3 * (high - low) / spread), 12, 90)
    distinct = np.unique(values[(values >= low) & (values <= high)])
    if len(distinct) > 1 and (step := np.diff(distinct).min()) > size / 20:
        size = step * max(round(size / step), 1)
        low = distinct[0] - step / 2
    return low + size * np.arange(np.ceil((high - low) / size) + 1)


def _noise(scene: Scene, j: int, places: Array) -> Array:
    """The noise component's density along a column, flat across its box."""
    box = scene.fitted.model.gate.noise
    assert box is not None
    return ((places >= box.low[j]) & (places <= box.high[j])) / box.widths[j]


def _marginal(scene: Scene, j: int, view: Projection, edges: Array) -> tuple[Array, Array]:
    """Places along a column of any kind, and the model's share of the rows in a bar at each."""
    column = (schema := scene.mixture.schema_).columns[j]
    if column.role != "modelled" or getattr(scene.mixture, "projection_", None):
        return np.empty(0), np.empty(0)
    if j in scene.layout.steps:
        places = np.array(column.levels or np.arange(column.low, column.high + 1), float)
        widths = (edges[1] - edges[0]) / scene.layout.steps[j]
    else:
        places = view.shown(grid := np.linspace(edges[0], edges[-1], 300)[:, None])[:, 0]
        widths = np.gradient(places, grid[:, 0]) * (edges[1] - edges[0])
    cells = np.full((len(places), len(schema.columns)), np.nan)
    cells[:, j] = places
    shares = np.exp(scene.model.score_samples(Table(schema, cells))) * widths
    inside = (places > 0) & (places < (column.whole or np.inf))
    inside |= column.kind not in ("amount", "share")
    return places[inside], shares[inside]


def _headroom(ax: Axes, tallest: float, peak: float) -> None:
    """Fit the tallest bar. A curve's spike may run off the top, rather than flatten all else."""
    style.ruler(ax, "y", 0, 1.08 * np.clip(peak, tallest, 1.6 * tallest) or 1)


def draw_histogram(
    ax: Axes, scene: Scene, view: Projection, small: bool = False, shapes: Shapes | None = None
) -> None:
    """`shapes` takes the model's place in a frame of a film, whose axes must keep still."""
    j = int(view.basis.argmax())
    values, weights = scene.on_fitted_scale(j, scene.rows[:, j]), scene.weights
    seen = ~np.isnan(values)
    values, weights = values[seen], weights[seen]
    spread = np.average(np.sqrt(view.shapes.covariances[:, 0, 0]), weights=view.shapes.weights)
    low, high = view.limits[0]
    edges = _edges(scene.values[:, j], low, high, len(values), spread)
    counts = np.histogram(values, len(edges) - 1, (edges[0], edges[-1]), weights=weights)[0]
    view.dress(ax)
    ax.set_ylabel("Rows, weighted" if scene.weighted else "Rows")
    sides, tallest = view.shown(edges[:, None])[:, 0], counts.max()
    whole: dict[str, Any] = {"color": style.INK, "lw": 0.8 if small else 1.1}
    if not scene.layout.faithful:  # the model has no simple curves, so the bars are coloured
        below, labels = np.zeros(len(counts)), scene.labels[seen]
        for label in present(scene):
            above = below + np.histogram(values, edges, weights=weights * (labels == label))[0]
            ax.stairs(above, sides, baseline=below, fill=True, color=style.tint(label, 0.15), lw=0)
            below = above
        places, shares = _marginal(scene, j, view, edges)
        ax.plot(places, total := shares * weights.sum(), **whole)
        _headroom(ax, tallest, total.max(initial=0))
        return
    ax.stairs(counts, sides, fill=True, color=style.PALE, lw=0)

    moving, shapes = shapes is not None, shapes or view.shapes
    places, scale = _grid(shapes, view, 0, 200, 33), weights.sum() * (edges[1] - edges[0])
    curves = scale * np.array(
        [shapes.density(c, places[:, None]) for c in range(len(shapes.means))]
    )
    total, x = curves.sum(axis=0), view.shown(places[:, None])[:, 0]
    if shapes.noise:
        total += scale * shapes.noise * _noise(scene, j, places)
    ax.plot(x, total, zorder=1.5, label="Mixture", **whole)
    for cluster in scene.clusters:
        own = curves[shapes.clusters == cluster].sum(axis=0)
        own[own < 0.004 * own.max()] = np.nan  # flat tails would paint over the axis
        ax.plot(x, own, lw=1.3 if small else 2.2, **style.line_of(cluster))
    _headroom(ax, tallest, 1.2 * tallest if moving else total.max())
    # Limits come from the drawn rows, so a sample always misses a few extremes.
    if not small and counts.sum() < weights.sum() * (0.999 if scene.thinned else 1 - 1e-9):
        style.note(ax, "Some far-off rows are not shown")


def keyed_histogram(ax: Axes, scene: Scene, column: int) -> Axes:
    draw_histogram(ax, scene, views.of_columns(scene, [column]))
    whole = Line2D([], [], color=style.INK, lw=1.1, label="Mixture")
    bars = [Patch(color=style.PALE, label="Data")] * scene.layout.faithful
    return scene.key(ax, scene.clusters, [whole, *bars])


def histogram(
    model: Any, X: Any, column: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """One column's histogram, with a curve for the mixture and one for each cluster.

    `column` is a name or a position; by default, the column that differs most between clusters.
    The curves are the rows that the model expects in a bar. Every row is counted, however many.
    The other arguments are those of `clusters`.
    """
    scene = Scene(model, X, sample_weight)
    j = scene.position((scene.numbers or [0])[0] if column is None else column)
    return keyed_histogram(style.axes(ax), scene, j)


def _levels(shapes: Shapes) -> Array:
    """The heights above which lie `CONTOUR_SHARES` of the mixture, from draws of each component."""
    k, rng = len(shapes.weights), np.random.default_rng(0)
    each = max(12_000 // k, 200)
    points = np.concatenate([shapes.draw(c, each, rng) for c in range(k)])
    heights = sum(shapes.density(c, points) for c in range(k))
    below, weights = 1 - np.array(CONTOUR_SHARES), np.repeat(shapes.weights, each)
    return np.quantile(heights, below, weights=weights, method="inverted_cdf")


def keyed_density(ax: Axes, scene: Scene, view: Projection) -> Axes:
    if len(view.titles) == 1:
        return keyed_histogram(ax, scene, int(view.basis.argmax()))
    view.dress(ax)
    shapes, shades = view.shapes, colormaps["Greys"](np.linspace(0.1, 0.55, len(CONTOUR_SHARES)))
    x, y = (_grid(shapes, view, i, 90, 13) for i in range(2))
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    heights = sum(shapes.density(c, grid.reshape(-1, 2)) for c in range(len(shapes.weights)))
    # Contours are interpolated between grid points, and logs are far closer to straight.
    logs = np.log(np.maximum(heights, 1e-300)).reshape(grid.shape[:2])
    levels = [*np.log(_levels(shapes)), 1000]
    ax.contourf(*np.moveaxis(view.shown(grid), -1, 0), logs, levels, colors=shades, zorder=1)
    colours = tints(scene.labels[scene.drawn], 0)
    few = slice(1500)  # more would hide the contours
    areas = 0.35 * np.maximum(dot_area(scene), 6)
    draw_dots(ax, view.shown(view.points)[few], colours[few], areas[few], view.guessed[few])
    bands = zip(CONTOUR_SHARES[::-1], shades[::-1], strict=True)
    patches = [Patch(color=shade, label=f"{share:.0%}") for share, shade in bands]
    return scene.key(ax, present(scene), patches)


def density(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Contours that enclose the densest 25%, 50%, 75%, 90% and 99% of the mixture.

    The density is the exact marginal in the plane shown, without any noise component. With one
    column this is `histogram`. The arguments are those of `clusters`.
    """
    scene = Scene(model, X, sample_weight)
    view = views.choose(scene, columns)
    return keyed_density(style.axes(ax), scene, view)
