"""EM step by step, as a film."""

import copy
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.plot import curves, marginals, scatter, style, views
from gaussmix.plot.dots import dot_area, draw_dots, tints
from gaussmix.plot.figures import house_style
from gaussmix.plot.scene import Scene
from gaussmix.plot.shapes import Shapes, owners
from gaussmix.plot.views import Projection
from gaussmix.storage.atomic import replacing

SUFFIXES = (".gif", ".mp4")
_STEPS, _STARTS, _FRAMES, _FRAME_RATE = 150, 6, 40, 5
_HOLDS = (5, 12)  # frames for which the first and the last picture stay
_SETTLED = 2e-5  # a step's gain a row below which nothing is seen to move
_NEAR = 2e-3  # a shortfall a row that counts as the fitted model's own optimum
_EVENTFUL = 0.4  # a climb a row that is worth watching


def _run(mixture: Any, rows: Any, weights: Array, seed: int) -> tuple[list[Any], Array]:
    """The model after each plain EM step from one start, and each one's mean log-likelihood."""
    options = {
        "n_components": len(mixture.weights_),
        "covariance_type": mixture.covariance_type_,
        "init_params": "k-means++" if seed >= _STARTS - 2 else "random_from_data",
        **dict.fromkeys(["weights_init", "means_init", "precisions_init", "labels_init"]),
        "n_init": 1,
        "max_iter": 0,
        "tol": 0,
        "warm_start": True,
        "random_state": seed,
        "verbose": 0,
    }
    learner, known = clone(mixture), mixture.get_params()
    learner.set_params(**{name: value for name, value in options.items() if name in known})
    models, scores = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for step in range(_STEPS + 1):
            models.append(copy.deepcopy(learner.fit(rows, sample_weight=weights)))
            scores.append(learner.score(rows, sample_weight=weights))
            if step > 1 and abs(scores[-1] - scores[-2]) < _SETTLED:
                break
            learner.set_params(max_iter=1)
    return models, np.array(scores)


def _best_run(mixture: Any, rows: Any, weights: Array, goal: float) -> tuple[list[Any], Array]:
    """A run that ends at the fitted model's likelihood, or else the closest.

    Of several, the one with the poorest start has the most to show.
    """
    runs, faults = [], []
    for seed in range(_STARTS):
        runs.append(_run(mixture, rows, weights, seed))
        scores = runs[-1][1]
        faults.append((max(abs(goal - scores[-1]), _NEAR), scores[0] - goal))
        if faults[-1] < (_NEAR, -_EVENTFUL):
            break
    return runs[faults.index(min(faults))]


def _matched(scene: Scene, last: Any, rows: Any) -> Array:
    """For each of a run's components, the fitted model's cluster that it ends up as."""
    k = len(last.weights_)
    shared = last.predict_proba(rows)[:, :k].T @ scene.mixture.predict_proba(rows)[:, :k]
    return owners(scene.model)[linear_sum_assignment(shared, maximize=True)[1]]


def _draw_step(
    ax: Axes, scene: Scene, view: Projection, model: Any, names: Array, rows: Any
) -> None:
    ax.clear()
    shapes = replace(Shapes.of(model, view.basis), clusters=names)
    alive = np.flatnonzero(shapes.weights * len(view.points) >= 0.5).tolist()
    if len(view.titles) == 1:
        marginals.draw_histogram(ax, scene, view, shapes=shapes)
        return
    view.dress(ax)
    chances = model.predict_proba(rows)
    # A row's colour is the blend of its responsibilities: the E-step made visible.
    colours = chances @ tints(np.append(names, -1), 0.2)[: chances.shape[1]]
    draw_dots(ax, view.shown(view.points), colours.clip(0, 1), dot_area(scene), view.guessed)
    scatter.draw_outlines(ax, view, shapes, alive)


def _frames(scene: Scene, view: Projection) -> Iterator[Image.Image]:
    rows, weights = scene.input(scene.drawn), scene.drawn_weights
    goal, total = scene.mixture.score(rows, sample_weight=weights), weights.sum()
    models, scores = _best_run(scene.mixture, rows, weights, goal)
    names, steps = _matched(scene, models[-1], rows), np.arange(len(models))
    if len(steps) > _FRAMES:  # most of the movement comes early
        skips = np.linspace(0, 1, _FRAMES) ** 3 * (len(steps) - _FRAMES)
        steps = np.arange(_FRAMES) + np.rint(skips).astype(int)

    figure = Figure((9.6, 4.4), dpi=100, layout="constrained")
    canvas, (left, right) = FigureCanvasAgg(figure), figure.subplots(1, 2, width_ratios=[5, 4])
    # A random start can be so poor that it would flatten the rest of the curve.
    line = curves.draw_likelihood(
        right, np.arange(1, len(scores)), total * scores[1:], [total * goal]
    )
    right.axhline(
        total * goal, color=style.MUTED, lw=1, ls="--", label="The fitted model", zorder=1
    )
    right.legend(loc="lower right", frameon=False, fontsize="small")
    with progress.track("Animating", len(steps)) as advance:
        for step in steps:
            _draw_step(left, scene, view, models[step], names, rows)
            left.set_title(f"Step {step}" if step else "The start", loc="left", weight="bold")
            line.set_data(np.arange(1, step + 1), total * scores[1 : step + 1])
            canvas.draw()
            figure.set_layout_engine("none")  # the axes keep still after the first frame
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            advance(1)


def _write_gif(path: Path, frames: list[Image.Image], holds: list[int]) -> None:
    first, *rest = (frame.quantize(255, Image.Quantize.FASTOCTREE) for frame in frames)
    durations = [hold * 1000 // _FRAME_RATE for hold in holds]
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def _write_mp4(path: Path, frames: list[Image.Image], holds: list[int]) -> None:
    import av

    with path.open("w+b") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", _FRAME_RATE, {"crf": "18", "preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = frames[0].size
        stream.codec_context.pix_fmt = "yuv420p"  # the one that every browser plays
        for frame, hold in zip(frames, holds, strict=True):
            for _ in range(hold):
                container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def animate(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    columns: Any = None,
    *,
    sample_weight: Any = None,
) -> None:
    """Save a film of plain EM from a random start, beside its likelihood curve.

    The film is a fresh run with the model's options, since the model's own search has no single
    path to show. Of up to six starts, it shows one that reaches the model's likelihood, or
    else the closest. The model is not changed.

    Parameters
    ----------
    model : a fitted mixture of any kind
    X : array or DataFrame of shape (n, d)
    path : path ending in .gif or .mp4
    columns, sample_weight : optional
        As in `clusters`.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"An animation is saved as .gif or .mp4, and {path} is neither.")
    scene = Scene(model, X, sample_weight)
    with house_style():
        frames = list(_frames(scene, views.choose(scene, columns)))
    with replacing(path) as draft:
        write = _write_gif if suffix == ".gif" else _write_mp4
        write(draft, frames, [_HOLDS[0], *[1] * (len(frames) - 2), _HOLDS[1]])
