"""A CSV of a million rows to labels and a report, beside a script of pandas and scikit-learn.

Both are timed as whole processes. The script is given K, and writes one column of labels. gaussmix
finds the groups, and writes every row with its probabilities, the model and the report.

    python benchmarks/csv_job.py [ROWS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import blobs, machine, seconds, verdict

D, K = 8, 8
PEER = """
import sys
import pandas as pd
from sklearn.mixture import GaussianMixture

table = pd.read_csv(sys.argv[1])
labels = GaussianMixture(int(sys.argv[2]), random_state=0).fit_predict(table)
pd.DataFrame({"cluster": labels}).to_csv("peer.csv", index=False)
"""


def main(n: int) -> None:
    print(machine("scikit-learn", "pandas"))
    with tempfile.TemporaryDirectory() as folder:

        def python(*words: str) -> None:
            subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)

        header = ",".join(f"c{j}" for j in range(D))
        np.savetxt(
            Path(folder, "t.csv"), blobs(n, D, K)[0], "%.6f", ",", header=header, comments=""
        )
        fit = "-m", "gaussmix", "fit", "t.csv", "-o", "out", "--force"
        # The better of two runs, since a first run may compile the kernels.
        ours = seconds(lambda: python(*fit), repeats=2)
        peer = seconds(lambda: python("-c", PEER, "t.csv", str(K)), repeats=2)
    print(f"{n:,} rows, d = {D}, K = {K}")
    print(f"gaussmix, labels and report:     {ours:6.2f} s")
    print(f"pandas and scikit-learn, labels: {peer:6.2f} s")
    print(f"ratio {peer / ours:.2f}, goal above 1: {verdict(ours < peer)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
