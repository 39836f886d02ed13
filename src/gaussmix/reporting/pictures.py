"""The report's figures, as inline SVG whose text the browser draws."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussmix import wording
from gaussmix.plot import classes, curves, fonts, marginals, scatter, style, views, wide
from gaussmix.plot.figures import compares_counts, house_style
from gaussmix.plot.scene import Scene
from gaussmix.wording import shorten

# In points. Small, so that the lettering can still be read when a phone shrinks it.
_WIDTH, _HEIGHT, _LETTER = 324, 252, 5.2
_VECTOR_DOTS = 150  # past this, a bitmap is both smaller and quicker to write
_MOST_PICTURES = 2
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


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
    letters = max(map(wording.width, ticks), default=0)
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


Wanted = tuple[str, str, Callable[[Axes], Any]]  # a title, a caption, and what draws it


def _of_rows(scene: Scene) -> Iterator[Wanted]:
    """The pictures that suit these rows, the most useful first."""
    numbers, faithful, several = scene.numbers, scene.layout.faithful, len(scene.clusters) > 1

    def dots(title: str, caption: str, view: views.Projection) -> Wanted:
        if view.guessed.any():
            caption += " A hollow dot has an empty cell, so its place is an estimate."
        return title, caption, partial(scatter.draw_clusters, scene=scene, view=view)

    if hasattr(model := scene.model, "coef_"):
        caption = "Each line is a cluster's regression. Any other predictors are at its means."
        yield "The lines", caption, partial(classes.draw_lines, model=model, table=scene.input())
        return
    if len(numbers) > max(wide.MANY_COLUMNS, 4 * len(scene.layout.coded)) and several:
        caption = "Each dot is a row, placed beside those most like it. Long distances mean little."
        yield "A map of the rows", caption, partial(wide.draw_map, scene=scene)
        caption = "Red is above the average of all rows, and blue below. Darker is further."
        yield "The columns that mark each cluster", caption, partial(wide.draw_markers, scene=scene)
    if several and len(classes.answers_of(model)) > 2:
        caption = "Each line is a cluster's chance of each answer, for those that differ most."
        yield "The answers", caption, partial(classes.draw_items, model=model, most=14)
    if len(numbers) > 1:
        title = "The two most telling numbers" if len(numbers) > 2 and several else "The rows"
        part = "cluster" if scene.part_name == "cluster" else "cluster, or of one part,"
        caption = f"Each dot is a row. An oval marks where 9 in 10 rows of a {part} should lie."
        caption = caption if faithful else "Each dot is a row, in the colour of its cluster."
        if scene.layout.steps.keys() & (pair := views.best_pair(scene)):
            caption += " Whole numbers are spread a little, so that their dots show."
        yield dots(title, caption, views.of_columns(scene, pair, 40))
    plain = len(numbers) > 2 and not scene.layout.coded  # a category would part the rows by itself
    if several and plain and (main := views.choose(scene)).projected:
        caption = (
            "The rows, seen from the angle at which the clusters lie furthest apart. Each axis "
            "blends the columns, and is named for those it follows most."
        )
        yield dots("All columns at once", caption, main)
    caption = "The bars count the rows, and the dark curve is what the model expects."
    caption += " Each coloured curve is a cluster's part of it." * (several and faithful)
    for j in numbers[:1]:
        view = views.of_columns(scene, [j], 40)
        paint = partial(marginals.draw_histogram, scene=scene, view=view)
        yield f"A closer look at “{shorten(scene.names[j], 24)}”", caption, paint


def _of_scores(scene: Scene, selection: Any) -> Iterator[Wanted]:
    if not compares_counts(selection):
        return
    caption = "The heavy line decided. The others weigh complexity differently: AIC is lenient"
    caption += ", and ICL also marks down clusters that overlap."
    if scene.has_tree:
        caption = "For comparison, three usual scores. A lopsided group takes several components."

    def paint(ax: Axes) -> None:
        noun = "component" if scene.has_tree else scene.part_name
        style.key(ax, [], curves.draw_criteria(ax, selection, noun), room=False)

    yield "The score for each number", caption, paint


def draw(scene: Scene, selection: Any) -> dict[str, list[tuple[str, str, Markup]]]:
    """The pictures for each section of the page, each with its title and caption."""
    caption = "The fit improves its best start step by step, until the line is flat."
    climb = "How the fit settled", caption, lambda ax: curves.likelihood(scene.model, ax=ax)
    sections: dict[str, Iterable[Wanted]] = {
        "data": islice(_of_rows(scene), _MOST_PICTURES),
        "choice": _of_scores(scene, selection),
        "fit": [climb] * (len(curves.history_of(scene.model)) > 1),
    }
    with house_style():
        # The reader's browser supplies the fonts, whatever this machine lacks.
        warnings.filterwarnings("ignore", re.escape(fonts.NO_FONT))
        return {
            section: [(title, words, _svg(title, paint)) for title, words, paint in each]
            for section, each in sections.items()
        }
