"""The report's figures, as inline SVG whose text the browser draws."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussmix.plot import classes, curves, marginals, scatter, splits, style, views, wide
from gaussmix.plot.figures import compares_counts, house_style
from gaussmix.plot.scene import Scene
from gaussmix.reporting.words import part_name

# In points. Small, so that the lettering can still be read when a phone shrinks it.
_WIDTH, _HEIGHT, _LETTER = 324, 252, 5.2
_VECTOR_DOTS = 150  # past this, a bitmap is both smaller and quicker to write
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


@dataclass(frozen=True)
class CaptionedFigure:
    title: str
    caption: str
    svg: Markup


def _svg(title: str, paint: Callable[[Axes], Any]) -> Markup:
    """Margins are reckoned from the labels' lengths: a layout pass would double the time."""
    figure = Figure((_WIDTH / 72, _HEIGHT / 72))
    ax = figure.add_axes((0, 0, 1, 1))
    paint(ax)
    for dots in ax.collections:
        if np.shape(dots.get_offsets())[0] > _VECTOR_DOTS:
            dots.set_rasterized(True)
    low, high = sorted(ax.get_ylim())
    places = [place for place in ax.yaxis.get_majorticklocs() if low <= place <= high]
    ticks = ax.yaxis.get_major_formatter().format_ticks(places)
    letters = max(map(style.width, ticks), default=0)
    left = 4 + 18 * bool(ax.get_ylabel()) + (6 + _LETTER * letters) * bool(letters)
    bottom, top = 36 if len(ax.xaxis.get_majorticklocs()) else 22, 22 if ax.get_legend() else 6
    box = (left, bottom, _WIDTH - left - 14, _HEIGHT - bottom - top)
    ax.set_position((box[0] / _WIDTH, box[1] / _HEIGHT, box[2] / _WIDTH, box[3] / _HEIGHT))
    # Placing these by hand spares Matplotlib from measuring every tick label.
    ax.xaxis.set_label_coords(0.5, (16 - bottom) / box[3])
    ax.yaxis.set_label_coords((15 - left) / box[2], 0.5)
    ax.set_title("", y=1)
    with rc_context({"svg.hashsalt": title}):
        figure.savefig(text := io.StringIO(), format="svg", dpi=200, metadata=_NO_METADATA)
    # Matplotlib numbers its groups afresh in each figure, and ids must be unique in a page.
    body = re.sub(r'<g id="[^"]*"', "<g", text.getvalue().split("</defs>", 1)[1])
    opening = Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">')
    return opening.format(_WIDTH, _HEIGHT, title) + Markup(body)


def _wanted(scene: Scene) -> list[tuple[str, str, Callable[[Axes], Any]]]:
    ranked, several = scene.contrast.ranked, len(scene.clusters) > 1
    main = views.choose(scene)
    wanted: list[tuple[str, str, Callable[[Axes], Any]]] = []

    def add(title: str, caption: str, paint: Callable[..., Any], view: views.Projection) -> None:
        hollow = paint is not marginals.draw_histogram and view.guessed.any()
        caption += " A hollow dot has an empty cell, so its place is an estimate." * bool(hollow)
        wanted.append((title, caption, partial(paint, scene=scene, view=view)))

    if len(scene.telling) > wide.MANY_COLUMNS and several:
        caption = "Each dot is a row, placed beside those most like it. Long distances mean little."
        wanted.append(("A map of the rows", caption, partial(wide.draw_map, scene=scene)))
        caption = "Red is above the average of all rows, and blue below. Darker is further."
        wanted.append(
            ("The columns that mark each cluster", caption, partial(wide.draw_markers, scene=scene))
        )
    if hasattr(model := scene.model, "coef_"):
        caption = "Each line is a cluster's regression. Any other predictors are at its means."
        return [
            ("The lines", caption, partial(classes.draw_lines, model=model, table=scene.input()))
        ]
    if several and len(classes.answers_of(model)) > 2:
        caption = "Each line is a cluster's chance of each answer, for those that differ most."
        wanted.append(("The answers", caption, partial(classes.draw_items, model=model, most=14)))
    numbers, faithful = scene.numbers, scene.layout.faithful
    if len(numbers) > 1:
        pair = views.of_columns(scene, views.best_pair(scene), 40)
        title = "The two most telling columns" if len(ranked) > 2 and several else "The rows"
        title = title.replace("columns", "numbers") if numbers != ranked else title
        part = "cluster" if part_name(scene) == "cluster" else "cluster, or of one part,"
        caption = f"Each dot is a row. An oval marks where 9 in 10 rows of a {part} should lie."
        caption = caption if faithful else "Each dot is a row, in the colour of its cluster."
        if scene.layout.steps.keys() & views.best_pair(scene):
            caption += " Whole numbers are spread a little, so that their dots show."
        add(title, caption, scatter.draw_clusters, pair)
    if main.projected:
        aim = "the clusters lie furthest apart" if several else "the rows spread out most"
        caption = (
            f"The same rows, seen from the angle at which {aim}. Each axis blends the columns, and "
            "is named for those it follows most."
        )
        add("All columns at once", caption, scatter.draw_clusters, main)
    caption = "Grey bars count the rows. Each coloured curve is what the model expects of a cluster"
    caption += (
        ", and the thin dark one is their total, which should follow the bars" * several + "."
    )
    if not faithful:
        caption = "The bars count the rows" + ", in the colours of their clusters" * several + "."
    for j in numbers[: 2 if len(ranked) == 2 else 1]:
        title = f"A closer look at “{style.shorten(scene.names[j], 24)}”"
        add(title, caption, marginals.draw_histogram, views.of_columns(scene, [j], 40))
    if several and len(numbers) > 2:
        caption = (
            "Each line is a cluster's average. The grey upright is the average of all: to its "
            "right is higher, to its left lower. One unit is how far a row usually lies from it."
        )
        wanted.append(
            (
                "Profiles",
                caption,
                partial(
                    curves.draw_profiles, scene=scene, columns=numbers[: curves.PROFILE_COLUMNS]
                ),
            )
        )
    elif len(ranked) == 2 and faithful:
        caption = "Like a map of hills: the darker the band, the more rows the model expects there."
        add("Where rows are most common", caption, marginals.draw_density, main)
        wanted.insert(1, wanted.pop())
    elif len(ranked) == 1 and several:
        caption = "Each dot is a row. A bar marks where 9 in 10 rows of a cluster should lie."
        caption = caption if faithful else "Each dot is a row."
        add("The rows of each cluster", caption, scatter.draw_clusters, main)
    if several and scene.uncertainty.max() >= 0.01:
        caption = "The larger and darker a dot, the likelier that it belongs to another cluster."
        add("Where the doubt lies", caption, scatter.draw_uncertainty, main)
    return wanted


def draw(scene: Scene, selection: Any) -> dict[str, list[CaptionedFigure]]:
    """The pictures for each section of the page."""
    sections: dict[str, list[Any]] = {"data": _wanted(scene), "doubt": [], "choice": [], "fit": []}
    if sections["data"][-1][2].func is scatter.draw_uncertainty:
        sections["doubt"].append(sections["data"].pop())
    if scene.has_tree:
        caption = "Each fork splits a cluster in two. Those in the shade were not taken."

        def forks(ax: Axes) -> None:
            style.key(ax, [], splits.draw_tree(ax, scene.model), room=False)

        sections["choice"].append(("The tree of splits", caption, forks))
    if compares_counts(selection):
        caption = "The heavy line decided. The others weigh complexity differently: AIC is lenient"
        caption += ", and ICL also marks down clusters that overlap."
        if scene.has_tree:
            caption = "For comparison: how well each number of bell curves fits, by three scores."

        def paint(ax: Axes) -> None:
            style.key(
                ax,
                [],
                curves.draw_criteria(
                    ax, selection, "bell curve" if scene.has_tree else part_name(scene)
                ),
                room=False,
            )

        sections["choice"].append(("The score for each number", caption, paint))
    if len(curves.history_of(scene.model)) > 2 and not scene.has_tree:
        caption = "The fit improves its best start step by step, until the line is flat."
        sections["fit"].append(
            ("How the fit settled", caption, lambda ax: curves.likelihood(scene.model, ax=ax))
        )
    with house_style(), warnings.catch_warnings():
        # The reader's browser supplies the fonts, whatever this machine lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {
            section: [
                CaptionedFigure(title, caption, _svg(title, paint))
                for title, caption, paint in each
            ]
            for section, each in sections.items()
        }
