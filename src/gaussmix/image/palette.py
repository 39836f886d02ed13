"""`quantize`: an image in a few colours."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from gaussmix.checks import Array, check_number
from gaussmix.estimators.validation import draw_seed
from gaussmix.fitting.view import Clusters, View
from gaussmix.image.features import intensity
from gaussmix.image.picture import Picture, Region, check_picture
from gaussmix.kernels import threads
from gaussmix.limits import PALETTE_COLOURS

_PIXELS = 1_000_000  # that a palette is fitted to
_SEARCH_COLOURS = 12_000  # cells of like colours, on which the starts are compared
_STARTS, _BREATHS, _ROUNDS = 2, 6, 40


@dataclass(eq=False)
class Quantized:
    """An image in a few colours.

    Attributes
    ----------
    palette : array of shape (n_colors, channels), of the image's type
        From dark to bright. It is shorter if the image has fewer colours.
    labels : int16 array of the image's shape, without its channels
        Each pixel's nearest colour; -1 where a pixel is masked out, transparent or NaN.
    mean_squared_error : float
        Of a channel of a labelled pixel, in the image's units.
    """

    palette: Array
    labels: Array = field(repr=False)
    mean_squared_error: float

    @cached_property
    def image(self) -> Array:
        """The palette's colour at each pixel, and 0 at label -1. Any channels come last."""
        pixels = np.vstack([self.palette, np.zeros_like(self.palette[:1])])[self.labels]
        return pixels[..., 0] if self.palette.shape[1] == 1 else pixels


def _pooled(rows: Array, weights: Array, cells: Array) -> tuple[Array, Array]:
    """The mean and the weight of the rows that share each row of `cells`."""
    keys = np.ascontiguousarray(cells).view(f"V{cells.itemsize * cells.shape[1]}").ravel()
    if cells.dtype == np.uint8 and cells.shape[1] <= 4:  # whole numbers sort far faster
        keys = cells @ (256 ** np.arange(cells.shape[1])).astype(np.uint32)
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(groups, weights)
    shifts = [np.bincount(groups, weights * own) for own in (rows - rows[first][groups]).T]
    return rows[first] + np.array(shifts).T / totals[:, None], totals


def _palette(values: Array, k: int, seed: int, workers: int) -> Array:
    """The k colours of least squared error: a mixture of equal, round, hard components."""
    colours, counts = _pooled(values.astype(np.float64), np.ones(len(values)), values)
    if len(colours) <= k:
        return colours
    few, levels = (colours, counts), 128.0
    low, span = colours.min(axis=0), np.ptp(colours, axis=0).max()
    while len(few[0]) > _SEARCH_COLOURS:
        coarser = _pooled(*few, ((few[0] - low) * (levels / span)).astype(np.uint8))
        if len(coarser[0]) < 16 * k:  # as when a few wild values stretch the span
            break
        few, levels = coarser, levels / 1.5
    view = View(*few)

    def start(turn: int) -> Clusters:
        return view.thorough(k, np.random.default_rng([seed, turn]), _BREATHS, _ROUNDS)

    best = min(threads.run(start, range(_STARTS), workers), key=lambda found: found.cost)
    return View(colours, counts).lloyd(best.centres, _ROUNDS).centres


def _label(picture: Picture, palette: Array, labels: Array, region: Region) -> float:
    """Give a region's pixels their nearest colours, and return their squared error."""
    part = picture.part(region)
    valid = part.mask
    nearest = View(part.values[valid], np.ones(valid.sum())).lloyd(palette, 0)
    labels[region][valid] = nearest.labels
    return nearest.cost


def quantize(
    image: Any,
    n_colors: int = 16,
    *,
    random_state: Any = 0,
    n_jobs: int | None = None,
    **image_options: Any,
) -> Quantized:
    """Reduce an image to the few colours that show it most faithfully.

    Parameters
    ----------
    image : array
        As for `segment`, whose `mask`, `channel_axis` and `alpha` may be given too.
    n_colors : int
        From 1 to 256.
    random_state : int, RandomState, Generator or None
    n_jobs : int, optional
        Threads; by default, all usable cores. The result does not depend on it.

    Returns
    -------
    Quantized
        With `image`, `palette`, `labels` and `mean_squared_error`.

    Examples
    --------
    >>> import gaussmix
    >>> from sklearn.datasets import load_sample_image
    >>> reduced = gaussmix.quantize(load_sample_image("flower.jpg"), 16)
    >>> reduced.image.shape, reduced.palette.shape
    ((427, 640, 3), (16, 3))
    """
    k = check_number("n_colors", n_colors, 1, whole=True)
    if k > PALETTE_COLOURS:
        raise ValueError(f"{k} colours are too many; the limit is {PALETTE_COLOURS}.")
    picture, workers = check_picture(image, **image_options), threads.thread_count(n_jobs)
    seed, dtype = draw_seed(random_state), picture.values.dtype
    some = picture.thinned(_PIXELS // max(picture.channels // 4, 1), np.random.default_rng(seed))
    values = some.values.reshape(-1, picture.channels)
    palette = _palette(
        values if some.valid is None else values[some.valid.ravel()], k, seed, workers
    )
    palette = np.unique((palette if dtype.kind == "f" else palette.round()).astype(dtype), axis=0)
    palette = palette[intensity(palette).argsort(kind="stable")]
    labels = np.full(picture.shape, -1, np.int16)
    errors = threads.run(partial(_label, picture, palette, labels), list(picture.chunks()), workers)
    return Quantized(
        palette, labels, sum(errors) / (np.count_nonzero(labels >= 0) * picture.channels)
    )
