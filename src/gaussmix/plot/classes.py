"""The usual figures of a latent class analysis, and of a mixture of regressions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.checks import Array
from gaussmix.plot import style
from gaussmix.wording import shorten

_MOST_ITEMS, _MOST_DOTS = 40, 20_000


def answers_of(model: Any) -> dict[str, Array]:
    """Each class's probability of each answer. Of two answers, only the second is given."""
    return {
        f"{name}: {level}": table[level].to_numpy()
        for name, table in getattr(model, "probabilities_", {}).items()
        if model.kinds_[name] in ("category", "yes/no", "rating")
        for level in table.columns[int(table.shape[1] == 2) :]
    }


def draw_items(ax: Axes, model: Any, most: int = _MOST_ITEMS) -> None:
    shown = answers_of(model)
    kept = np.sort(np.argsort(-np.ptp(list(shown.values()), axis=1), kind="stable")[:most])
    names = [shorten(list(shown)[i], 24) for i in kept]
    style.plain(ax)
    for c, chances in enumerate(np.array(list(shown.values()))[kept].T):
        ax.plot(chances, range(len(kept)), marker="o", ms=4, lw=1, **style.line_of(c))
    ax.set_yticks(range(len(kept)), names, **style.literal("".join(names)))
    ax.set(xlim=(-0.03, 1.03), ylim=(len(kept) - 0.5, -0.5), xlabel="Probability")


def items(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each class's probability of each answer, for the 40 answers that differ most."""
    if not (count := min(len(answers_of(model)), _MOST_ITEMS)):
        raise ValueError("items takes a TableMixture with categories or ratings.")
    draw_items(ax := style.axes(ax, (6.4, 1.6 + 0.24 * count)), model)
    return style.key(ax, range(model.n_components_), names=model.cluster_names_)


def draw_lines(ax: Axes, model: Any, table: Any, column: int = 0) -> None:
    cells = model.block_of(table)
    rows, labels = model.fitted_.model.forward(cells).rows, model.fitted_.labels(cells)
    across, up = np.delete(range(rows.shape[1]), model.response_)[column], model.response_
    style.plain(ax)
    ends = np.array([np.nanmin(rows[:, across]), np.nanmax(rows[:, across])])
    for c in np.unique(labels).tolist():
        dots = rows[labels == c][:_MOST_DOTS, [across, up]]
        ax.scatter(dots[:, 0], dots[:, 1], 12, [style.tint(c, 0.35)], linewidths=0)
    for c, (mean, slope) in enumerate(zip(model.means_, model.coef_[:, column], strict=True)):
        ax.plot(ends, mean[up] + slope * (ends - mean[across]), **style.line_of(c))
    for label, name in (ax.set_xlabel, model.names[across]), (ax.set_ylabel, model.names[up]):
        label(shorten(name, 40), **style.literal(name))


def lines(model: Any, X: Any, y: Any = None, *, column: int = 0, ax: Axes | None = None) -> Axes:
    """A `RegressionMixture`'s rows and lines, against the predictor at this position.

    Each line holds the other predictors at its component's means.
    """
    if not hasattr(model, "coef_"):
        raise ValueError("lines takes a fitted RegressionMixture.")
    draw_lines(ax := style.axes(ax), model, model.whole(X, y), column)
    return style.key(ax, range(model.n_components_), names=model.cluster_names_)
