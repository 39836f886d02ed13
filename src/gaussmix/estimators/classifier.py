"""`MixtureClassifier`."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gaussmix import progress
from gaussmix.checks import Array, check_choice, check_proportions
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.distribution import Mixture
from gaussmix.estimators.class_models import (
    Overall,
    Vote,
    blended,
    fit_class,
    log_densities,
    smoothed,
    sparse_columns,
    with_linear_columns,
)
from gaussmix.estimators.features import FeatureEstimator
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.validation import draw_seed, require_values
from gaussmix.kernels.threads import thread_count
from gaussmix.model.fitted import Fitted
from gaussmix.model.state import State
from gaussmix.storage.mixtures import gaussian_fields, read_gaussians


@dataclass(eq=False, repr=False)
class MixtureClassifier(ClassifierMixin, FeatureEstimator):
    """Mixture discriminant analysis: a Gaussian mixture for each class, and Bayes' rule.

    NaN marks a missing cell, in training and in prediction. A DataFrame may have columns of any
    kind; each level of a category then becomes a column of zeros and ones.

    Parameters
    ----------
    n_components : int, "auto", or a list of them with one for each class
        "auto" tries 1 to 5 for each class, and keeps the best by BIC.
    covariance_type : str, or a list with one for each class
        As for `GaussianMixture`. "auto" is chosen by BIC together with the size, and lets
        columns that are mostly one value enter as in linear discriminant analysis.
    priors : array of shape (n_classes,), optional
        The classes' probabilities; by default, their shares of the training rows.
    blend : bool
        When size and structure are both "auto", average the chosen mixtures' log densities
        with those of quadratic and linear discriminants, whose say fades as the rows grow.
    kinds, missing, real, log_columns : optional
        How to read a frame, as for `TableMixture`.
    random_state, n_jobs, verbose
        As for `GaussianMixture`.

    Attributes
    ----------
    classes_ : (n_classes,)
        Sorted. Lists in the options follow this order; a dict or Series is matched by label.
    priors_ : (n_classes,)
    n_components_, covariance_types_ : list
        What each class was fitted with.
    distributions_ : list of Mixture
        Those mixtures.
    kinds_, left_out_, missing_codes_ : dict
        As for `TableMixture`, if the fit read a frame.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from gaussmix import MixtureClassifier
    >>> from sklearn.datasets import load_iris
    >>> model = MixtureClassifier().fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, float("nan"), 0.2]]).tolist()
    [0]
    """

    _ROLE = "predictor"

    n_components: Any = "auto"
    _: KW_ONLY
    covariance_type: Any = "auto"
    priors: Any = None
    blend: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X, of shape (n, d), with classes y. Weights are as for `GaussianMixture`."""
        with self._fitting():
            block = self._training_block(X, sample_weight)
            y = _check_classes(y, len(block))[block.counts > 0]
            block = block if block.counts.all() else block[block.counts > 0]
            require_values(self, block)
            self.classes_, codes = np.unique(y, return_inverse=True)
            sizes = np.bincount(codes, block.counts)
            shares = sizes / sizes.sum() if self.priors is None else self._by_class("priors")
            self.priors_ = check_proportions("priors", shares, len(sizes))
            self._votes = self._train(block, codes, sizes)
        return self

    def _by_class(self, name: str) -> Any:
        """An option. A dict or Series, such as `y.value_counts()` gives, is matched by label."""
        value, classes = getattr(self, name), self.classes_.tolist()
        if not hasattr(value, "keys"):
            return value
        if set(value.keys()) != set(classes) or len(value) != len(classes):
            raise ValueError(f"{name} must have the classes as its keys: {classes!r:.200}.")
        given = dict(value.items())
        return [given[label] for label in classes]

    def _for_each_class(self, name: str) -> list[Any]:
        value, count = self._by_class(name), len(self.classes_)
        if np.shape(value) not in ((), (count,)):
            raise ValueError(f"{name} must be one value, or a list of {count}: one for each class.")
        return list(value) if np.ndim(value) else [value] * count

    def _train(self, block: Block, codes: Array, sizes: Array) -> list[Vote]:
        """Columns that are mostly one value are linear, unless that clearly costs accuracy."""
        check_choice("blend", self.blend, (True, False))
        options = {"random_state": draw_seed(self.random_state), "n_jobs": self.n_jobs}
        overall = Overall.of(block)
        sparse, plain = sparse_columns(block, codes, overall)
        if not sparse.any() or set(self._for_each_class("covariance_type")) != {"auto"}:
            return self._mixtures(block, codes, sizes, options)

        def with_linear(linear: Array) -> list[Vote]:
            others = replace(block, rows=np.where(linear, 0.0, block.rows))
            votes = self._mixtures(others, codes, sizes, options)
            return (
                with_linear_columns(votes, block, codes, overall, linear) if linear.any() else votes
            )

        def right(votes: list[Vote]) -> Array:
            return (log_densities(votes, block) + np.log(sizes)).argmax(axis=1) == codes

        simple = with_linear(sparse)
        known = right(simple)
        if (plain == sparse).all() or np.average(known, weights=block.counts) > 0.99:
            return simple
        flexible = with_linear(plain)
        # McNemar's test on the training rows decides, at two standard errors.
        gains = right(flexible).astype(int) - known
        return flexible if block.counts @ gains > 2 * np.sqrt(block.counts @ gains**2) else simple

    def _mixtures(
        self, block: Block, codes: Array, sizes: Array, options: dict[str, Any]
    ) -> list[Vote]:
        counts, types = map(self._for_each_class, ("n_components", "covariance_type"))
        blend = self.blend and set(counts) | set(types) == {"auto"}
        overall, chosen, singles = Overall.of(block), [], []
        with progress.track("Fitting classes", len(counts)) as advance:
            for c, label in enumerate(self.classes_.tolist()):
                rows = block[codes == c]
                try:
                    chosen.append(fit_class(rows, overall, counts[c], types[c], options))
                except ValueError as error:
                    raise ValueError(f"Class {label!r}: {error}") from None
                singles += [fit_class(rows, overall, 1, "VVV", options)] if blend else []
                advance(1)
        chosen = smoothed(chosen, sizes, overall, always=blend)
        if not blend:
            return [Vote(1.0, chosen)]
        return blended(chosen, smoothed(singles, sizes, overall), sizes, overall.rank)

    @property
    def _models(self) -> list[Fitted[Any]]:
        check_is_fitted(self)
        return self._votes[0].models

    @property
    def n_components_(self) -> list[int]:
        return [len(model.weights) for model in self._models]

    @property
    def covariance_types_(self) -> list[str]:
        return [model.summary.covariance_type for model in self._models]

    @property
    def distributions_(self) -> list[Mixture]:
        names = self._features.names if self._features else column_names(self)
        return [
            Mixture(model.weights, model.means, model.summary.along(None), columns=names)
            for model in self._models
        ]

    def predict_joint_log_proba(self, X: Any) -> Array:
        """The log of each class's prior times its density, of shape (n, n_classes)."""
        rows = Memory(self._block(X), thread_count(self.n_jobs))
        cost = sum(model.cost for vote in self._votes for model in vote.models)
        with np.errstate(divide="ignore"):
            return rows.collect(partial(log_densities, self._votes), cost) + np.log(self.priors_)

    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`."""
        return log_softmax(self.predict_joint_log_proba(X), axis=1)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class, of shape (n, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        likeliest = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _options(self) -> dict[str, Any]:
        each = ("n_components", "covariance_type", "priors")
        return super()._options() | {name: self._by_class(name) for name in each}

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "n_columns": self._width,
            "classes": self.classes_.tolist(),
            "priors": self.priors_,
            "votes": [
                {"share": share, "mixtures": [_fields(model) for model in models]}
                for share, models in self._votes
            ],
        }

    def restore(self, state: State) -> Self:
        classes, d = state.get("classes", list), state.count("n_columns")
        if {type(label) for label in classes} not in ({str}, {int}, {float}, {bool}):
            raise ValueError("classes must be all names or all numbers")
        self.classes_ = np.array(classes)
        self._restore_features(state, d)
        self.priors_ = state.proportions("priors", len(classes))
        self._votes = [_vote(each, max(d, 1)) for each in state.groups("votes")]
        if {len(vote.models) for vote in self._votes} != {len(classes)}:
            raise ValueError("votes must hold a mixture for each class")
        return super().restore(state)


def _check_classes(y: Any, n: int) -> Array:
    if y is None:
        raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != n:
        raise ValueError(f"y has {len(labels)} labels, but X has {n} rows.")
    if labels.dtype == object and not all(isinstance(label, str) for label in labels):
        raise ValueError("Unknown label type: y must be all text or all numbers, with no blanks.")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _fields(model: Fitted[Any]) -> dict[str, Any]:
    return gaussian_fields(model) | {"covariance_type": model.summary.covariance_type}


def _vote(state: State, d: int) -> Vote:
    models = [read_gaussians(m, d, m.get("covariance_type", str)) for m in state.groups("mixtures")]
    return Vote(state.number("share"), models)
