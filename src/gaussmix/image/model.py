"""`ImageMixture`: what a segmentation learnt, for the next image of a series."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import check_choice, check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators.saving import Saveable
from gaussmix.estimators.validation import draw_seed
from gaussmix.image import choices
from gaussmix.image.features import SPACES, Features
from gaussmix.image.fitting import SEARCH_PIXELS, Fitter, histogram
from gaussmix.image.labelling import Labeller
from gaussmix.image.mixture import PixelClimb
from gaussmix.image.picture import Picture, check_picture
from gaussmix.image.result import Segmentation
from gaussmix.image.scribbles import Pins, check_scribbles
from gaussmix.image.shading import with_shading
from gaussmix.kernels.compile import Array
from gaussmix.kernels.threads import thread_count
from gaussmix.limits import IMAGE_SEGMENTS, IMAGE_VALUES
from gaussmix.model.model import Params
from gaussmix.model.parts.elliptical import Ellipsoids
from gaussmix.model.parts.structures import as_matrices, structure, variances
from gaussmix.model.state import State

SMOOTHING = 0.8
_STRONGEST = 100.0  # smoothing or position; nothing changes beyond it but the rounding


def _weight(name: str, value: Any, auto: bool = False) -> Any:
    weight = check_number(name, value, 0, auto=auto)
    if weight is not None and weight > _STRONGEST:
        raise ValueError(f"{name} must be at most {_STRONGEST:g}; got {value!r}.")
    return 0.0 if weight is not None and weight < 1e-6 else weight


def _check_room(picture: Picture, k: int) -> None:
    if k > IMAGE_SEGMENTS:
        raise ValueError(f"{k} segments are too many; the limit is {IMAGE_SEGMENTS}.")
    if (cells := k * math.prod(picture.shape)) > IMAGE_VALUES:
        raise ValueError(
            f"{k} segments of this image need {cells:,} posteriors, and the limit is "
            f"{IMAGE_VALUES:,}."
        )


def _check_variety(k: int, distinct: int) -> None:
    if distinct < k:
        plural = "s" * (distinct > 1)
        raise ValueError(f"The image has only {distinct} colour{plural}, too few for {k} segments.")


@dataclass(eq=False, repr=False)
class ImageMixture(Saveable):
    """A mixture of pixels, with its features and its spatial prior.

    `gaussmix.segment` fits one, and describes the options.

    Attributes
    ----------
    n_segments_ : int
    weights_, means_, covariances_ : (K,), (K, d) and (K, d, d)
        The columns are the features' colour, then any position, as a fraction of each axis.
    features_, position_, covariance_type_
        What was asked for or chosen.
    white_ : float
        The value that Lab features take for full white.
    n_channels_, n_axes_ : int
        Of the image that was fitted.
    history_ : array
        The mean log-likelihood of a pixel, at each step of the winning climb.
    """

    n_segments: int | str = "auto"
    _: KW_ONLY
    features: str = "auto"
    position: float | str = "auto"
    smoothing: float = SMOOTHING
    covariance_type: str = "auto"
    bias_field: bool = False
    random_state: Any = 0
    n_jobs: int | None = None

    @property
    def n_segments_(self) -> int:
        return len(self.means_)

    @property
    def features_(self) -> str:
        return self._features.space

    @property
    def position_(self) -> float:
        return self._features.position

    @property
    def white_(self) -> float:
        return self._features.white

    def check_options(self) -> None:
        """Raise `ValueError` for an option that no image could satisfy."""
        check_number("n_segments", self.n_segments, 1, whole=True, auto=True)
        check_choice("features", self.features, ("auto", *SPACES))
        check_choice("bias_field", self.bias_field, (False, True))
        _weight("position", self.position, auto=True)
        _weight("smoothing", self.smoothing)
        thread_count(self.n_jobs)
        if self.covariance_type != "auto":
            structure(self.covariance_type)

    def fit(self, image: Any, *, scribbles: Any = None, **image_options: Any) -> Self:
        """Fit to an image. The keywords are `mask`, `channel_axis`, `alpha` and `spacing`."""
        self._fit(check_picture(image, **image_options), scribbles)
        return self

    def fit_segment(
        self, image: Any, *, scribbles: Any = None, **image_options: Any
    ) -> Segmentation:
        """`fit`, then `segment`."""
        return self._label(self._fit(check_picture(image, **image_options), scribbles), scribbles)

    def segment(self, image: Any, *, scribbles: Any = None, **image_options: Any) -> Segmentation:
        """Segment an image of the same kind and units, keeping each segment's number.

        The keywords are those of `fit`. A bias field is estimated afresh for each image.
        """
        check_is_fitted(self, "means_")
        self.check_options()
        picture = check_picture(image, **image_options)
        grey = self.features_ == "intensity" and {picture.channels, self.n_channels_} <= {1, 3}
        if picture.channels != self.n_channels_ and not grey:
            raise ValueError(
                f"The model is for {self.n_channels_} channel{'s' * (self.n_channels_ > 1)}, "
                f"but the image has {picture.channels}."
            )
        if self.position_ and len(picture.shape) != self.n_axes_:
            raise ValueError(f"The model uses position, so it needs a {self.n_axes_}-D image.")
        if self.bias_field:
            shaded = with_shading(
                choices.working_copy(picture, self._seed), self.n_segments_, self._seed
            )
            picture = replace(picture, shading=shaded.shading)
        self._warn_if_foreign(picture)
        return self._label(picture, scribbles)

    def _label(self, picture: Picture, scribbles: Any) -> Segmentation:
        _check_room(picture, self.n_segments_)
        known = check_scribbles(scribbles, picture, self.n_segments_)
        params = Params(self.weights_, (Ellipsoids(self.means_, self.covariances_),))
        workers, smoothing = thread_count(self.n_jobs), _weight("smoothing", self.smoothing)
        labels, shares = Labeller(picture, self._features, params, smoothing, workers, known).run()
        return Segmentation(labels, np.moveaxis(shares, 0, -1), self, picture)

    def _warn_if_foreign(self, picture: Picture) -> None:
        few = picture.thinned(4000, np.random.default_rng(0))
        rows = self._features.rows(few)[slice(None) if few.valid is None else few.valid.ravel()]
        width = self._features.colour_columns(picture.channels)
        means, widths = self.means_[:, :width], np.sqrt(variances(self.covariances_))[:, :width]
        low, high = (means - 3 * widths).min(axis=0), (means + 3 * widths).max(axis=0)
        if (np.abs(np.median(rows[:, :width], axis=0) - (low + high) / 2) > high - low).any():
            message = "The image's values lie far outside the model's; are they in the same units?"
            warnings.warn(message, stacklevel=3)

    def _fit(self, picture: Picture, scribbles: Any) -> Picture:
        """Set the fitted attributes, and return the picture with any bias field."""
        self.check_options()
        k = check_number("n_segments", self.n_segments, 1, whole=True, auto=True)
        _check_room(picture, k or 2)
        known = check_scribbles(scribbles, picture, k or IMAGE_SEGMENTS)
        if len(picture.two_unlike()) < 2:
            raise ValueError("The image has only one colour, so there is nothing to segment.")
        seed = draw_seed(self.random_state)
        working = choices.working_copy(picture, seed)
        if k is None and known is not None:
            k = max(int(known.max()) + 1, 2)
        k = k or choices.choose_count(working, self.bias_field, seed)
        if self.bias_field:
            working = with_shading(working, k, seed)
            picture = replace(picture, shading=working.shading)
        features, name, fit = self._climb(picture, working, k, known, seed)
        self._features, self.covariance_type_, self._seed = features, name, seed
        self.n_channels_, self.n_axes_ = picture.channels, len(picture.shape)
        self._adopt(fit, known)
        return picture

    def _climb(
        self, picture: Picture, working: Picture, k: int, known: Array | None, seed: int
    ) -> tuple[Features, str, PixelClimb]:
        smoothing = _weight("smoothing", self.smoothing)
        position = _weight("position", self.position, auto=True)
        counted = picture.coded and not (smoothing or position or self.bias_field)
        counted &= self.features in ("auto", "intensity")
        every = few = histogram(picture) if counted else None
        if few is None or len(few) > SEARCH_PIXELS:
            colours = choices.survey(working, seed)
            features = choices.choose_features(colours, k, self.features, position)
            few = Block(features.rows(working, colours.sample.spots), colours.sample.weights)
        else:
            features = Features("intensity")
        width = features.colour_columns(picture.channels)
        distinct = len(merge_duplicates(few.with_columns(np.arange(width))))
        _check_variety(k, distinct)
        name = self.covariance_type
        name = choices.choose_covariance(features, known is not None) if name == "auto" else name
        pins = None if known is None else Pins.of(known, picture, features, k)
        rng = np.random.default_rng(seed)
        fitter = Fitter(working, features, structure(name), k, rng, pins, distinct == k)
        if smoothing and features.position and (position is None or not colours.flat(k)):
            return features, name, fitter.scenic(colours.sample)
        if smoothing:
            return features, name, fitter.spatial(colours, smoothing, thread_count(self.n_jobs))
        return features, name, fitter.plain(few, every)

    def _adopt(self, fit: PixelClimb, known: Array | None) -> None:
        """Number the segments from dark to bright, apart from those that scribbles numbered."""
        weights, ((means, covariances, _),) = fit.params
        colours = means[:, : self._features.colour_columns(self.n_channels_)]
        order = np.arange(len(means))
        free = order.copy() if known is None else np.setdiff1d(order, known[known >= 0])
        order[free] = free[self._features.brightness(colours)[free].argsort(kind="stable")]
        self.weights_, self.means_ = weights[order], means[order]
        self.covariances_, self.history_ = as_matrices(covariances)[order], fit.trace

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "features": self.features_,
            "position": self.position_,
            "white": self.white_,
            "channels": self.n_channels_,
            "axes": self.n_axes_,
            "seed": self._seed,
            "covariance_type": self.covariance_type_,
            "weights": self.weights_,
            "means": self.means_,
            "covariances": self.covariances_,
            "history": self.history_,
        }

    def restore(self, state: State) -> Self:
        self.check_options()
        check_choice("features", space := state.get("features", str), SPACES)
        position, white = _weight("position", state.number("position")), state.number("white")
        self._features, self._seed = Features(space, position, white), state.count("seed")
        self.n_channels_, self.n_axes_ = state.count("channels"), state.count("axes")
        suited = self.n_channels_ == 3 if space in ("rgb", "lab") else self.n_channels_ > 0
        if white <= 0 or self.n_axes_ not in (2, 3) or not suited:
            raise ValueError("its features do not suit its channels and axes")
        d = self._features.colour_columns(self.n_channels_) + (self.n_axes_ if position else 0)
        self.covariance_type_ = state.get("covariance_type", str)
        self.means_ = state.array("means", None, d)
        k = len(self.means_)
        self.weights_ = state.proportions("weights", k)
        self.covariances_ = state.covariances("covariances", k, d, d)
        self.history_ = state.array("history", None)
        return super().restore(state)
