"""Rows that sum up other rows are not data, and rows that only have such a word in them are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from table_helpers import HEADER, ROWS, VALUES, measure, saved, saved_book

from gaussmix.io.tables import text

SPECIES = np.array([row[0] for row in ROWS])
GROUPS = {name: np.flatnonzero(name == SPECIES) for name in dict.fromkeys(SPECIES.tolist())}


def line(label, values, function=np.nansum, digits=1):
    return [label, *(f"{value:.{digits}f}" for value in function(values, axis=0))]


def report(below=lambda name, values: [], above=lambda name, values: []):
    rows = [HEADER]
    for name, places in GROUPS.items():
        values = VALUES[places]
        rows += [*above(name, values), *(ROWS[i] for i in places), *below(name, values)]
    return rows


def statistics(name, values):
    functions = {"N": lambda v, axis: (v == v).sum(axis), "Mean": np.nanmean, "SD": np.nanstd}
    return [line(label, values, function) for label, function in functions.items()]


GRAND = line("Grand Total", VALUES)
REPORTS = {
    "as Excel writes them": [*report(lambda n, v: [line(f"{n} Total", v)]), GRAND],
    "bare": report(lambda n, v: [line("Total", v), [""] * 5]),
    "subtotal": [*report(lambda n, v: [line("Sub-total:", v, digits=0)]), GRAND],
    "German": report(lambda n, v: [line(f"{n} Ergebnis", v)]),
    "Chinese": report(lambda n, v: [line(f"{n}小计", v)]),
    "means": report(lambda n, v: [line(f"Average of {n}", v, np.nanmean)]),
    "one column": report(lambda n, v: [["Total", "", "", "", np.nansum(v[:, 3])]]),
    "one is stale": report(lambda n, v: [line("Total", v[9:] if n == "Gentoo" else v)]),
    "statistics at the end": [*report(), *statistics("", VALUES)],
}
SHEETS = {
    "statistics": report(statistics),
    "subtotals above": report(above=lambda n, v: [line(f"Total {n}", v)]),
    "grand total first": [HEADER, line("All", VALUES), *ROWS],
}


def assert_penguins(path):
    table, data = measure(path)
    assert_array_equal(data.values, VALUES)
    assert "totals" in table.all_notes()[0]
    labels = [row[0] for rows in data.pieces() for row in rows.cells()]
    assert labels == SPECIES.tolist()


@pytest.mark.parametrize("block", [700, 100_000])
@pytest.mark.parametrize("form", REPORTS)
def test_totals_below_their_rows(form, block, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    assert_penguins(saved(tmp_path / "t.csv", REPORTS[form]))


@pytest.mark.parametrize("form", SHEETS)
def test_totals_in_a_sheet(form, tmp_path):
    assert_penguins(saved_book(tmp_path / "t.xlsx", s=SHEETS[form]))


def test_a_label_in_a_column_of_numbers(tmp_path):
    rows = "2.5,1\n2.5,3\n2.5 Total,4\n4,7\n4,2\n4,3\n4 Total,12\n8,5\n8 Total,5\n"
    _, data = measure(saved(tmp_path / "t.csv", "dose,y\n" + rows))
    assert data.values[:, -1].tolist() == [1, 3, 7, 2, 3, 5]


@pytest.mark.parametrize(
    "rows",
    [report(lambda n, v: [line("", v)]), report(above=lambda n, v: [line(n, v)])],
    ids=["below", "as in a pivot table"],
)
def test_subtotals_without_a_label_are_named(rows, tmp_path):
    with pytest.raises(ValueError, match=r"row (2|154) is the sum of the rows beside it"):
        measure(path := saved(tmp_path / "t.csv", rows))
    assert len(measure(path, skip_footer=0)[1].values) == 347


def test_the_totals_can_be_kept(tmp_path):
    path = saved(tmp_path / "t.csv", REPORTS["German"])
    assert len(measure(path, skip_footer=0)[1].values) == 347


@pytest.mark.parametrize("name", ["Total", "Total Recall", "Mean Girls", "Average"])
@pytest.mark.parametrize("every", [5, 200])
def test_a_name_alone_makes_no_total(name, every, tmp_path):
    rows = [[name if i % every == 2 else row[0], *row[1:]] for i, row in enumerate(ROWS)]
    table, data = measure(saved(tmp_path / "t.csv", [HEADER, *rows]))
    assert_array_equal(data.values, VALUES)
    assert not table.all_notes()


@pytest.mark.parametrize("width", [1, 2, 4])
def test_small_counts_are_not_taken_for_totals(width, tmp_path):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        ratings, counts = rng.choice(["Poor", "Average", "Good"], 60), rng.poisson(2, (60, width))
        rows = [[rating, *row] for rating, row in zip(ratings, counts.tolist(), strict=True)]
        _, data = measure(saved(tmp_path / "t.csv", [["rating", *"abcd"[:width]], *rows]))
        assert_array_equal(data.values, counts)


def test_a_state_beside_a_total_is_data(tmp_path):
    rows = "ND,1.5\nSD,2\nTotal,3.5\nOR,4\nSE,1\nTotal,5\nFI,3\nMax,6\nGrand total,17.5\n"
    _, data = measure(saved(tmp_path / "t.csv", "where,x\n" + rows))
    assert data.values[:, 0].tolist() == [1.5, 2, 4, 1, 3, 6]
