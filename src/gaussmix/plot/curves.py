"""Line charts: the likelihood, the criteria and the clusters' profiles."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gaussmix.checks import Array
from gaussmix.estimators.joined import mixture_of
from gaussmix.plot import style
from gaussmix.plot.scene import Scene
from gaussmix.wording import shorten

PROFILE_COLUMNS = 12
CRITERIA = {"bic": "BIC", "icl": "ICL", "aic": "AIC", "cv": "Held-out"}


def _span(ax: Axes, which: str, values: Any, margin: float = 0.06) -> None:
    low, high = np.min(values), np.max(values)
    room = margin * (high - low) if high - low > 1e-10 * abs(high) else max(1.0, 1e-6 * abs(high))
    style.ruler(ax, which, low - room, high + room)


def _counting(ax: Axes, values: Any, label: str) -> None:
    """A horizontal axis of whole numbers."""
    room = max(0.04 * np.ptp(values), 0.4)
    ax.set(xlim=(np.min(values) - room, np.max(values) + room), xlabel=label)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def history_of(model: Any) -> Array:
    """A fit that began at its optimum has only that start."""
    result = vars(mixture_of(model)).get("result_")
    return np.empty(0) if result is None else result.trace[len(result.trace) > 1 :]


def draw_likelihood(ax: Axes, steps: Array, values: Array, also: Any = ()) -> Any:
    """Returns the line. The axes leave room for the values in `also`."""
    style.plain(ax)
    (line,) = ax.plot(
        steps, values, color=style.INK, marker="o" if len(steps) <= 60 else "", ms=3.5
    )
    _counting(ax, steps, "Step")
    _span(ax, "y", [*values, *also])
    ax.set_ylabel("Log-likelihood (higher is better)")
    return line


def likelihood(model: Any, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood after each EM step from the winning start: the model's `history_`."""
    if not len(values := history_of(model)):
        raise ValueError("This model has no record of EM steps; fit it first.")
    ax = style.axes(ax)
    draw_likelihood(ax, np.arange(1, len(values) + 1), values)
    return ax


def criteria(selection: Any, *, ax: Axes | None = None) -> Axes:
    """BIC, AIC and ICL against K, each for its best covariance structure.

    `selection` is the result of `gaussmix.select`. Its own criterion is drawn heavier, with the
    best K ringed and the elbow marked.
    """
    if not hasattr(selection, "elbow"):
        raise ValueError("criteria takes the result of gaussmix.select.")
    ax = style.axes(ax)
    return style.key(ax, [], draw_criteria(ax, selection))


def draw_criteria(ax: Axes, selection: Any, noun: str = "component") -> list[Any]:
    """Returns the lines, for a key."""
    style.plain(ax)
    names = [name for name in CRITERIA if name in selection.table]
    best = selection.table.groupby("n_components")[names].min().replace(np.inf, np.nan)
    dashes, lines = iter(["--", ":", "-."]), []
    for name in sorted(names, key=lambda name: name != selection.criterion):
        look: dict[str, Any] = {"color": style.INK, "lw": 2, "marker": "o", "ms": 4, "zorder": 3}
        if name != selection.criterion:
            look = {"color": style.MUTED, "lw": 1.1, "ls": next(dashes)}
        lines += ax.plot(best.index, best[name], label=CRITERIA[name], **look)
    curve, k, elbow = selection.curve, selection.best_count, selection.elbow
    ax.plot(k, curve[k], "o", ms=13, mfc="none", mec=style.INK, mew=1.4)
    ax.axvline(elbow, color=style.RULE, lw=1, zorder=1)
    side, nudge = ("left", 4) if 2 * elbow <= best.index[0] + best.index[-1] else ("right", -4)
    note = partial(ax.annotate, textcoords="offset points", size="small")
    top = ax.get_xaxis_transform()
    note(f"elbow: {elbow}", (elbow, 1), (nudge, -3), top, color=style.MUTED, ha=side, va="top")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    note(f"best: {k}", (k, curve[k]), (0, 12), ha="center", weight="bold", bbox=backing)
    _counting(ax, best.index, f"Number of {noun}s")
    _span(ax, "y", best.to_numpy()[np.isfinite(best.to_numpy())], 0.09)
    ax.set_ylabel("Score (lower is better)")
    return lines


def keyed_profiles(ax: Axes, scene: Scene, columns: list[int] | None = None) -> Axes:
    columns = columns or scene.contrast.ranked[:PROFILE_COLUMNS]
    means, places = scene.contrast.means[:, columns], np.arange(len(columns))
    style.plain(ax)
    ax.axvline(0, color=style.RULE, lw=1, zorder=1)
    few = len(scene.clusters) <= 12
    for cluster, own in zip(scene.clusters, means, strict=True):
        line = style.line_of(cluster)
        ax.plot(own, places, marker="o", ms=5 if few else 3, lw=1.8 if few else 1, **line)
    if scene.clusters:
        # Each number sits where its line is furthest from the others.
        apart = np.abs(means[:, None] - means) + np.diag(np.full(len(means), np.inf))[:, :, None]
        clear = np.nan_to_num(np.fmin.reduce(apart, axis=1), nan=-1).argmax(axis=1)
        spots = np.column_stack([np.nan_to_num(means[range(len(means)), clear]), clear])
        style.badges(ax, spots, scene.clusters, 14 if few else 11)
    _span(ax, "x", [-1, 1, *means[np.isfinite(means)]], 0.08)
    names = [shorten(scene.names[j], 22) for j in columns]
    ax.set_yticks(places, names, **style.literal("".join(names)))
    ax.set(ylim=(len(columns) - 0.6, -0.4), xlabel="Standard deviations from the average")
    ax.tick_params("y", length=0, labelcolor=style.INK)
    ax.grid(axis="y", color=style.PALE, lw=0.6)
    ax.set_axisbelow(True)
    ax.spines["left"].set_visible(False)
    return scene.key(ax, scene.clusters)


def profiles(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """A line for each cluster: how far its rows' mean lies from the overall mean, by column.

    `columns` holds names or positions; by default, the 12 that differ most between clusters,
    in that order. The other arguments are those of `clusters`.
    """
    scene = Scene(model, X, sample_weight)
    positions = None if columns is None else scene.positions(columns)
    return keyed_profiles(style.axes(ax), scene, positions)
