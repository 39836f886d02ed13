"""A sweep over K = 1 to 6 beside StepMix's, on a table of categorical answers with blanks.

python benchmarks/latent_classes.py TABLE.csv [NUMBER_OF_ITEMS]

StepMix runs with its default single start, and with the ten starts that a paper would use.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import machine, seconds, verdict
from stepmix.stepmix import StepMix

from gaussmix import TableMixture, select

COUNTS = range(1, 7)


def main() -> None:
    print(machine("stepmix"))
    X = pd.read_csv(sys.argv[1]).iloc[:, : int(sys.argv[2]) if sys.argv[2:] else None]
    model = TableMixture(kinds=dict.fromkeys(X, "category"), smoothing=0)
    ours = select(X, COUNTS, estimator=model).classes(X)["log_likelihood"].to_numpy()
    took = seconds(lambda: select(X, COUNTS, estimator=model).classes(X))
    print(f"gaussmix: {took:.2f} s; log-likelihoods {ours.round(1)}")
    codes = X.apply(lambda column: column.astype("category").cat.codes).where(X.notna())
    for starts in 1, 10:
        options = {"measurement": "categorical_nan", "progress_bar": 0, "random_state": 0}
        start = time.perf_counter()
        fits = [StepMix(k, n_init=starts, **options).fit(codes) for k in COUNTS]
        ratio = (time.perf_counter() - start) / took
        behind = ours - np.array([fit.score(codes) * len(X) for fit in fits])
        print(
            f"StepMix, {starts} starts: {ratio:.1f} times as long ({verdict(ratio >= 20)}); "
            f"behind by {behind.round(1)}"
        )


if __name__ == "__main__":
    main()
