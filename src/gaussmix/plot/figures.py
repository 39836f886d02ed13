"""Every picture of a fit, as files."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaussmix.checks import check_choice
from gaussmix.plot import classes, curves, marginals, scatter, splits, style, views, wide
from gaussmix.plot.scene import Scene
from gaussmix.storage.atomic import replacing

FORMATS = ("png", "svg", "pdf", "eps")
_STYLING = threading.RLock()  # Matplotlib has one set of settings for all threads
Painter = tuple[str, Callable[[Axes], Any]]  # a picture's name, and what draws it


@contextmanager
def house_style(**changes: Any) -> Iterator[None]:
    """Matplotlib's defaults, so that a file does not depend on the caller's settings."""
    defaults: Any = {
        name: value for name, value in dict.items(rcParamsDefault) if name != "backend"
    }
    ours = {"text.color": style.INK, "axes.labelcolor": style.INK, "svg.hashsalt": "gaussmix"}
    with (
        _STYLING,
        rc_context(defaults | ours | {"svg.fonttype": "none"} | changes),
        warnings.catch_warnings(),
    ):
        # `fonts.literal` says it once, and not for each character.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def compares_counts(selection: Any) -> bool:
    return selection is not None and len(selection.curve) > 1


def _of_rows(scene: Scene) -> Iterator[Painter]:
    """A `keyed_` function draws a whole figure, and a `draw_` one leaves out the key."""
    view, varied = views.choose(scene), len(scene.contrast.ranked) > 1
    yield "clusters", lambda ax: scatter.keyed_clusters(ax, scene, view)
    if scene.numbers:
        yield "histogram", lambda ax: marginals.keyed_histogram(ax, scene, scene.numbers[0])
    yield "uncertainty", lambda ax: scatter.keyed_uncertainty(ax, scene, view)
    if varied and scene.layout.faithful:
        yield "density", lambda ax: marginals.keyed_density(ax, scene, view)
    if varied:
        yield "profiles", lambda ax: curves.keyed_profiles(ax, scene)
    if len(scene.numbers) > 2:
        yield "pairs", lambda ax: scatter.keyed_pairs(ax, scene)
    if len(scene.telling) > wide.MANY_COLUMNS and len(scene.clusters) > 1:
        yield "neighbours", lambda ax: wide.keyed_map(ax, scene)
        yield "markers", lambda ax: wide.draw_markers(ax, scene)


def _pictures(scene: Scene, selection: Any) -> Iterator[Painter]:
    """Each picture that suits this fit."""
    model = scene.model
    if hasattr(model, "coef_"):  # the others would draw the predictors as Gaussians
        yield "lines", lambda ax: classes.lines(model, scene.input(), ax=ax)
    else:
        yield from _of_rows(scene)
    if classes.answers_of(model):
        yield "items", lambda ax: classes.items(model, ax=ax)
    if scene.has_tree:
        yield "tree", lambda ax: splits.tree(model, ax=ax)
    if len(curves.history_of(model)):
        yield "likelihood", lambda ax: curves.likelihood(model, ax=ax)
    if compares_counts(selection):
        yield "criteria", lambda ax: curves.criteria(selection, ax=ax)


def save_figures(
    model: Any,
    X: Any,
    folder: str | os.PathLike[str],
    format: str = "png",
    selection: Any = None,
    *,
    sample_weight: Any = None,
) -> list[Path]:
    """Save each picture that suits the fit as `folder/NAME.format`, and return the paths.

    Parameters
    ----------
    model : a fitted mixture of any kind
    X : array or DataFrame of shape (n, d)
    folder : path
        Made if it does not exist.
    format : {"png", "svg", "pdf", "eps"}
    selection : Selection, optional
        Adds `criteria`, if it compares several K.
    sample_weight : array of shape (n,), optional
    """
    check_choice("format", format, FORMATS)
    scene, paths = Scene(model, X, sample_weight), []
    Path(folder).mkdir(parents=True, exist_ok=True)
    with house_style():
        for name, paint in _pictures(scene, selection):
            figure = Figure((8, 8) if name == "pairs" else (6.4, 4.8), layout="constrained")
            paint(figure.add_subplot())
            paths.append(Path(folder) / f"{name}.{format}")
            with replacing(paths[-1]) as draft:
                figure.savefig(draft, format=format, dpi=200)
    return paths
