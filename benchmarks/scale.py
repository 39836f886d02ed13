"""Data past memory: python benchmarks/scale.py FOLDER (which needs 3.3 GB of free disk)

Fits and labels rows from disk, sorted by cluster; runs `partial_fit`; and, if Dask is installed,
compares two workers with two threads.
"""

import argparse
import pickle
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from common import blobs, machine, peak_private_megabytes, step_seconds
from em_step import start
from scipy.spatial.distance import cdist

from gaussmix import GaussianMixture
from gaussmix.data.block import Block

K, D, CHUNK = 16, 8, 625_000


def from_disk(folder: Path, n: int) -> float:
    rng, centres = np.random.default_rng(0), blobs(1, D, K, 10.0)[1]
    X = np.lib.format.open_memmap(folder / "rows.npy", "w+", np.float32, (n, D))
    for first in range(0, n, CHUNK):
        X[first : first + CHUNK] = centres[first * K // n] + rng.standard_normal((CHUNK, D), "f")
    X.flush()
    X, model = np.load(folder / "rows.npy", mmap_mode="r"), GaussianMixture(K)

    def job() -> None:
        model.fit(X)
        with (folder / "labels").open("wb") as file:
            for first in range(0, n, CHUNK):
                model.predict(X[first : first + CHUNK]).astype(np.uint8).tofile(file)

    began = time.perf_counter()
    peak, took = peak_private_megabytes(job), time.perf_counter() - began
    print(
        f"{n:,} rows: {took:.1f} s, {peak:.0f} MB private; largest errors: "
        f"mean {cdist(centres, model.means_).min(axis=1).max():.4f}, "
        f"covariance {np.abs(model.covariances_ - np.eye(D)).max():.4f}, "
        f"weight {np.abs(model.weights_ - 1 / K).max():.6f}"
    )
    return took


def online() -> None:
    X = blobs(1_000_000, D, K, 6.0)[0]
    batch = GaussianMixture(K).fit(X).score(X)
    for size in (200, 1000, 10_000):
        model = GaussianMixture(K)
        for first in range(0, len(X), size):
            model.partial_fit(X[first : first + size])
        print(f"partial_fit in chunks of {size:,}: {batch - model.score(X):.4f} a row below fit")


def workers() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster

    from gaussmix.model import passes

    X, centres = blobs(20_000_000, D, K)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        rng = da.random.default_rng(0)
        labels = rng.integers(K, size=len(X), chunks=1_000_000)
        means = labels.map_blocks(
            centres.__getitem__, new_axis=1, chunks=(1_000_000, D), dtype=float
        )
        lazy = (means + rng.normal(size=X.shape, chunks=(1_000_000, D))).persist()
        model = GaussianMixture(**start("full", centres), n_jobs=2)
        threads, dask = step_seconds((model, X), (model, lazy), rounds=2)
    mix = model.fitted_.prepared
    out, back = (len(pickle.dumps(each)) for each in (mix, passes.accumulate(mix, Block(X[:9]))))
    print(f"A step on 20,000,000 rows: {threads:.2f} s on two threads, {dask:.2f} s on two workers")
    print(f"  {out:,} bytes of parameters out to each worker; {back:,} back from each block")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(machine())
    GaussianMixture(2).fit(blobs(50_000, D, 2)[0].astype(np.float32))  # compile
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as folder:
        small, large = (from_disk(Path(folder), n) for n in (10_000_000, 100_000_000))
    print(f"Ten times the rows take {large / small:.1f} times as long")
    online()
    if find_spec("distributed"):
        workers()


if __name__ == "__main__":
    main()
