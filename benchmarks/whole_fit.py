"""The whole default fit beside scikit-learn's: python benchmarks/whole_fit.py

Fits run on one thread, on overlapping clusters. With missing cells, scikit-learn gets the
complete table.
"""

import warnings
from functools import partial

import numpy as np
from common import blobs, interleaved, machine, seconds, verdict
from sklearn import mixture
from threadpoolctl import threadpool_limits

import gaussmix

# rows, columns, K, covariance, share of cells missing
JOBS = [
    (1_000, 2, 20, "diag", 0),
    (1_000, 16, 3, "full", 0),
    (10_000, 2, 100, "diag", 0),
    (10_000, 16, 20, "full", 0),
    (10_000, 64, 3, "full", 0),
    (10_000, 256, 3, "full", 0),
    (100_000, 2, 20, "diag", 0),
    (100_000, 16, 20, "full", 0),
    (1_000_000, 8, 8, "full", 0),
    (2_000, 16, 3, "full", 0.1),
]
BASE = {"n": 20_000, "d": 8, "k": 8}


def jobs() -> None:
    print("| rows | d | K | covariance | missing | gaussmix, s | scikit-learn, s | gain a row |")
    for n, d, k, kind, missing in JOBS:
        X = blobs(n, d, k)[0]
        given = np.where(np.random.default_rng(1).random(X.shape) < missing, np.nan, X)
        ours = gaussmix.GaussianMixture(k, covariance_type=kind)
        theirs = mixture.GaussianMixture(k, covariance_type=kind, random_state=0)
        a, b = interleaved(partial(ours.fit, given), partial(theirs.fit, X), rounds=2)
        print(
            f"| {n:,} | {d} | {k} | {kind} | {missing:.0%} | {a:.2f} | {b:.2f} "
            f"| {ours.score(X) - theirs.score(X):.4f} |",
            flush=True,
        )


def growth() -> None:
    def timed(n: int, d: int, k: int) -> tuple[float, float]:
        """The fit's seconds, and a step's multiply-adds."""
        model = gaussmix.GaussianMixture(k)
        took = seconds(partial(model.fit, blobs(n, d, k)[0]), 2)
        return took, n * model.fitted_.cost

    took, work = timed(**BASE)
    for name, size in BASE.items():
        longer, more = timed(**BASE | {name: 10 * size})
        print(
            f"Ten times {name}: {longer / took:.1f} times as long, for {more / work:.1f} times a "
            f"step's work: {verdict(longer / took <= more / work)}"
        )


def selection(threads: str) -> None:
    X = blobs(10_000, 16, 5)[0]

    def loop() -> list[float]:
        return [mixture.GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 10)]

    ours, theirs = interleaved(partial(gaussmix.select, X), loop, rounds=3)
    print(
        f"select, 10,000 x 16, {threads}: {ours:.2f} s; nine fits: {theirs:.2f} s: "
        f"{verdict(ours <= theirs)}"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(machine("scikit-learn"))
    with threadpool_limits(1):
        jobs()
        growth()
        selection("one thread")
    selection("all cores")
