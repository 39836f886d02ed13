"""MixtureClustering beside its peers on generated shapes, with no count given.

python benchmarks/groups.py [PICTURE.png]
"""

import sys
import time

import numpy as np
from common import blobs, machine, seconds, verdict
from matplotlib.figure import Figure
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from gaussmix import MixtureClustering


def shapes(n: int = 1200) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng, rows = np.random.default_rng(0), np.arange(n)
    normal, two, three, many = rng.normal(size=(n, 2)), rows % 2, rows % 3, rows % 25
    corners = np.array([[0, 0], [1, 0], [0.5, 0.9]])
    return {
        "curved": make_moons(n, noise=0.07, random_state=0),
        "nested": make_circles(n, noise=0.05, factor=0.5, random_state=0),
        "skewed": (np.exp(0.5 * normal) + 6 * two[:, None], two),
        "overlapping": (normal + 3.6 * corners[three], three),
        "one group": (np.exp(0.6 * normal), 0 * rows),
        "25 groups": (normal + 8 * np.c_[many % 5, many // 5], many),
    }


def by_bic(X: np.ndarray) -> np.ndarray:
    fits = [GaussianMixture(k, random_state=0).fit(X) for k in range(1, 31)]
    return min(fits, key=lambda fit: fit.bic(X)).predict(X)


METHODS = {
    "gaussmix": lambda X: MixtureClustering().fit_predict(X),
    "mixture by BIC": by_bic,
    "HDBSCAN": lambda X: HDBSCAN(15, allow_single_cluster=True, copy=True).fit_predict(X),
}


def main() -> None:
    print(machine("scikit-learn"))
    tables, figure = shapes(), Figure((11, 6), layout="constrained")
    MixtureClustering().fit(tables["curved"][0])
    for axes, (method, find) in zip(figure.subplots(3, 6), METHODS.items(), strict=True):
        start, scores = time.perf_counter(), []
        for ax, (name, (X, truth)) in zip(axes, tables.items(), strict=True):
            labels = find(X)
            scores.append(adjusted_rand_score(truth, labels))
            ax.scatter(*X.T, 3, ["0.75" if c < 0 else f"C{c % 10}" for c in labels], linewidths=0)
            ax.set(xticks=[], yticks=[], xlabel=f"{labels.max() + 1} found")
            ax.set_title(name if method == "gaussmix" else "")
        axes[0].set_ylabel(method, fontsize=12)
        took = time.perf_counter() - start
        print(f"{method:16}ARI {np.round(scores, 2)}, mean {np.mean(scores):.2f}; {took:.1f} s")
    if sys.argv[1:]:
        figure.savefig(sys.argv[1], dpi=90)
    X = blobs(3000, 10, 5, 6)[0]
    with threadpool_limits(1):
        took = seconds(lambda: MixtureClustering(n_jobs=1).fit(X), 2)
    print(f"3,000 x 10 on one core: {took:.1f} s ({verdict(took <= 3)})")


if __name__ == "__main__":
    main()
