"""Which columns count as measurements."""

import numpy as np
import pandas as pd
import pytest
from table_helpers import measure, saved, saved_book

from gaussmix.io.tables import text

N, RNG = 200, np.random.default_rng(0)
WHOLE = RNG.integers(18, 80, N)


def read_with(tmp_path, name, column):
    rows = zip(np.linspace(0, 1, N) ** 2, column, strict=True)
    return measure(saved(tmp_path / "t.csv", [["size", name], *rows]))[1]


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("town", ["Oslo", "Rome"] * 100, "text"),
        ("member", ["TRUE", "FALSE"] * 100, "text"),
        ("seat", ["12", "aisle", "window", "deck"] * 50, "text"),
        ("berth", [*map(str, range(80)), *["aisle"] * 120], "text"),
        ("joined", ["2024-01-31", "2023-12-01"] * 100, "date"),
        ("joined", ["31.01.2024", "01.12.2023"] * 100, "date"),
        ("Order Date", 45_000 + WHOLE, "date"),
        ("Month", WHOLE % 12 + 1, "date"),
        ("CustomerID", RNG.integers(10**6, size=N), "identifier"),
        ("客户编号", RNG.integers(10**6, size=N), "identifier"),
        ("custid", RNG.integers(10**6, size=N), "identifier"),
        ("Tel", RNG.integers(10**9, 10**10, N), "identifier"),
        ("Mobile", RNG.integers(10**9, 10**10, N), "identifier"),
        ("__index_level_0__", RNG.integers(10**6, size=N), "row index"),
        ("Unnamed: 0", WHOLE, "row index"),
        ("index", RNG.permutation(10**6)[:N], "identifier"),
        ("Fiscal Year", 1950 + WHOLE, "date"),
        ("Birth month", WHOLE % 12 + 1, "date"),
        ("Day of week", WHOLE % 7, "date"),
        ("shipped", 20_240_000 + (WHOLE % 12 + 1) * 100 + WHOLE % 28 + 1, "date"),
        ("period", 202_300 + WHOLE % 12 + 1, "date"),
        ("ZIP5", RNG.integers(1000, 99_999, N), "identifier"),
        ("Phone 2", RNG.integers(10**9, 10**10, N), "identifier"),
        ("Region code", WHOLE, "identifier"),
        ("Postal code", RNG.integers(1000, 99_999, N), "identifier"),
        ("Invoice", 536_000 + WHOLE * 7, "identifier"),
        ("Invoice No", WHOLE, "identifier"),
        ("Subject", WHOLE % 30, "identifier"),
        ("Policy number", RNG.integers(10**6, size=N), "identifier"),
        ("Beleg", np.sort(RNG.permutation(1500)[:N]) + 536_000, "identifier"),
        ("Proband", RNG.permutation(1500)[:N], "identifier"),
        ("agent", [f"{n:03}" for n in WHOLE], "identifier"),
        ("sample", [*range(1, 101)] * 2, "identifier"),
        ("case", RNG.permutation(N) + 1000, "identifier"),
        ("label", WHOLE % 3, "class label"),
        ("smoker", WHOLE % 2, "two values"),
        ("site", [7] * N, "constant"),
        ("remark", [""] * N, "empty"),
    ],
)
def test_left_out(name, column, reason, tmp_path):
    data = read_with(tmp_path, name, column)
    assert (data.names, data.left_out) == (["size"], {name: reason})


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("age", WHOLE),
        ("age", np.sort(WHOLE)),
        ("lipid", WHOLE),
        ("index", WHOLE),
        ("item1", WHOLE % 5 + 1),
        ("YearBuilt", 1900 + WHOLE),
        ("Year of birth", 1900 + WHOLE),
        ("minutes on mobile", WHOLE),
        ("body mass index", WHOLE),
        ("NO", WHOLE / 10),
        ("number of visits", WHOLE % 9),
        ("day", WHOLE),
        ("income", RNG.permutation(10**5)[:N]),
        ("Lines of code", RNG.integers(1000, 9999, N)),
        ("lines_of_code", WHOLE),
        ("Dead code", RNG.integers(50, 900, N)),
        ("Minutes on phone", RNG.integers(1, 300, N)),
        ("Phone", RNG.integers(1, 300, N)),
        ("Invoice", RNG.lognormal(6, 1, N).astype(int)),
        ("Revenue per customer", RNG.integers(10_000, 99_999, N)),
        ("Number of employees", RNG.permutation(10**5)[:N]),
        ("price index", RNG.permutation(10**4)[:N]),
        ("Sales to date", 45_000 + WHOLE),
        ("Students per class", WHOLE),
        ("Sales target", RNG.integers(100, 900, N)),
        ("Visits last month", WHOLE % 12 + 1),
        ("Miles per year", 1900 + WHOLE),
        ("first year salary", WHOLE * 1000),
        ("week", WHOLE % 19 + 24),
        ("wavelength", np.arange(400, 400 + 2 * N, 2)),
        ("cases so far", np.cumsum(WHOLE % 9 + 1)),
        ("late starter", [""] * 150 + [*WHOLE[:50]]),
        ("late mover", [0] * 150 + [*WHOLE[:50]]),
    ],
)
def test_kept(name, column, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1000)
    assert read_with(tmp_path, name, column).names == ["size", name]


FRAME = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
INDEXED = {
    "filtered and sorted": FRAME.sort_values("b").query("b > 0"),
    "joined": pd.concat([FRAME[::3], FRAME[::4]]),
    "times": FRAME.set_index(np.arange(N) / 4),
    "two levels": FRAME.set_index([WHOLE, WHOLE[::-1]]),
    "named": FRAME.set_index(pd.Index(RNG.permutation(3000)[:N], name="subject")),
}


@pytest.mark.parametrize("form", INDEXED)
def test_a_pandas_index_is_left_out(form, tmp_path):
    frame = INDEXED[form]
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    rows = frame.reset_index().to_numpy().tolist()
    saved_book(tmp_path / "t.xlsx", s=[[*frame.index.names, "a", "b"], *rows])
    for name in "t.csv", "t.parquet", "t.xlsx":
        data = measure(tmp_path / name)[1]
        assert (data.names, len(data.values)) == (["a", "b"], len(frame))


@pytest.mark.parametrize("name", ["a", None])
def test_the_index_of_a_series_is_left_out(name, tmp_path):
    series = pd.Series(WHOLE, WHOLE[::-1], name=name)
    series.to_csv(tmp_path / "t.csv")
    assert measure(tmp_path / "t.csv")[1].values[:, 0].tolist() == series.tolist()


def test_a_first_column_of_measurements_needs_no_name(tmp_path):
    FRAME.rename(columns={"a": ""}).to_csv(tmp_path / "t.csv", index=False)
    assert measure(tmp_path / "t.csv")[1].names == ["x1", "b"]
