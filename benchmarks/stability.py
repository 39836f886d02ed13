"""How well `stability_` foretells what fresh fits to resampled rows give.

    python benchmarks/stability.py [TABLE.csv ...]

With no table, it uses scikit-learn's and some generated ones. Columns named `label` are left out.
"""

import sys

import numpy as np
import pandas as pd
from common import blobs, machine
from sklearn import datasets
from sklearn.metrics.cluster import contingency_matrix

from gaussmix import MixtureClustering

REFITS, SHARE, MOST_ROWS = 4, 0.8, 2000


def compared(frame: pd.DataFrame, k: int | str) -> pd.DataFrame:
    """Each cluster's stated stability, and its mean Jaccard index with the refits' best match."""
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
    model, found = MixtureClustering(k).fit(frame), []
    kept = model.labels_ >= 0
    for seed in range(1, REFITS + 1 if model.n_clusters_ > 1 else 0):
        refit = MixtureClustering(k, random_state=seed)
        refit.fit(frame.sample(frac=SHARE, random_state=seed))
        shared = contingency_matrix(model.labels_[kept], refit.predict(frame)[kept])
        found.append((shared / (shared.sum(0) + shared.sum(1, keepdims=True) - shared)).max(1))
    stated = model.stability_[np.unique(model.labels_[kept])]
    return pd.DataFrame({"stated": stated, "found": np.mean(found, axis=0)} if found else {})


def main() -> None:
    frames = [pd.read_csv(path).filter(regex="^(?!label)") for path in sys.argv[1:]]
    loaders = datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer
    frames = frames or [
        *(load(as_frame=True).data for load in (*loaders, datasets.load_diabetes)),
        *(pd.DataFrame(blobs(600, d, 5, apart)[0]) for d in (2, 6) for apart in (0.5, 1, 2, 4)),
    ]
    table = pd.concat([compared(frame, k) for frame in frames for k in ("auto", 4)])
    print(machine())
    print(
        f"{len(table)} clusters: stated {table.stated.mean():.2f}, found {table.found.mean():.2f}"
    )
    print(f"mean error {(table.stated - table.found).abs().mean():.2f}", end=", ")
    print(f"correlation {table.stated.corr(table.found):.2f}")


if __name__ == "__main__":
    main()
