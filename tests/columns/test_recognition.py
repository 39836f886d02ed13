"""Which kind each column is taken for, and which are left out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussmix import TableMixture
from gaussmix.columns.hints import Hints
from gaussmix.columns.histogram import Histogram
from gaussmix.columns.reading import read
from gaussmix.columns.sources import Frames

N = 600
RNG = np.random.default_rng(0)
SIZE = RNG.normal(50, 5, N)


def schema(name, values, **hints):
    frame = pd.DataFrame({"size": SIZE, name: values})
    return read(Frames(frame), list(frame), Hints(**hints))


def with_code(values, code, rows=30):
    return np.r_[np.full(rows, code), values[rows:]]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("age", RNG.integers(18, 80, N), "measurement"),
        ("balance", RNG.normal(0, 300, N), "measurement"),
        ("spend", RNG.lognormal(4, 1, N).round(2), "amount"),
        ("bonus", RNG.normal(900, 90, N) * (RNG.random(N) < 0.6), "amount"),
        ("x", RNG.beta(2, 1, N), "share"),
        ("done %", RNG.uniform(20, 90, N).round(), "share"),
        ("x", RNG.poisson(1.5, N), "count"),
        ("x", RNG.negative_binomial(1, 0.1, N), "count"),
        ("x", RNG.integers(1, 6, N), "rating"),
        ("x", RNG.integers(0, 11, N), "rating"),
        ("x", RNG.integers(1, 11, N) / 2, "rating"),
        (
            "x",
            pd.Categorical(RNG.choice(["lo", "mid", "hi"], N), ["lo", "mid", "hi"], True),
            "rating",
        ),
        ("x", RNG.choice(["car", "bus", "bike"], N), "category"),
        ("x", RNG.choice(["1", "2", "3", "4+"], N), "rating"),
        ("x", RNG.choice(["1 Yes", "2 No"], N), "category"),
        ("x", RNG.choice(["<=50K", ">50K"], N), "category"),
        ("x", ["4 or more"] * 3 + [*map(str, RNG.integers(4, size=N - 3))], "rating"),
        ("x", RNG.choice(["7B", "7D", "8D", "8E"], N), "category"),
        ("x", RNG.choice([f"{n}{c}" for n in range(30, 42, 2) for c in "DEH"], N), "category"),
        ("x", RNG.choice(["3m", "6m", "14d"], N), "category"),
        ("cigs_day", RNG.geometric(0.15, N).clip(1, 32) - 1, "count"),
        ("Hours a week", RNG.integers(1, 53, N), "measurement"),
        ("Hours worked", [f"{6 + i % 5}:{i % 60:02}" for i in range(N)], "measurement"),
        ("Region", RNG.integers(1, 6, N), "category"),
        ("ECG code", RNG.integers(7, size=N), "category"),
        ("Age group", RNG.choice(["young", "old"], N), "category"),
        ("x", RNG.choice(["Yes", "y", "no ", "N"], N), "yes/no"),
        ("x", RNG.random(N) < 0.3, "yes/no"),
        ("x", RNG.integers(1, 3, N), "yes/no"),
        ("x", [f"${value:,.2f}" for value in RNG.lognormal(7, 1, N)], "amount"),
        ("x", ["<1.5" if v < 1.5 else f"{v:.1f}" for v in RNG.lognormal(1, 1, N)], "amount"),
    ],
)
def test_kinds(name, values, kind):
    assert schema(name, values).columns[1].kind == kind


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x", [f"C{i}" for i in range(N)], "identifier"),
        ("x", np.arange(N), "identifier"),
        ("Student ID (required)", RNG.integers(10**5, size=N), "identifier"),
        ("card", RNG.integers(10**9, 10**10, N), "identifier"),
        ("x", pd.date_range("2020", periods=N), "date"),
        ("x", RNG.choice(["2024-01-31", "2023-12-01"], N), "date"),
        ("x", [f"The parcel came {i} days late, and it was wet." for i in range(N)], "free text"),
        ("x", [f"town {i % 250}" for i in range(N)], "over 200 levels"),
        ("x", ["a", " A"] * (N // 2), "constant"),
        ("x", [None] * N, "empty"),
        ("Species", RNG.choice(["cat", "dog"], N), "class label"),
    ],
)
def test_left_out(name, values, reason):
    assert schema(name, values).left_out == {name: reason}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (with_code(SIZE, -999), (-999,)),
        (with_code(SIZE, 9999), (9999,)),
        (with_code(SIZE, 999.9), (999.9,)),
        (with_code(RNG.lognormal(10, 1, N), -999), (-999,)),
        (with_code(RNG.integers(300, size=N), -1), (-1,)),
        (with_code(RNG.integers(1, 6, N), 9), (9,)),
        (with_code(with_code(RNG.integers(11, size=N), 98, 20), 99, 10), (98, 99)),
        (with_code(RNG.integers(18, 95, N), 99, 5), ()),
        (with_code(SIZE, 9999, 1), ()),
        (with_code(SIZE, 5000), ()),
        (RNG.choice([9, 29, 99], N), ()),
        (RNG.integers(-1, 2, N), ()),
        (RNG.integers(1, 10, N), ()),
        (RNG.choice([4, 5, 6, 8], N), ()),
        (RNG.choice([4, 5, 7], N), ()),
        (RNG.choice([0, 1, 2, 3, 4, 5, 7], N), ()),
        (with_code(RNG.integers(93, 100, N), 88), ()),
        (with_code(RNG.integers(1, 8, N), 9), (9,)),
        (with_code(RNG.integers(1, 6, N), -1, 6), (-1,)),
        (with_code(RNG.choice([1, 2, 4, 5], N), 99), (99,)),
        (with_code(RNG.choice([0, 25, 50, 75, 100], N), -99), (-99,)),
        (np.r_[[66, 77, 99] * 10, RNG.integers(11, size=N - 30)], (66, 77, 99)),
        (with_code(with_code(SIZE, -999), -1234, 1), (-999,)),
        (with_code(SIZE, -999.25), (-999.25,)),
        (with_code(SIZE, 9.96921e36), (9.96921e36,)),
        (with_code(RNG.choice(["Agree", "Disagree"], N).astype(object), "-99"), (-99,)),
    ],
)
def test_missing_codes(values, codes):
    assert schema("x", values).columns[1].codes == codes


def test_a_code_can_be_declared_real():
    column = schema("x", with_code(SIZE, 9999), real=("9999",)).columns[1]
    assert (column.codes, column.high) == ((), 9999)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Basic", "basic ", "Basic", "PLUS", "n/a", ""], ("Basic", "PLUS")),
        (["None", "Mild", "Severe"], ("Mild", "None", "Severe")),
        (["+", "-"], ("+", "-")),
        (["EU", "NA", "APAC"], ("APAC", "EU", "NA")),
    ],
)
def test_levels(cells, levels):
    assert schema("x", cells * (N // len(cells))).columns[1].levels == levels


def test_a_kind_overrides_the_values():
    X = pd.DataFrame({"id": np.arange(N), "floor": np.arange(N) % 5, "size": SIZE})
    kinds = {"id": "auto", "floor": "category", "size": "ignore"}
    model = TableMixture(kinds=kinds).fit(X)
    assert model.kinds_ == {"id": "measurement", "floor": "category"}
    assert model.left_out_ == {"size": "ignored"}


@pytest.mark.parametrize(
    ("values", "kinds", "words"),
    [
        (SIZE, {"y": "count"}, "not a column"),
        (SIZE, {"x": "number"}, "must be one of"),
        (SIZE, {"x": "count"}, "holds fractions"),
        (-SIZE, {"x": "amount"}, "it holds -"),
        (["a", "b"] * 300, {"x": "measurement"}, "where a number is needed"),
        ([*map(str, SIZE[1:]), "oops"], {}, "holds 'oops'"),
        ([*SIZE[1:], np.inf], {}, "infinity"),
        (["a"] * N, {}, r"no column to fit.*x \(constant\)"),
    ],
)
def test_refusals(values, kinds, words):
    with pytest.raises(ValueError, match=words):
        TableMixture(kinds=kinds).fit(pd.DataFrame({"x": values}))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 19_999), st.integers(0, 3))
def test_histograms_of_chunks_keep_the_ends_the_zeros_and_the_step(cut, places):
    values = np.random.default_rng(cut).normal(0, 3000, 20_000).round(places).clip(0)
    both = Histogram.of(values[:cut]) + Histogram.of(values[cut:])
    assert (both.total, both.at(0), both.step) == (20_000, (values == 0).sum(), 1 / 10**places)
    assert (both.values[1], both.values[-1]) == (values[values > 0].min(), values.max())
