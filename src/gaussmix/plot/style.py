"""The look that all figures share. Nothing is translucent, since EPS cannot be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams, ticker, transforms
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from gaussmix.checks import Array
from gaussmix.plot.colours import colour
from gaussmix.plot.fonts import literal as literal
from gaussmix.wording import decimals_for, number, shorten

INK, MUTED, RULE, PALE = "#1f2933", "#5b6672", "#b6bec7", "#dfe3e8"
_KEY_COLUMNS = 5
_KEY_ENTRIES = 12  # past this, colours are too alike for a key, and numbers serve alone


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The caller's axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def cluster_name(label: int, names: Sequence[str] = ()) -> str:
    if label >= 0 and names and names[label]:
        return f"{label}: {shorten(names[label], 40)}"
    return f"Cluster {label}" if label >= 0 else "No cluster"


def line_of(label: int, names: Sequence[str] = ()) -> dict[str, Any]:
    """The colour and legend entry of a cluster's line."""
    return {"color": colour(label), "label": cluster_name(label, names)}


def tint(label: int, white: float) -> Array:
    """A cluster's colour, mixed with this share of white; below 0, of black."""
    rgb = np.array(to_rgb(colour(label)))
    return rgb + white * (1 - rgb if white > 0 else rgb)


def _log_ticks(low: float, high: float, shift: float) -> list[float]:
    """Round amounts on a scale of `log(x + shift)`, and zero if the column has it."""
    least = max(low, 2 * shift)
    subs = (1, 2, 5) if high < 60 * least else (1, 3) if high < 1000 * least else (1,)
    ticks = ticker.LogLocator(subs=subs, numticks=7).tick_values(least, high)
    # Keep clear of zero's label.
    clear = shift * ((high + shift) / shift) ** 0.08 - shift if shift else 0
    return [0.0] * bool(low <= 0) + [tick for tick in ticks if max(least, clear) <= tick <= high]


def ruler(ax: Axes, which: str, low: float, high: float, shift: float = math.nan) -> None:
    """Limits and a few ticks in plain numbers, with no offset or power of ten to decode.

    With a `shift`, the scale is `log(x + shift)`.
    """
    axis, log = getattr(ax, f"{which}axis"), not math.isnan(shift)
    if log:
        both = (lambda x: np.log(np.maximum(x + shift, 1e-300)), lambda z: np.exp(z) - shift)
        getattr(ax, f"set_{which}scale")("function", functions=both)
    getattr(ax, f"set_{which}lim")(low, high)

    def label(value: float, _: Any = None) -> str:
        text = number(
            value,
            decimals_for(min(abs(value) if log else math.inf, high - low), 4),
            max(-low, high),
        )
        for unit, suffix in [(1e12, "tn"), (1e9, "bn"), (1e6, "M")]:
            if high - low > unit / 10 and 1 <= abs(value) / unit < 1e3 and not value % (unit / 100):
                return number(value / unit, 2) + suffix
        return text

    if log and high > 8 * max(low, 2 * shift):
        axis.set_major_locator(ticker.FixedLocator(_log_ticks(low, high, shift)))
    else:
        bins = 3 if which == "x" and len(number(high, decimals_for(high - low, 1))) > 6 else 6
        axis.set_major_locator(ticker.MaxNLocator(bins, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(label))


def plain(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    ax.tick_params(color=RULE, labelcolor=MUTED, labelsize="small")


def badges(ax: Axes, points: Array, labels: Sequence[int], size: float = 15) -> None:
    """Each cluster's number in a ring of its colour, so that colour is never the only clue."""
    for (x, y), label in zip(points, labels, strict=True):
        # Inside one layer, ring and number hide whole what they overlap.
        layer = 5 + label / 1000
        ax.plot(x, y, "o", ms=size, mfc="white", mec=colour(label), mew=size / 8, zorder=layer)
        text: dict[str, Any] = {
            "size": size * 0.56,
            "weight": "bold",
            "color": INK,
            "zorder": layer + 1e-4,
        }
        ax.text(x, y, str(label), ha="center", va="center_baseline", clip_on=True, **text)


def key(
    ax: Axes,
    labels: Sequence[int],
    extra: Sequence[Any] = (),
    room: bool = True,
    names: Sequence[str] = (),
) -> Axes:
    """A legend above the axes, where it hides nothing. With `room`, a title goes above it."""
    labels = labels if len(labels) <= _KEY_ENTRIES else [label for label in labels if label < 0]
    handles = [
        Line2D([], [], ls="", marker="o", **line_of(label, [shorten(name, 16) for name in names]))
        for label in labels
    ]
    if len(handles) + len(extra) > _KEY_COLUMNS:  # the extras start a line of their own
        handles += [Line2D([], [], ls="", label=" ")] * (-len(handles) % _KEY_COLUMNS * bool(extra))
    if handles := [*handles, *extra]:
        legend = ax.legend(
            # Matplotlib fills a legend by columns, and people read it by lines.
            handles=[
                each for first in range(_KEY_COLUMNS) for each in handles[first::_KEY_COLUMNS]
            ],
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=_KEY_COLUMNS,
            frameon=False,
            fontsize="small",
            borderaxespad=0.1,
            columnspacing=1.0,
            handlelength=1.6,
            handletextpad=0.4,
        )
        for text in legend.get_texts():
            text.set(**literal(text.get_text()))
        if room:
            _reserve(ax, math.ceil(len(handles) / _KEY_COLUMNS))
    return ax


def _reserve(ax: Axes, lines: int) -> None:
    """Matplotlib lifts a title clear of child axes, but not of a legend; so add empty ones."""
    shares: Any = ax.transAxes
    inches = ax.figure.dpi_scale_trans + transforms.ScaledTranslation(0, 1, shares)
    above = transforms.blended_transform_factory(shares, inches)
    height = (1.25 * lines + 0.2) * rcParams["font.size"] / 72
    ax.inset_axes((0, 0, 1, height), transform=above, label="key").set_axis_off()


def note(ax: Axes, text: str) -> None:
    """A remark in the top right corner."""
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "top", "zorder": 7}
    ax.text(0.995, 0.995, text, size="x-small", color=MUTED, bbox=backing, **place)
