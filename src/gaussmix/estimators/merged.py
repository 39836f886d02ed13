"""`MergedMixture`: a fitted mixture whose components are grouped into clusters."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from gaussmix.checks import check_choice, check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import take_sample
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.bayesian import BayesianGaussianMixture
from gaussmix.estimators.factor import FactorMixture
from gaussmix.estimators.gaussian import GaussianMixture
from gaussmix.estimators.joined import JoinedMixture
from gaussmix.estimators.student import StudentMixture
from gaussmix.estimators.table import TableMixture
from gaussmix.fitting.dataset import sample_size
from gaussmix.grouping import joining
from gaussmix.grouping.ridges import CLEAR_DIP
from gaussmix.model.state import State

_KINDS = {
    kind.__name__: kind
    for kind in (GaussianMixture, StudentMixture, BayesianGaussianMixture, FactorMixture)
}


@dataclass(eq=False, repr=False)
class MergedMixture(JoinedMixture):
    """What `gaussmix.merge` returns. The density is that of `mixture_`; labels are clusters.

    Attributes
    ----------
    mixture_ : the fitted mixture
    clusters_ : (K,)
        Each component's cluster. Clusters are numbered in the order of their first components.
    n_clusters_ : int
    weights_, means_ : (n_clusters_,) and (n_clusters_, d)
    """

    n_clusters: int | str = "auto"
    _: KW_ONLY
    method: str = "dip"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit a mixture like the present one, or one chosen by BIC, and merge its components."""
        mixture = clone(self.mixture_) if hasattr(self, "mixture_") else GaussianMixture("auto")
        return self.join(mixture.fit(X, sample_weight=sample_weight), X, sample_weight)

    def join(self, mixture: Any, X: Any, sample_weight: Any = None) -> Self:
        """Merge the components of a mixture that is already fitted."""
        check_choice("method", self.method, ("dip", "entropy"))
        wanted = check_number("n_clusters", self.n_clusters, 1, whole=True, auto=True)
        if not isinstance(mixture, BaseMixture):
            raise ValueError(f"merge takes a fitted mixture, not a {type(mixture).__name__}.")
        if isinstance(mixture, TableMixture):
            raise ValueError("merge takes a mixture of numbers, and not a TableMixture.")
        fitted = mixture.fitted_.untransformed
        k = len(used := fitted.active)
        rows = mixture.rows_of(X, sample_weight).changed(mixture.fitted_.model.forward)
        if wanted is not None and wanted > k:
            raise ValueError(f"n_clusters={wanted} is more than the model's {k} components.")
        sample = take_sample(rows, sample_size(k, rows.n_columns), 0)
        if self.method == "dip":
            means = fitted.means[used]
            dips = joining.by_dip(
                means,
                fitted.summary.covariances[used],
                fitted.weights[used] * sample.total,
                fitted.distances(Block(means))[:, used],
                lambda points: fitted.log_density(Block(points)),
            )
            groups = dips.modes(wanted or 1 + int((dips.depths > CLEAR_DIP).sum()))
        else:
            shares, weights = fitted.posteriors(sample.block)[:, used], sample.block.counts
            steps = list(joining.by_entropy(shares, weights))
            entropies = np.array(
                [weights @ joining.entr(shares).sum(axis=1), *(e for _, e in steps)]
            )
            joins = joining.entropy_joins(entropies, weights.sum())
            groups = [np.arange(k), *(own for own, _ in steps)][k - wanted if wanted else joins]
        clusters = pd.factorize(groups)[0]  # numbered in order of appearance
        # A Bayesian mixture's spare components go with the cluster at their mean.
        nearest = fitted.distances(Block(fitted.means))[:, used].argmin(axis=1)
        nearest[used] = np.arange(k)
        return self._hold(mixture, clusters[nearest])

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"clusters": self.clusters_}

    def restore(self, state: State) -> Self:
        saved = state.group("mixture")
        if saved.get("kind", str) not in _KINDS:
            raise ValueError("the mixture is of an unknown kind")
        mixture = _KINDS[saved.get("kind", str)].from_document(saved)
        k = mixture.n_components_
        return self._hold(mixture, state.positions("clusters", k, k))


def merge(
    model: Any,
    X: Any,
    n_clusters: int | str = "auto",
    *,
    method: str = "dip",
    sample_weight: Any = None,
) -> MergedMixture:
    """Join a fitted mixture's components into clusters, for groups that are skewed or curved.

    Parameters
    ----------
    model : a fitted mixture
    X : the rows that it was fitted to
    n_clusters : int or "auto"
    method : {"dip", "entropy"}
        "dip" joins components unless the density dips between them by more than chance, as
        `MixtureClustering` joins rows. "entropy" joins those that share the most rows,
        and stops at the elbow.

    Examples
    --------
    >>> from gaussmix import GaussianMixture, merge
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(600, noise=0.06, random_state=0)
    >>> merge(GaussianMixture(8).fit(X), X).n_clusters_
    2
    """
    return MergedMixture(n_clusters, method=method).join(model, X, sample_weight)
