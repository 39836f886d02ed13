"""`ImageMixture`: what a segmentation learnt, for the next image of a series."""

import math
import warnings
from dataclasses import KW_ONLY, astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussmix import progress
from gaussmix.checks import Array, check_choice, check_number
from gaussmix.data.sample import merge_duplicates
from gaussmix.estimators.saving import Saveable
from gaussmix.estimators.validation import draw_seed
from gaussmix.image import choices
from gaussmix.image.count import MOST, SEARCH_PIXELS, Colours
from gaussmix.image.features import SPACES, Features, white_level
from gaussmix.image.fitting import Fitter, histogram
from gaussmix.image.labelling import Evidence, Labeller, PixelEvidence
from gaussmix.image.marks import Marks, check_marks
from gaussmix.image.mixture import PixelClimb
from gaussmix.image.photo import fitting as photos
from gaussmix.image.photo.regions import RegionEvidence, Regions
from gaussmix.image.picture import Picture, check_picture
from gaussmix.image.result import Segmentation
from gaussmix.image.scribbles import Pins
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


def _nearest(counts: list[int], found: int) -> int:
    """The allowed count that is nearest to one that was found."""
    return min(counts or [found], key=lambda count: abs(count - found))


@dataclass(eq=False, repr=False)
class ImageMixture(Saveable):
    """A mixture of an image's pixels or regions, with its features and its spatial prior.

    `gaussmix.segment` fits one, and describes the options.

    Attributes
    ----------
    n_segments_ : int
    weights_, means_, covariances_ : (K,), (K, d) and (K, d, d)
        The columns are the features' colour, then any position, as a fraction of each axis.
        With regions they only sum up each segment.
    regions_ : Regions or None
        With regions, each segment's mixture of colours and textures, and its place.
    method_, features_, position_, covariance_type_
        What was asked for or chosen.
    white_ : float
        The value that Lab features take for full white.
    n_channels_, n_axes_ : int
        Of the image that was fitted.
    criteria_ : array or None
        If several counts were allowed, a row for each with the AIC and BIC of the pixels' colours.
    history_ : array
        The mean log-likelihood of a pixel, at each step of the winning climb. With regions, it
        is that of the colours' codebook.
    """

    n_segments: Any = "auto"
    _: KW_ONLY
    method: str = "auto"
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
    def method_(self) -> str:
        return "pixels" if self.regions_ is None else "regions"

    @property
    def _features(self) -> Features:
        return Features(self.features_, self.position_, self.white_)

    @property
    def _pixel_options(self) -> list[str]:
        """The options that are set, and mean something only to a mixture of pixels."""
        names = "features", "position", "covariance_type", "bias_field"
        return [name for name in names if getattr(self, name) != getattr(ImageMixture, name)]

    def _counts(self) -> list[int]:
        """Those that are allowed, or none for "auto"."""
        if np.ndim(self.n_segments):
            each = [*self.n_segments] or [0]
            return sorted({check_number("n_segments", k, 1, whole=True) for k in each})
        k = check_number("n_segments", self.n_segments, 1, whole=True, auto=True)
        return [k] if k else []

    def _options(self) -> dict[str, Any]:
        listed = {"n_segments": self._counts()} if np.ndim(self.n_segments) else {}
        return super()._options() | listed

    def check_options(self) -> None:
        """Raise `ValueError` for an option that no image could satisfy."""
        self._counts()
        check_choice("method", self.method, ("auto", "regions", "pixels"))
        if self.method == "regions" and self._pixel_options:
            raise ValueError(f'{self._pixel_options[0]} is an option of method="pixels" alone.')
        check_choice("features", self.features, ("auto", *SPACES))
        check_choice("bias_field", self.bias_field, (False, True))
        _weight("position", self.position, auto=True)
        _weight("smoothing", self.smoothing)
        thread_count(self.n_jobs)
        if self.covariance_type != "auto":
            structure(self.covariance_type)

    def fit(
        self, image: Any, *, scribbles: Any = None, box: Any = None, **image_options: Any
    ) -> Self:
        """Fit to an image. The other keywords are `mask`, `channel_axis`, `alpha` and `spacing`."""
        with progress.as_verbose():
            self._fit(check_picture(image, **image_options), scribbles, box)
        return self

    def fit_segment(
        self, image: Any, *, scribbles: Any = None, box: Any = None, **image_options: Any
    ) -> Segmentation:
        """`fit`, then `segment`."""
        with progress.as_verbose():
            return self._label(*self._fit(check_picture(image, **image_options), scribbles, box))

    def segment(
        self, image: Any, *, scribbles: Any = None, box: Any = None, **image_options: Any
    ) -> Segmentation:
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
            colours = choices.shaded(choices.survey(picture, self._seed), self.n_segments_)
            picture = replace(picture, shading=colours.picture.shading)
        _check_room(picture, self.n_segments_)
        self._warn_if_foreign(picture)
        marks = check_marks(scribbles, box, picture, self.n_segments_)
        if box is not None and (self.regions_ is None or self.n_segments_ != 2):
            raise ValueError("A box needs a model of two regions, such as one fitted with a box.")
        if self.regions_ is not None:
            evidence = photos.evidence_for(self.regions_, picture, self.white_, marks)
            return self._label(picture, marks, evidence)
        pure = picture
        if self._unblends:
            pure = choices.without_blends(picture, choices.survey(picture, self._seed))
        return self._label(picture, marks, self._pixel_evidence(pure))

    def _pixel_evidence(self, picture: Picture) -> PixelEvidence:
        params = Params(self.weights_, (Ellipsoids(self.means_, self.covariances_),))
        smoothing = _weight("smoothing", self.smoothing)
        return PixelEvidence(picture, self._features, params, smoothing, self._ordered)

    def _label(self, picture: Picture, marks: Marks | None, evidence: Evidence) -> Segmentation:
        workers, smoothing = thread_count(self.n_jobs), _weight("smoothing", self.smoothing)
        known = None if marks is None else marks.known
        seen = evidence.picture if isinstance(evidence, PixelEvidence) else picture
        labels, shares = Labeller(seen, evidence, smoothing, workers, known).run()
        return Segmentation(labels, np.moveaxis(shares, 0, -1), self, picture)

    def _warn_if_foreign(self, picture: Picture) -> None:
        few = picture.thinned(4000, np.random.default_rng(0))
        rows = self._features.rows(few)[few.mask.ravel()]
        width = self._features.colour_columns(picture.channels)
        means, widths = self.means_[:, :width], np.sqrt(variances(self.covariances_))[:, :width]
        low, high = (means - 3 * widths).min(axis=0), (means + 3 * widths).max(axis=0)
        if (np.abs(np.median(rows[:, :width], axis=0) - (low + high) / 2) > high - low).any():
            message = "The image's values lie far outside the model's; are they in the same units?"
            warnings.warn(message, stacklevel=3)

    def _fit(
        self, picture: Picture, scribbles: Any, box: Any
    ) -> tuple[Picture, Marks | None, Evidence]:
        """Set the fitted attributes, and return what `_label` needs."""
        self.check_options()
        counts = self._counts()
        k = counts[0] if len(counts) == 1 else None
        _check_room(picture, max(counts, default=2))
        marks = check_marks(scribbles, box, picture, k or IMAGE_SEGMENTS)
        by_pixels = self.method == "pixels" or self._pixel_options
        if box is not None and (counts not in ([], [2]) or by_pixels):
            message = "A box cuts out one object by regions, so it takes no option but smoothing."
            raise ValueError(message)
        if len(picture.two_unlike()) < 2:
            raise ValueError("The image has only one colour, so there is nothing to segment.")
        self._seed = seed = draw_seed(self.random_state)
        self.n_channels_, self.n_axes_ = picture.channels, len(picture.shape)
        self._unblends = bool(self.smoothing and box is None and self.method != "regions")
        self._ordered, colours = False, choices.survey(picture, seed)
        self.criteria_ = choices.criteria(colours, counts) if counts[1:] else None
        pure = choices.without_blends(picture, colours) if self._unblends else picture
        if pure is not picture:
            colours = choices.survey(pure, seed)
        if k is None:
            most = max(counts, default=MOST)
            found = marks.count if marks else choices.count(colours, self.bias_field, most)
            k = _nearest(counts, found)
            _check_room(picture, k)
        if self.bias_field:
            colours = choices.shaded(colours, k)
            picture, pure = (replace(p, shading=colours.picture.shading) for p in (picture, pure))
        evidence = self._fit_regions(pure, colours, k, marks)
        return picture, marks, evidence or self._fit_pixels(pure, colours, k, marks)

    def _fit_regions(
        self, picture: Picture, colours: Colours, k: int, marks: Marks | None
    ) -> Evidence | None:
        """Fit by regions, if that is asked for or suits the picture."""
        asked = self.method == "regions" or bool(marks and marks.box)
        named = marks is None or marks.name_all(k)
        if asked and (len(picture.shape) != 2 or picture.channels not in (1, 3) or not named):
            raise ValueError(
                "Regions need a 2-D image in colour or grey, and strokes on all segments or none."
            )
        allowed = self.method == "auto" and named and self.smoothing and not self._pixel_options
        if not (
            asked or (allowed and choices.is_photograph(picture, colours, k, marks is not None))
        ):
            return None
        white = white_level(colours.sample.values)
        photo, trace = photos.learn(picture, white, marks, self._seed)
        if not asked and choices.is_pattern(photo, colours, white):
            return None
        if marks is None and len(counts := self._counts()) != 1:  # k is only a count of colours
            k = _nearest(counts, photo.count(max(counts, default=MOST)))
        regions, posteriors = photos.fit_regions(photo, marks, k)
        _check_room(picture, len(posteriors))
        self.regions_: Regions | None = regions
        self.features_ = "lab" if picture.channels == 3 else "intensity"
        self.position_, self.white_ = 1.0, white
        summary = photos.moments(picture, self._features, photo.small, posteriors)
        self.weights_, self.means_, self.covariances_ = summary
        self.covariance_type_, self.history_ = "full", trace
        return RegionEvidence(regions, posteriors, photo.small, white)

    def _fit_pixels(
        self, picture: Picture, colours: Colours, k: int, marks: Marks | None
    ) -> Evidence:
        known = None if marks is None else marks.scribbles
        smoothing = _weight("smoothing", self.smoothing)
        position = _weight("position", self.position, auto=True)
        counted = picture.coded and not (smoothing or position or self.bias_field)
        counted &= self.features in ("auto", "intensity")
        every = few = histogram(picture) if counted else None
        if few is None or len(few) > SEARCH_PIXELS:
            features = choices.choose_features(colours, k, self.features, position)
            few = colours.sample.block(features)
        else:
            features = Features("intensity")
        width = features.colour_columns(picture.channels)
        distinct = len(merge_duplicates(few.with_columns(np.arange(width))))
        if distinct < k:
            variety = f"{distinct} colour{'s' * (distinct > 1)}"
            raise ValueError(f"The image has only {variety}, too few for {k} segments.")
        name = self.covariance_type
        name = choices.choose_covariance(features, known is not None) if name == "auto" else name
        pins = None if known is None else Pins.of(known, picture, features, k)
        rng = np.random.default_rng(self._seed)
        fitter = Fitter(colours.picture, features, structure(name), k, rng, pins, distinct == k)
        if smoothing and features.position and (position is None or not colours.flat(k)):
            fit = fitter.scenic(colours.sample)
        elif smoothing:
            fitter.may_free = self.covariance_type == "auto" and name == "tied" and width == 1
            fit = fitter.spatial(colours, smoothing, thread_count(self.n_jobs))
        else:
            fit = fitter.plain(few, every)
        self.features_, self.position_, self.white_ = astuple(features)
        self._ordered, self.covariance_type_ = fitter.ordered, "full" if fitter.ordered else name
        self._adopt(fit, known)
        return self._pixel_evidence(picture)

    def _adopt(self, fit: PixelClimb, known: Array | None) -> None:
        """Number the segments from dark to bright, apart from those that scribbles numbered."""
        weights, ((means, covariances, _),) = fit.params
        colours = means[:, : self._features.colour_columns(self.n_channels_)]
        order = np.arange(len(means))
        free = order.copy() if known is None else np.setdiff1d(order, known[known >= 0])
        order[free] = free[self._features.brightness(colours)[free].argsort(kind="stable")]
        self.weights_, self.means_ = weights[order], means[order]
        self.covariances_, self.history_ = as_matrices(covariances)[order], fit.trace
        self.regions_ = None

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
            "regions": None if self.regions_ is None else self.regions_.to_state(),
            "unblends": self._unblends,
            "ordered": self._ordered,
        }

    def restore(self, state: State) -> Self:
        self.check_options()
        check_choice("features", space := state.get("features", str), SPACES)
        position, white = _weight("position", state.number("position")), state.number("white")
        self.features_, self.position_, self.white_ = space, position, white
        self._seed = state.count("seed")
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
        self.history_, self.criteria_ = state.array("history", None), None
        self._unblends, self._ordered = (
            state.has(n) and state.get(n, bool) for n in ("unblends", "ordered")
        )
        self.regions_ = Regions.restore(state.group("regions"), k) if state.has("regions") else None
        if self.regions_ and not (position and self.n_axes_ == 2 and self.n_channels_ in (1, 3)):
            raise ValueError("its regions do not suit its channels and axes")
        return super().restore(state)
