"""A text table, however it is saved, gives the same numbers or a message that names the cause."""

import csv
import gzip
import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from table_helpers import HEADER, NAMES, ROWS, VALUES, as_text, measure, saved

from gaussmix.columns import cells
from gaussmix.io.tables import text

TABLE = [HEADER, *ROWS]
CLEAN = as_text(TABLE)
LINES = CLEAN.splitlines(keepends=True)
TOTALS = [f"{total:.1f}" for total in np.nansum(VALUES, axis=0)]


def respelled(spell, columns=range(1, 5)):
    def row(cells):
        return [spell(c) if j in columns and c != "NA" else c for j, c in enumerate(cells)]

    return [HEADER, *map(row, ROWS)]


def grouped(thousands, point):
    return respelled(lambda c: f"{float(c):,g}".translate({44: thousands, 46: point}))


def with_cell(value, row=7, column=2):
    rows = [line.copy() for line in TABLE]
    rows[row - 1][column] = value
    return rows


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 50),
    "no final newline": CLEAN[:-1],
    "bom": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": as_text(TABLE, "\t"),
    "tabs and blanks": as_text(TABLE, "\t").replace("NA", ""),
    "bars": as_text(TABLE, "|"),
    "semicolons": as_text(TABLE, ";"),
    "aligned": "".join(" ".join(f"{cell:>20}" for cell in row) + "\n" for row in TABLE),
    "decimal commas": as_text(grouped("", ","), ";"),
    "decimal commas and tabs": as_text(grouped("", ","), "\t"),
    "decimal commas and spaces": as_text(grouped("", ","), " "),
    "quoted decimal commas": as_text(grouped("", ",")),
    "thousands commas": as_text(grouped(",", ".")),
    "thousands points": as_text(grouped(".", ","), ";"),
    "thousands spaces": as_text(grouped("\N{NARROW NO-BREAK SPACE}", ","), ";"),
    "thousands apostrophes": as_text(grouped("'", "."), ";"),
    "currency": as_text(respelled(lambda c: f"${float(c):,.2f}")),
    "percent": as_text(respelled(lambda c: f"{Decimal(c) * 100}%")),
    "units": as_text(respelled(lambda c: c + " mm", range(1, 4))),
    "exponents": as_text(respelled(lambda c: f"{float(c):E}")),
    "full-width digits": as_text(with_cell("".join(chr(ord(c) + 0xFEE0) for c in ROWS[5][2]))),
    "all quoted": as_text(TABLE, quoting=csv.QUOTE_ALL),
    "spaces after commas": as_text(TABLE, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "padded cells": CLEAN.replace(",", " , "),
    "title": "Penguins, Palmer Station\n\n" + CLEAN,
    "padded title": "Penguins,,,,\n,,,,\n" + CLEAN,
    "export details": "Rows,344\nExported,2024-01-31\nVersion,2\nScale,1\n\n" + CLEAN,
    "comments": "# field notes\n" + "".join(LINES[:90]) + "# day two\n" + "".join(LINES[90:]),
    "sep line": "sep=;\n" + as_text(TABLE, ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "group names": ",bill,,body,\n" + CLEAN,
    "units row": LINES[0] + ",mm,mm,mm,g\n" + "".join(LINES[1:]),
    "dashes for units": LINES[0] + ",-,-,,\n" + "".join(LINES[1:]),
    "numbers among words": as_text([HEADER, *(["plot 1 2 3 4 5 6 7 8 9 A", *r[1:]] for r in ROWS)]),
    "long cell": as_text(with_cell("x" * 200_000, row=330, column=0)),
    "blank rows": "".join([*LINES[:9], "\n", "   \n", ",,,,\n", *LINES[9:], ",,,,\n\n"]),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "totals": as_text([*TABLE, ["Total", *TOTALS]]),
    "footnote": CLEAN + "\nSource: Palmer LTER\n",
    "line break in a cell": as_text(with_cell("one\ntwo, three", column=0)),
    "inch mark": CLEAN.replace("Adelie", '5" Adelie', 1),
    "pandas index": as_text([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "r row names": as_text([HEADER, *([i + 1, *row] for i, row in enumerate(ROWS))], " "),
    "commas in quotes, among blanks": as_text([HEADER, *(["A, b", *r[1:]] for r in ROWS)], " "),
    "savetxt header": "# " + as_text(TABLE, " "),
    **{f"missing as {word!r}": CLEAN.replace("NA", word) for word in ["", "n/a", "#N/A", "?", "-"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_measurements(form, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    _, data = measure(saved(tmp_path / "t.csv", FORMS[form]))
    assert data.names == NAMES
    assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_without_a_header_the_first_row_is_data(delimiter, tmp_path):
    _, data = measure(saved(tmp_path / "t.txt", as_text(ROWS, delimiter)))
    assert data.names == ["x2", "x3", "x4", "x5"]
    assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2", "3", "4"],
        ["country", "2019", "2020", "2021", "2022"],
        ["种类", "喙长", "喙深", "鳍长", "体重"],
        ["espèce", "durée", "NA", "été", "2nd"],
    ],
)
def test_odd_names(names, tmp_path):
    _, data = measure(saved(tmp_path / "t.csv", [names, *ROWS]))
    assert data.names == names[1:]
    assert_array_equal(data.values, VALUES)


def test_a_title_as_wide_as_the_table(tmp_path):
    content = "Penguins, Palmer\n\n" + as_text(row[1:3] for row in TABLE)
    assert measure(saved(tmp_path / "t.csv", content))[1].names == NAMES[:2]


def test_repeated_names_are_told_apart(tmp_path):
    _, data = measure(saved(tmp_path / "t.csv", [["s", "a", "a", "a_2", ""], *ROWS]))
    assert data.names == ["a", "a_3", "a_2", "x5"]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\n1.5\n2.25\n7\n", [1.5, 2.25, 7]),
        ("1.5\n2.25\n7\n", [1.5, 2.25, 7]),
        ("x\n1,5\n2,25\n7,1\n", [1.5, 2.25, 7.1]),
        ("x\n1,5\n2\n7,1\n3\n", [1.5, 2, 7.1, 3]),
        ("mass\n1 500\n2 250\n7 100\n", [1500, 2250, 7100]),
        ('x\n"$1,500"\n"$2,250"\n700\n', [1500, 2250, 700]),
        ("x\n1.500\n2.250\n7.100\n", [1.5, 2.25, 7.1]),
    ],
)
def test_one_column(content, values, tmp_path):
    assert_array_equal(measure(saved(tmp_path / "t.csv", content))[1].values.T, [values])


@pytest.mark.parametrize(
    ("content", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_an_ambiguous_number_needs_the_option(content, point, comma, tmp_path):
    path = saved(tmp_path / "t.csv", f"a;b\n5;7\n{content};9\n3;2\n")
    with pytest.raises(ValueError, match=f"row 3.*'a'.*{content}.*--decimal"):
        measure(path)
    assert measure(path, decimal=".")[1].values[1, 0] == point
    assert measure(path, decimal=",")[1].values[1, 0] == comma


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_needs_the_option(encoding, tmp_path):
    path = saved(tmp_path / "t.csv", CLEAN.replace("body_mass_g", "体重").encode(encoding))
    with pytest.raises(ValueError, match="--encoding"):
        measure(path)
    assert measure(path, encoding=encoding)[1].names[-1] == "体重"


@pytest.mark.parametrize(
    "word", ["about 18", "<5", "18,7", "1.2.3", "18 mm", "inf", "1e999", "TRUE"]
)
@pytest.mark.parametrize("row", [2, 7, 345])
def test_a_stray_word_is_reported_with_its_row(word, row, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 3000)
    with pytest.raises(ValueError, match=f"row {row}: column 'bill_depth_mm'"):
        measure(saved(tmp_path / "t.csv", with_cell(word, row)))


@pytest.mark.parametrize("word", ["lost", "-999"])
def test_another_spelling_of_missing(word, tmp_path):
    _, data = measure(saved(tmp_path / "t.csv", CLEAN.replace("NA", word)), missing=[word])
    assert_array_equal(data.values, VALUES)


def test_totals_without_a_label_need_the_option(tmp_path):
    path = saved(tmp_path / "t.csv", [*TABLE, ["", *TOTALS]])
    with pytest.raises(ValueError, match=r"row 346 may hold the totals.*--skip-footer"):
        measure(path)
    assert_array_equal(measure(path, skip_footer=1)[1].values, VALUES)
    assert len(measure(path, skip_footer=0)[1].values) == 345


def test_the_header_row_can_be_given(tmp_path):
    path = saved(tmp_path / "t.csv", [[5, 3, 9, 1], *(row[1:] for row in ROWS)])
    assert len(measure(path)[1].values) == 345
    assert measure(path, header_row=1)[1].names == ["5", "3", "9", "1"]


def test_a_short_row_is_noted(tmp_path):
    table, data = measure(saved(tmp_path / "t.csv", CLEAN[:-6]))
    assert np.isnan(data.values[-1, -1])
    assert "row 345 has fewer cells" in table.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (LINES[0], "no rows"),
        ("a,b\nx,y\nz,w\n", "no column to fit"),
        (CLEAN + "Adelie,1,2,3,4,5\n" + LINES[1], "row 346 has 6 cells"),
        (CLEAN.replace("Gentoo", '"Gentoo', 1), "row 154: a quote is not closed"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-200], "cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not UTF-8"),
        ("x" * 9_000_000, "a line of over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(content, message, tmp_path):
    with pytest.raises(ValueError, match=re.escape(message)):
        measure(saved(tmp_path / "t.csv", content))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(cents, marks):
    written = f"{cents / 100:,.2f}".translate({44: marks[0], 46: marks[1]})
    assert cells.number(written).value(marks[1]) == cents / 100


def test_a_minus_sign_after_the_number(tmp_path):
    content = "pack;sum\n6-pack;1.200,50-\n4-pack;3,25\n12-pack;7,00-\n"
    _, data = measure(saved(tmp_path / "t.csv", content))
    assert (data.names, data.values[:, 0].tolist()) == (["sum"], [-1200.5, 3.25, -7])


@pytest.mark.parametrize("cell", [' "Adelie, male"', '5",6"'])
def test_quotes_inside_a_cell_do_not_hide_a_delimiter(cell, tmp_path):
    lines = [*LINES[:329], LINES[329].replace(ROWS[328][0], cell), *LINES[330:]]
    with pytest.raises(ValueError, match="row 330 has 6 cells"):
        measure(saved(tmp_path / "t.csv", "".join(lines)))
