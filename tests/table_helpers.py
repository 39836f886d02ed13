"""What the tests of tables and their commands share."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from python_calamine import CalamineWorkbook

from gaussmix.cli import run
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.io.tables.reading import open_table
from gaussmix.io.tables.table import FileHints

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "examples" / "penguins.csv"
HEADER, *ROWS = csv.reader(PENGUINS.read_text().splitlines())
NAMES = HEADER[1:]
VALUES = np.array([[cell.replace("NA", "nan") for cell in row[1:]] for row in ROWS], float)
QUICK = ["--covariance", "full", "--no-report"]


def as_text(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def saved(path, content):
    """Write bytes, text, or rows of cells."""
    content = content if isinstance(content, str | bytes) else as_text(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def saved_book(path, **sheets):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return path


def sheet_rows(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def measure(path, plain=True, **hints):
    """A file's table, and what a Gaussian model reads of it or, unless `plain`, any other."""
    table = open_table([path], FileHints(**hints), path.parent)
    opened = OpenTable([path], table, FileHints(**hints), path.parent)
    rows, schema = opened.read(Choosing(), plain=plain)
    values = opened.cells(rows, schema).cells
    found = {"names": schema.names, "left_out": schema.left_out, "schema": schema, "values": values}
    found["pieces"] = lambda: (piece for piece, _ in rows.pieces(len(values)))
    return table, SimpleNamespace(**found, positions=opened.plain_numbers(schema))


def command(*words):
    """The exit code, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = run([str(word) for word in words])
    return code, out.getvalue(), err.getvalue()


def printed(*words):
    code, out, err = command(*words)
    assert code == 0, err
    return out


def summary(*words):
    return json.loads(printed(*words, "--json"))


def refusal(*words):
    """The one line with which a command fails."""
    code, out, err = command(*words)
    assert code != 0
    assert not out
    (line,) = [line for line in err.splitlines() if "compiling" not in line]
    return line


def two_groups(n, d=2, seed=0):
    """Rows sorted by group, and their groups."""
    groups = np.arange(n) * 2 // n
    return np.random.default_rng(seed).normal(size=(n, d)) + 8 * groups[:, None], groups
