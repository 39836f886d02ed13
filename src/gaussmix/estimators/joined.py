"""What the models share whose clusters are each one or more components of a mixture."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array
from gaussmix.data.arrays import to_host
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.estimators.naming import Named
from gaussmix.estimators.saving import copy_attributes
from gaussmix.model.fitted import Fitted


def pooled(fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    """Each row's probability of each cluster. Noise adds a last column."""
    shares = to_host(fitted.posteriors(block))
    targets = np.append(clusters, clusters.max() + 1)[: shares.shape[1]]
    return shares @ np.eye(targets.max() + 1)[targets]


def likeliest(fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    labels = np.append(np.arange(clusters.max() + 1), -1)
    return labels[pooled(fitted, clusters, block).argmax(axis=1)]


class JoinedMixture(Named):
    """The density is that of `mixture_`, and `clusters_` gives each component's cluster."""

    def _hold(self, mixture: Any, clusters: Array) -> Self:
        self.mixture_, self.clusters_, self.n_clusters_ = mixture, clusters, int(clusters.max()) + 1
        self.n_features_in_ = mixture.n_features_in_
        for name in "feature_names_in_", "cluster_names_", "labels_":
            self.__dict__.pop(name, None)
        copy_attributes(mixture, self, "feature_names_in_")
        members = np.eye(self.n_clusters_)[clusters].T * mixture.weights_
        self.weights_ = members.sum(axis=1)
        self.means_ = members @ mixture.means_ / np.maximum(self.weights_, 1e-300)[:, None]
        return self

    @property
    def schema_(self) -> Schema:
        """All that is known of each column."""
        return self.mixture_.schema_

    def _each_row(self, X: Any, task: Any) -> Array:
        check_is_fitted(self)
        fitted, rows = self.mixture_.fitted_, self.mixture_.rows_of(X)
        return rows.collect(partial(task, fitted, self.clusters_), fitted.cost)

    def predict(self, X: Any) -> Array:
        """The likeliest cluster of each row, of shape (n,). Noise is -1."""
        return self._each_row(X, likeliest)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each cluster. A noise component adds a last column."""
        return self._each_row(X, pooled)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row."""
        check_is_fitted(self)
        return self.mixture_.score_samples(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        check_is_fitted(self)
        return self.mixture_.score(X, y, sample_weight)

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Draw rows, and return them with their clusters."""
        check_is_fitted(self)
        rows, components = self.mixture_.sample(n_samples)
        return rows, np.append(self.clusters_, -1)[components]

    def impute(self, X: Any, draw: bool = False, fill_unasked: bool = False) -> Any:
        """As the mixture's `impute`."""
        check_is_fitted(self)
        return self.mixture_.impute(X, draw, fill_unasked)

    @property
    def unasked_(self) -> dict[str, list[str]]:
        return getattr(self.mixture_, "unasked_", {})

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"mixture": self.mixture_.document()}


def mixture_of(model: Any) -> Any:
    """The mixture behind a model of joined components, or the model itself."""
    return getattr(model, "mixture_", model)
