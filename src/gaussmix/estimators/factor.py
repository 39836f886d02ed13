"""`FactorMixture`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from gaussmix.checks import Array, check_number, check_shape
from gaussmix.data.block import Block
from gaussmix.estimators import knowledge
from gaussmix.estimators.base import BaseMixture
from gaussmix.fitting.dataset import Dataset
from gaussmix.limits import COVARIANCE_CELLS
from gaussmix.model.fitted import Fitted
from gaussmix.model.gates import Weights
from gaussmix.model.model import Model
from gaussmix.model.parts.factor import NARROW, Factor, NarrowFactor
from gaussmix.model.parts.factor_scores import Factors, infer
from gaussmix.model.parts.structures import check_size
from gaussmix.tabular.inputs import Inputs


@dataclass(eq=False, repr=False)
class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseMixture):
    """A mixture of factor analysers, for many columns: time and memory are linear in d.

    A component's covariance is `loadings @ loadings.T` plus a diagonal of noise.

    Parameters
    ----------
    n_components : int or "auto"
    n_factors : int
    isotropic : bool
        Give a component the same noise in every column: a mixture of probabilistic PCA.

    The other parameters are those of `GaussianMixture`, among them the fixed weights and means.

    Attributes
    ----------
    weights_, means_ : (K,) and (K, d)
    loadings_ : (K, d, n_factors)
        Strongest factor first.
    noise_variances_ : (K, d)
    covariances_ : (K, d, d)
        Built when asked for.

    Examples
    --------
    >>> from gaussmix import FactorMixture
    >>> from sklearn.datasets import load_wine
    >>> FactorMixture(3, n_factors=2).fit_transform(load_wine().data).shape
    (178, 2)
    """

    _PART = "factor"
    _EDITABLE = ("weights_", "means_", "loadings_", "noise_variances_")

    n_factors: int = 1
    _: KW_ONLY
    isotropic: bool = False

    def transform(self, X: Any) -> Array:
        """Each row's expected factor scores in its likeliest component, of shape (n, n_factors)."""
        return self._each_row(X, _scores)

    @property
    def _n_features_out(self) -> int:
        return self.loadings_.shape[2]

    @property
    def covariance_matrices_(self) -> Array:
        """One matrix for each component, of shape (K, d, d)."""
        summary = self.fitted_.summary
        if summary.means.size * summary.means.shape[1] > COVARIANCE_CELLS:
            raise ValueError("The covariances are too large; use loadings_ and noise_variances_.")
        return summary.along(None)

    covariances_ = covariance_matrices_

    @property
    def covariance_type_(self) -> str:
        """That of the noise."""
        return self._covariance_types("auto")[0]

    def __dir__(self) -> list[str]:
        # scikit-learn's display reads every fitted attribute that is listed, however large.
        built = {"covariances_", "covariance_matrices_", "distribution_"}
        return [name for name in super().__dir__() if name not in built]

    def _covariance_types(self, names: Any, inputs: Any = None) -> list[str]:
        if names != "auto":
            raise ValueError("FactorMixture takes n_factors and isotropic, not covariance types.")
        return ["spherical" if self.isotropic else "diag"]

    def _model(self, inputs: Inputs, k: int, covariance_type: str) -> Model[Factors]:
        data = inputs.scaled
        q, d = check_number("n_factors", self.n_factors, 1, whole=True), data.n_columns
        if q > d:
            raise ValueError(f"n_factors={q} is more than the {d} columns of X (n_features={d}).")
        check_size(k, d, diagonal=True)
        family = NarrowFactor if d <= NARROW and not data.gaps else Factor
        part = family(
            q,
            bool(self.isotropic),
            data.gaps,
            floor=_floor(data),
            fixed_means=knowledge.fixed_means(self, k, d),
        )
        gate = Weights(fixed=knowledge.fixed_weights(self, k), labelled=data.labelled)
        return Model(k, (part,), gate, inputs.scales)

    def _attributes(self, fitted: Fitted[Factors]) -> dict[str, Any]:
        _, loadings, noise = fitted.params.parts[0]
        return super()._attributes(fitted) | {"loadings_": loadings, "noise_variances_": noise}

    def _assembled(self, edited: set[str]) -> Fitted[Factors]:
        loadings = np.array(self._required("loadings_"), float, ndmin=3)
        means, noise = (
            check_shape(name, self._required(name), loadings.shape[:2])
            for name in ("means_", "noise_variances_")
        )
        part = Factor(loadings.shape[2], bool(self.isotropic))
        return self._with_parameters(part, Factors(means, loadings, noise))


def _floor(data: Dataset) -> Array:
    """Where most columns share one step, as counts and pixels do, so do the nearly constant.

    No value of theirs may then get a probability, density x step, above 1.
    """
    floor, steps = data.floor.variances, data.floor.steps
    if not (step := np.median(steps)) or np.mean(np.isclose(steps, step)) <= 0.5:
        return floor
    on_grid = (steps >= step * (1 - 1e-6)) | (data.sample.low == data.sample.high)
    return np.where(on_grid, np.maximum(floor, step**2 / (2 * np.pi)), floor)


def _scores(fitted: Fitted[Factors], block: Block) -> Array:
    (own,), block = fitted.params.parts, fitted.model.forward(block.on_host())
    labels = fitted.untransformed.labels(block)
    scores = np.empty((len(block), own.loadings.shape[2]))
    for c in np.unique(labels):
        scores[labels == c] = infer(own, c, block[labels == c]).scores
    return scores
