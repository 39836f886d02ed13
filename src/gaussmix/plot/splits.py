"""The tree of groups."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gaussmix.plot import style

_LABELLED = 16  # leaves, past which there is no room for words
_CLEAR: dict[str, Any] = {"color": style.INK, "lw": 1.1, "ls": "-"}
_UNCLEAR = _CLEAR | {"ls": (0, (2, 1.5))}


def _places(parents: list[int]) -> np.ndarray:
    """Each leaf's line from the top. A new group goes just below its parent, so none cross."""
    order = [0]
    for leaf, parent in enumerate(parents, 1):
        order.insert(order.index(parent) + 1, leaf)
    return np.argsort(order)


def tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """A `MixtureClustering`'s splits, from the first on the left. Those not taken are shaded."""
    if not hasattr(model, "tree_"):
        raise ValueError("tree takes a fitted MixtureClustering.")
    ax = style.axes(ax)
    splits, count, n = model.tree_.splits, model.n_clusters_, model.tree_.n_leaves
    places, few = _places([split.parent for split in splits]), n <= _LABELLED
    groups = model.tree_.groups(count)
    clusters = model.clusters_[np.unique(groups[model.leaves_], return_index=True)[1]][groups]
    shares, clusters = model.weights_[clusters], clusters.tolist()
    style.plain(ax)
    ax.axvspan(count + 0.5, n + 1, color="#f1f3f5", lw=0, zorder=0)
    for leaf in range(n):
        colour, width = style.tint(clusters[leaf], 0 if leaf < count else 0.45), 3 if few else 1.2
        start, y = leaf + 0.5, places[leaf]
        ax.plot([start, n + 0.4], [y, y], color=colour, lw=width, solid_capstyle="butt")
        if leaf:
            split = splits[leaf - 1]
            look = _CLEAR if split.clear else _UNCLEAR
            ax.plot([start, start], [places[split.parent], y], **look)
        if leaf < count and few:
            words = f"{shares[leaf]:.0%}"
            ax.annotate(
                words, (count, y), (0, 8), textcoords="offset points", ha="center", size="x-small"
            )
    if few:
        style.badges(ax, np.c_[np.full(count, count), places[:count]], clusters[:count], 12)
    ax.set(xlim=(0.5, n + 0.5), ylim=(n - 0.4, -0.8), yticks=[], xlabel="Number of clusters")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.spines["left"].set_visible(False)
    looks = {"Parted by a gap": _CLEAR, "No clear gap": _UNCLEAR}
    return style.key(ax, [], [Line2D([], [], label=words, **look) for words, look in looks.items()])
