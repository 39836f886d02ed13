"""Pictures of a segmentation. A volume is shown by its middle slice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import norm

from gaussmix.checks import Array
from gaussmix.image.features import Features, intensity, white_level
from gaussmix.image.photo.miniature import lab_planes
from gaussmix.image.picture import chunks
from gaussmix.image.result import Segmentation
from gaussmix.io.images import NO_LABEL
from gaussmix.plot.colours import NO_COMPONENT, colour

_TINT = 0.4
_PANEL_PIXELS = 900


def _bytes(colours: Any) -> Array:
    return np.rint(255 * np.array(colours)).astype(np.uint8)


def label_palette() -> Array:
    """RGB of shape (256, 3): a colour for each label, and last the grey of label -1."""
    return _bytes([to_rgb(colour(c)) for c in [*range(NO_LABEL), -1]])


def heat_palette() -> Array:
    """RGB of shape (256, 3): probabilities from 0 to 1, and last the grey of label -1."""
    return _bytes([*colormaps["magma"](np.linspace(0, 1, NO_LABEL))[:, :3], to_rgb(NO_COMPONENT)])


@dataclass
class Section:
    """A segmentation as a person would look at it.

    `affine` places a scan in the body, which is then seen across its thickest axis, or from above.
    """

    result: Segmentation
    affine: Array | None = None

    @cached_property
    def _axes(self) -> tuple[Any, Array, Array]:
        """The index of the plane; its two axes, downward then across; and which to flip."""
        picture = self.result.picture
        if len(picture.shape) == 2:
            return ..., np.arange(2), np.zeros(2, bool)
        across, axes, flips = 0, np.array([1, 2]), np.zeros(2, bool)
        if self.affine is not None:
            towards = self.affine[:3, :3] / (np.linalg.norm(self.affine[:3, :3], axis=0) + 1e-300)
            thick = picture.spacing.max() > 1.5 * picture.spacing.min()
            across = int((picture.spacing if thick else np.abs(towards[2])).argmax())
            axes = np.delete(np.arange(3), across)
            body = np.abs(towards[:, axes]).argmax(axis=0)
            # Head or face upward, and the patient's right on the left, as radiologists have it.
            axes, body = axes[np.argsort(-body)], body[np.argsort(-body)]
            flips = towards[body, axes] > 0
        used = np.flatnonzero((self.result.labels >= 0).any(axis=tuple(axes)))
        return (*[slice(None)] * across, used[len(used) // 2]), axes, flips

    def _plane(self, array: Array) -> Array:
        index, axes, flips = self._axes
        plane = array[index].swapaxes(0, 1) if axes[0] > axes[1] else array[index]
        plane = np.flip(plane, tuple(np.flatnonzero(flips)))
        steps = self.result.picture.spacing[axes]
        for axis, stretch in enumerate((steps / steps.min()).clip(1, 20)):  # to square pixels
            if stretch > 1.01:
                places = np.arange(int(plane.shape[axis] * stretch)) / stretch
                plane = plane.take(places.astype(int), axis)
        return plane

    @cached_property
    def labels(self) -> Array:
        """Indices into `label_palette`."""
        return self._plane(self.result.labels).astype(np.uint8)

    def heat(self, segment: int) -> Array:
        """Indices into `heat_palette`."""
        indices = (self._plane(self.result.posteriors[..., segment]) * 254 + 0.5).astype(np.uint8)
        indices[self.labels == NO_LABEL] = NO_LABEL
        return indices

    @cached_property
    def image(self) -> Array:
        """8-bit RGB. Anything but a photograph is stretched over the segmented pixels' range."""
        values = self._plane(self.result.picture.values)
        coloured = values.shape[-1] == 3
        if values.dtype == np.uint8 and self.result.model.features_ in ("rgb", "lab"):
            return values
        inside = values[self.labels != NO_LABEL]
        inside = inside[:: len(inside) // 100_000 + 1].astype(np.float64)
        low, high = np.quantile(inside if coloured else intensity(inside), [0.001, 0.999])
        if self.result.model.features_ in ("rgb", "lab"):
            low, high = 0.0, white_level(inside)
        elif high <= low:
            low, high = inside.min(), inside.max()
        shown = np.empty((*values.shape[:2], 3), np.uint8)
        for region in chunks(values.shape[:2], values.shape[-1]):
            part = np.nan_to_num(values[region].astype(np.float64)).clip(-1e150, 1e150)
            level = (part if coloured else intensity(part)[..., None]) - low
            shown[region] = _bytes((level / ((high - low) or 1)).clip(0, 1))
        return shown

    def overlay(self) -> Array:
        """The image, tinted with each segment's colour, which also outlines it."""
        labels, palette = self.labels, label_palette()
        border = np.zeros(labels.shape, bool)
        border[1:] = labels[1:] != labels[:-1]
        border[:, 1:] |= labels[:, 1:] != labels[:, :-1]
        shown = np.empty(self.image.shape, np.uint8)
        for region in chunks(labels.shape, 3):
            tint = np.where(border[region], np.float32(0.85), np.float32(_TINT))
            tint = (tint * (labels[region] != NO_LABEL))[..., None]
            shown[region] = self.image[region] * (1 - tint) + palette[labels[region]] * tint + 0.5
        return shown


def _brightness(result: Segmentation) -> tuple[Array, Array, Array, Array]:
    """Some pixels' brightness; each segment's weight on each curve; their means and deviations."""
    model, picture = result.model, result.picture.thinned(300_000, np.random.default_rng(0))
    valid = picture.mask.ravel()
    if (regions := model.regions_) is not None:
        lightness = lab_planes(picture, model.white_)[0].ravel()
        codebook = regions.codebooks.colours
        weights = regions.colours / regions.colours.sum(axis=1, keepdims=True).clip(1e-9)
        weights = weights * (result.counts / result.counts.sum())[:, None]
        return lightness[valid], weights, codebook.means[:, 0], np.sqrt(codebook.variances[:, 0])
    features = Features(model.features_, white=model.white_)
    rows = features.rows(picture)[valid]
    direction = np.zeros(model.means_.shape[1])
    direction[: rows.shape[1]] = features.brightness(np.eye(rows.shape[1]))
    widths = np.sqrt(direction @ model.covariances_ @ direction)
    return features.brightness(rows), np.diag(model.weights_), model.means_ @ direction, widths


def _histogram(result: Segmentation, ax: Any) -> None:
    """The pixels' brightness, under each segment's curve and their sum."""
    values, weights, means, widths = _brightness(result)
    low, high = np.quantile(values, [0.0005, 0.9995])
    low, high = min(low, (means - widths).min()), max(high, (means + widths).max())
    edges = np.linspace(low, high, 81)
    if (values == np.rint(values)).all() and 4 < high - low < 1e4:  # whole levels in each bin
        step = np.ceil((high - low) / 90)
        edges = np.arange(np.floor(low) - 0.5, high + step, step)
    heights = np.histogram(values, edges)[0] / len(values) / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color="#d4d4d4")
    grid = np.linspace(edges[0], edges[-1], 500)
    curves = norm.pdf(grid[:, None], means, widths) @ weights.T
    for c, curve in enumerate(curves.T):
        ax.plot(grid, curve, color=colour(c), linewidth=2)
    ax.plot(grid, curves.sum(axis=1), color="#222222", linewidth=1, linestyle="--")
    in_lab = result.model.features_ == "lab" or result.model.method_ == "regions"
    name = "Lightness (L*)" if in_lab else "Intensity"
    if result.picture.shading is not None:
        name += ", without the bias field"
    # One bar of blank background, or of clipped highlights, would flatten all the rest.
    top = min(max(heights.max(), curves.sum(axis=1).max()), 3 * np.sort(heights)[-2] or np.inf)
    ax.set(title="Histogram and fitted curves", xlabel=name, yticks=[], ylim=(0, 1.05 * top))
    ax.spines[["top", "right", "left"]].set_visible(False)


def _likelihood(result: Segmentation, ax: Any) -> None:
    ax.plot(result.model.history_, color="#222222", marker="o", markersize=3)
    ax.set(title="Log-likelihood per pixel", xlabel="EM step")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.spines[["top", "right"]].set_visible(False)


def _criteria(criteria: Array, chosen: int, ax: Any) -> None:
    for column, name, line in (1, "AIC", ":"), (2, "BIC", "-"):
        ax.plot(criteria[:, 0], criteria[:, column], line, color="#222222", marker=".", label=name)
    ax.axvline(chosen, color="#bbbbbb", zorder=0, label="chosen")
    ax.set(title="AIC and BIC (lower is better)", xlabel="Segments")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)


def summary(section: Section) -> Figure:
    """The image, its labels, each segment's heat map, the histogram and the likelihood curve."""
    result, (height, width) = section.result, section.labels.shape
    few = (slice(None, None, max(height, width) // _PANEL_PIXELS + 1),) * 2
    k, shape = result.n_segments, float(np.clip(height / width, 0.3, 1.1))
    rows = -(-k // 6)
    columns = -(-k // rows)
    heights = [3.6 * shape + 0.4, rows * (10.2 / max(columns, 3) * shape + 0.4), 2.5]
    figure = Figure((11, sum(heights)), dpi=100)
    figure.set_layout_engine("constrained", w_pad=0.07, h_pad=0.07)
    top, middle, bottom = figure.subfigures(3, squeeze=False, height_ratios=heights).flat
    pictures = {
        "Image": section.image[few],
        "Labels": label_palette()[section.labels[few]],
        "Overlay": section.overlay()[few],
    }
    for ax, (title, pixels) in zip(top.subplots(1, 3), pictures.items(), strict=True):
        ax.imshow(pixels)
        ax.set_title(title)
        ax.set_axis_off()
    axes = middle.subplots(rows, columns, squeeze=False).ravel()
    for c, ax in enumerate(axes[:k]):
        heat = np.ma.masked_equal(section.heat(c)[few], NO_LABEL) / 254
        shown = ax.imshow(heat, cmap="magma", vmin=0, vmax=1)
        share = result.counts[c] / result.counts.sum()
        ax.set(title=f"Segment {c}: {share:.1%}", xticks=[], yticks=[], facecolor=NO_COMPONENT)
        ax.spines[:].set(color=colour(c), linewidth=4)
    for ax in axes[k:]:
        ax.set_axis_off()
    middle.colorbar(shown, ax=list(axes), label="Posterior", shrink=0.8, pad=0.015, fraction=0.03)
    widths = [3, 2] + [2] * ((criteria := result.model.criteria_) is not None)
    left, right, *others = bottom.subplots(1, len(widths), width_ratios=widths)
    if criteria is not None:
        _criteria(criteria, k, *others)
    _histogram(result, left)
    _likelihood(result, right)
    return figure
