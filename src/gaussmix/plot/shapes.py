"""Any kind of mixture, seen along one or two directions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gaussmix.checks import Array
from gaussmix.distribution import elliptical
from gaussmix.estimators.joined import mixture_of

HELD = 0.9  # the share of a component that its outline holds


def owners(model: Any) -> Array:
    """The cluster of each component."""
    return np.asarray(getattr(model, "clusters_", np.arange(len(mixture_of(model).weights_))))


@dataclass(frozen=True)
class Shapes:
    """The marginal mixture along m directions, on the fitted scale."""

    weights: Array  # (K,); with a noise component, they sum to less than 1
    means: Array  # (K, m)
    covariances: Array  # (K, m, m)
    dof: Array | None  # (K,), for Student's t
    clusters: Array  # (K,)
    noise: float  # the weight of the noise component
    spots: Array | None = None  # for clusters that are no ellipses, a row near the middle of each

    @classmethod
    def of(cls, model: Any, basis: Array) -> Self:
        """The model along the columns of `basis`, of shape (d, m)."""
        fitted = mixture_of(model).fitted_
        shapes = fitted.means @ basis, fitted.summary.along(basis), fitted.summary.tails
        return cls(fitted.weights, *shapes, owners(model), fitted.noise_weight)

    @classmethod
    def of_rows(cls, points: Array, labels: Array, weights: Array, n_clusters: int) -> Self:
        """One Gaussian for each cluster, with the moments of its rows."""
        m, overall = points.shape[1], np.diag(points.var(axis=0) + 1e-12)
        sizes = np.bincount(labels + 1, weights, n_clusters + 1)[1:]
        means, covariances = np.zeros((n_clusters, m)), np.tile(1e-4 * overall, (n_clusters, 1, 1))
        spots = np.zeros((n_clusters, m))
        for c in np.flatnonzero(sizes):
            own, shares = points[labels == c], weights[labels == c] / sizes[c]
            means[c] = shares @ own
            covariances[c] += ((own - means[c]).T * shares) @ (own - means[c])
            spots[c] = own[((own - means[c]) ** 2 @ (1 / overall.diagonal())).argmin()]
        return cls(
            sizes / weights.sum(), means, covariances, None, np.arange(n_clusters), 0.0, spots
        )

    def within(self, clusters: list[int]) -> list[int]:
        """The components of these clusters."""
        return np.flatnonzero(np.isin(self.clusters, clusters)).tolist()

    def _axes(self, component: int) -> tuple[Array, Array, Any]:
        """The columns' spreads, a root of their correlations that is never singular, and dof."""
        covariance = self.covariances[component]
        spreads = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / spreads / spreads[:, None])
        dof = None if self.dof is None else self.dof[component]
        return spreads, vectors * np.sqrt(np.maximum(values, 1e-12)), dof

    def density(self, component: int, points: Array) -> Array:
        """One component's weighted density at points of shape (n, m)."""
        (spreads, root, dof), m = self._axes(component), points.shape[1]
        white = ((points - self.means[component]) / spreads) @ np.linalg.inv(root).T
        volume = abs(np.linalg.det(root)) * spreads.prod()
        logs = elliptical.log_density((white**2).sum(axis=1), m, dof)
        return self.weights[component] * np.exp(logs) / volume

    def outline(self, component: int) -> Array:
        """Points on the ellipse that holds `HELD` of a component; in one dimension, two ends."""
        spreads, root, dof = self._axes(component)
        if len(root) == 1:
            unit = np.array([[1.0], [-1.0]]) * elliptical.quantile(np.array((1 - HELD) / 2), dof)
        else:
            square = -2 * np.log(1 - HELD)
            square = square if dof is None else dof * np.expm1(square / dof)
            angles = np.linspace(0, 2 * np.pi, 73)
            unit = np.sqrt(square) * np.column_stack([np.cos(angles), np.sin(angles)])
        return self.means[component] + unit @ root.T * spreads

    def draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        """Random points from one component."""
        spreads, root, dof = self._axes(component)
        unit = elliptical.noise(rng, (n, len(root)), None if dof is None else np.full(n, dof))
        return self.means[component] + unit @ root.T * spreads

    def centre(self, cluster: int) -> Array:
        """The mean of a cluster's largest component, which lies inside even a curved cluster."""
        if self.spots is not None:
            return self.spots[cluster]
        return self.means[np.where(self.clusters == cluster, self.weights, -1).argmax()]
