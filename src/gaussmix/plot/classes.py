"""The usual figures of a latent class analysis, and of a mixture of regressions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gaussmix.plot import style

_MOST_ITEMS = 40


def items(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each class's probability of each answer of a `TableMixture`. Of two, the second is shown."""
    tables = getattr(model, "probabilities_", {})
    shown = {
        f"{name}: {level}": table[level].to_numpy()
        for name, table in tables.items()
        if model.kinds_[name] != "count"
        for level in table.columns[int(table.shape[1] == 2) :]
    }
    if not shown:
        raise ValueError("items takes a TableMixture with categories or ratings.")
    differences = np.ptp(list(shown.values()), axis=1)
    kept = np.sort(np.argsort(-differences, kind="stable")[:_MOST_ITEMS])
    names = [style.shorten(list(shown)[i], 32) for i in kept]
    ax = style.axes(ax, (6.4, 1.6 + 0.24 * len(kept)))
    style.plain(ax)
    for c, chances in enumerate(np.array(list(shown.values()))[kept].T):
        ax.plot(chances, range(len(kept)), marker="o", ms=4, lw=1, **style.line_of(c))
    ax.set_yticks(range(len(kept)), names, **style.literal("".join(names)))
    ax.set(xlim=(-0.03, 1.03), ylim=(len(kept) - 0.5, -0.5), xlabel="Probability")
    style.key(ax, range(model.n_components_))
    return ax


def lines(model: Any, X: Any, y: Any = None, *, column: int = 0, ax: Axes | None = None) -> Axes:
    """A `RegressionMixture`'s rows and lines, against the predictor at this position.

    Each line holds the other predictors at its component's means.
    """
    if not hasattr(model, "coef_"):
        raise ValueError("lines takes a fitted RegressionMixture.")
    rows, labels = model.block_of(model.whole(X, y)).rows, model.predict_proba(X, y).argmax(axis=1)
    j, up, ax = (
        np.delete(range(rows.shape[1]), model.response_)[column],
        model.response_,
        style.axes(ax),
    )
    style.plain(ax)
    ends = np.array([np.nanmin(rows[:, j]), np.nanmax(rows[:, j])])
    for c, (mean, slope) in enumerate(zip(model.means_, model.coef_[:, column], strict=True)):
        ax.scatter(*rows[labels == c][:20_000, [j, up]].T, 12, [style.tint(c, 0.35)], linewidths=0)
        ax.plot(ends, mean[up] + slope * (ends - mean[j]), **style.line_of(c))
    for label, name in (ax.set_xlabel, model.names[j]), (ax.set_ylabel, model.names[up]):
        label(name, **style.literal(name))
    style.key(ax, range(model.n_components_))
    return ax
