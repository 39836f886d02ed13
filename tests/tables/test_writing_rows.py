"""The user's cells come out as they went in, and never as formulas."""

import csv
import datetime
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_helpers import as_text, measure, saved, saved_book, sheet_rows

from gaussmix.io.tables import digits, writing

KEPT = ["007", "1e5", "-3.5", "+1", "-", "a,b", 'say "hi"', "张三", " pad ", "1234567890123456789"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =A1", "\t=A1", '=HYPERLINK("a","b")']


def table_with(texts):
    return [["=name", "x"], *([text, f"{i * i / 7:.3f}"] for i, text in enumerate(texts * 3))]


def rewrite(source, target, **hints):
    table, data = measure(source, **hints)
    form = writing.format_of(target, ["csv", "tsv", "txt", "xlsx", "parquet"])
    with writing.open_writer(target, form, table, data.positions, source) as writer:
        for rows in data.pieces():
            writer.write(rows, {"p": np.full(len(rows), 0.25)})
    return target


@pytest.mark.parametrize("extra", [[], ["two\r\nlines"]], ids=["copied", "rewritten"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_text_keeps_cells_and_defuses_formulas(delimiter, extra, tmp_path):
    rows = table_with([*FORMULAS, *KEPT, *["word"] * 80, *extra])
    out = rewrite(saved(tmp_path / "t.csv", as_text(rows, delimiter)), tmp_path / "o.csv")
    found = list(csv.reader(io.StringIO(out.read_bytes().decode(), ""), delimiter=delimiter))
    assert [row[:2] for row in found] == [
        ["'" * (text in [*FORMULAS, "=name"]) + text, x] for text, x in rows
    ]
    assert [row[2] for row in found] == ["p", *["0.25"] * (len(rows) - 1)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
def test_text_keeps_the_dialect(encoding, tmp_path):
    source = saved(tmp_path / "t.csv", "名;x\r\n甲;1,50\r\n乙;1.234,5\r\n".encode(encoding))
    out = rewrite(source, tmp_path / "o.csv", encoding=None if "sig" in encoding else encoding)
    assert out.read_bytes() == "名;x;p\r\n甲;1,50;0,25\r\n乙;1.234,5;0,25\r\n".encode(encoding)


def test_a_sheet_types_text_as_text(tmp_path):
    texts = [*FORMULAS, "007", "1e5", "1234567890123456789", "<r>&</r>", "http://a.b", *["w"] * 9]
    out = rewrite(saved(tmp_path / "t.csv", table_with(texts)), tmp_path / "o.xlsx")
    header, *rows = sheet_rows(out)
    assert header == ["=name", "x", "p"]
    assert rows == [[text, float(x), 0.25] for text, x in table_with(texts)[1:]]
    assert b"<f>" not in zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml")


def test_a_sheet_keeps_its_types(tmp_path):
    rows = [["007", True, 1.5], ["12", False, 2.75], ["=A1", True, 9.0]]
    out = rewrite(saved_book(tmp_path / "t.xlsx", s=[["id", "b", "x"], *rows]), tmp_path / "o.xlsx")
    found = sheet_rows(out)
    assert repr([row[:3] for row in found[1:]]) == repr(rows)


def test_parquet_keeps_its_types(tmp_path):
    days = [datetime.date(2024, 1, day) for day in (1, 5, 9)]
    frame = pd.DataFrame({"when": days, "s": ["007", None, "=1"], "x": np.float32([1.5, 0.1, 9])})
    frame.to_parquet(source := tmp_path / "t.parquet")
    found = pd.read_parquet(rewrite(source, tmp_path / "o.parquet"))
    pd.testing.assert_frame_equal(found, frame.assign(p=0.25))
    sheet = sheet_rows(rewrite(source, tmp_path / "o.xlsx"))
    assert [row[0] for row in sheet[1:]] == days


def test_parquet_keeps_its_index(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 0.1, 9]}, pd.Index([7, 3, 5], name="bird"))
    frame.to_parquet(source := tmp_path / "t.parquet")
    found = pd.read_parquet(rewrite(source, tmp_path / "o.parquet"))
    pd.testing.assert_frame_equal(found, frame.assign(p=0.25))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.floats(allow_nan=False) | st.floats(-2, 2) | st.floats(-1e8, 1e8), min_size=1))
def test_numbers_are_written_to_eight_decimals(values):
    counts = np.arange(len(values)) * 4999 - 1
    lines = digits.line_ends([counts, np.array(values)], ";", ",", "\r\n")
    for line, count, value in zip(lines, counts, values, strict=True):
        start, whole, real = line.removesuffix("\r\n").split(";")
        assert (start, whole) == ("", str(count))
        assert float(real.replace(",", ".")) == pytest.approx(value, abs=5.1e-9, rel=1e-11)
