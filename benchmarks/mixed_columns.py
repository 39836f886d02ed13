"""TableMixture's speed: a step beside StepMix's, and a million mixed rows by the command.

python benchmarks/mixed_columns.py [step] [million]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine, seconds, verdict
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from gaussmix import TableMixture

WORDS = np.array(["north", "south", "east", "west", "centre"])


def answers(groups: np.ndarray, rng: np.random.Generator, levels: int = 5) -> np.ndarray:
    below = rng.dirichlet(np.full(levels, 2.0), groups.max() + 1).cumsum(axis=1)[groups, :-1]
    return (below < rng.random((len(groups), 1))).sum(axis=1)


def step(n: int, d: int, k: int) -> None:
    """A step is the difference between a long fit and a short one."""
    from stepmix.stepmix import StepMix

    rng = np.random.default_rng(0)
    groups = rng.integers(k, size=n)
    X = pd.DataFrame({f"q{j}": answers(groups, rng) for j in range(d)})
    kinds = dict.fromkeys(X, "category")

    def ours(steps: int, jobs: int) -> float:
        model = TableMixture(k, kinds=kinds, n_init=1, tol=0, max_iter=steps, n_jobs=jobs)
        return seconds(lambda: model.fit(X))

    def theirs(steps: int) -> float:
        options = {"abs_tol": 0, "progress_bar": 0, "random_state": 0, "max_iter": steps}
        return seconds(lambda: StepMix(k, measurement="categorical", **options).fit(X), 2)

    with threadpool_limits(1):
        one, peer = (ours(202, 1) - ours(2, 1)) / 200, (theirs(12) - theirs(2)) / 10
    every, peers = (ours(202, -1) - ours(2, -1)) / 200, (theirs(12) - theirs(2)) / 10
    print(
        f"{n:,} x {d}, K = {k}: {every * 1e3:.2f} ms a step, {peers / every:.0f} times StepMix's "
        f"speed ({verdict(peers / every >= 20)}); on one thread, {peer / one:.0f} times"
    )


def mixed_rows(n: int, k: int = 5) -> tuple[pd.DataFrame, np.ndarray]:
    """30 columns: 8 measurements, 4 amounts, 4 counts, 4 ratings, 7 categories and 3 yes/no."""
    rng = np.random.default_rng(0)
    groups, columns = rng.integers(k, size=n), {}

    def shift() -> np.ndarray:
        return rng.normal(size=k)[groups]

    for j in range(8):
        columns[f"size_{j}"] = (50 + 5 * (shift() + rng.normal(size=n))).round(1)
    for j in range(4):
        paid = rng.random(n) < (0.7 if j == 0 else 1)
        columns[f"spend_{j}"] = (paid * rng.lognormal(4 + shift() / 2, 0.7)).round(2)
        columns[f"visits_{j}"] = rng.poisson(rng.gamma(3, np.exp(shift() / 2)))
        columns[f"rating_{j}"] = 1 + rng.binomial(4, 1 / (1 + np.exp(shift())))
    for j in range(7):
        columns[f"place_{j}"] = pd.Categorical.from_codes(answers(groups, rng), WORDS)
    for j in range(3):
        columns[f"agrees_{j}"] = pd.Categorical.from_codes(answers(groups, rng, 2), ["no", "yes"])
    return pd.DataFrame(columns), groups


def million() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak memory starts from its parent's, so another process writes the table.
        subprocess.run([sys.executable, __file__, "write", name], check=True)
        command = [sys.executable, "-m", "gaussmix", "fit", folder / "t.csv", "-o", folder / "out"]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        took, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)[2]
        labels = pd.read_csv(folder / "out/labels.csv", usecols=["cluster"])["cluster"]
        index = adjusted_rand_score(np.load(folder / "groups.npy"), labels)
    print(
        f"1,000,000 x 30 from CSV to labels and a report: {took:.0f} s ({verdict(took < 60)}), "
        f"{peak / 1e6:.2f} GB ({verdict(peak < 1.5e6)}); adjusted Rand index {index:.3f}"
    )


def main() -> None:
    jobs = sys.argv[1:] or ["step", "million"]
    if jobs[0] == "write":
        table, groups = mixed_rows(1_000_000)
        table.to_csv(Path(jobs[1]) / "t.csv", index=False)
        np.save(Path(jobs[1]) / "groups.npy", groups)
        return
    print(machine(*["stepmix"] * ("step" in jobs)))
    if "million" in jobs:
        million()
    for shape in [(2_000, 12, 3), (100_000, 30, 8)] if "step" in jobs else []:
        step(*shape)


if __name__ == "__main__":
    main()
