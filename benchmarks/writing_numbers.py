"""The labels' columns as text, by `io.tables.digits` and by the library calls that it replaces.

python benchmarks/writing_numbers.py [ROWS]
"""

import io
import sys

import numpy as np
import pandas as pd
from common import machine, seconds

from gaussmix.io.tables import digits

K = 8


def main(n: int) -> None:
    print(machine("pandas"))
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(K, 0.1), n)
    table = np.c_[shares.argmax(axis=1), shares, 1 - shares.max(axis=1), rng.normal(-12, 2, n)]
    ways = {
        "gaussmix": lambda: digits.line_ends(list(table.T), ",", ".", "\n"),
        "pandas.to_csv": lambda: pd.DataFrame(table).round(digits.DECIMALS).to_csv(index=False),
        "numpy.savetxt": lambda: np.savetxt(io.StringIO(), table, f"%.{digits.DECIMALS}f", ","),
    }
    print(f"{n:,} rows of {table.shape[1]} numbers")
    for name, write in ways.items():
        print(f"{name:14} {seconds(write, repeats=2):6.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
