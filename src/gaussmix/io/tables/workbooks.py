"""xlsx, xls and ods workbooks."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gaussmix.columns import cells
from gaussmix.io.tables.layout import FAR, HEAD_ROWS, find_table
from gaussmix.io.tables.sheet_xml import Merge, Survey, survey_workbook
from gaussmix.io.tables.table import Cells, FileHints, Piece, TableFile, listed


@dataclass
class _Sheet(Cells):
    blank: set[int]  # the numbers of the rows that hold nothing, which are not among `rows`


def _spread(rows: dict[int, list[Any]], merges: list[Merge], left: int) -> None:
    """Give a merged cell's value to each of its rows, and a number to each of its columns too.

    Text stays in its first column, so that a title or a footnote is still one cell. A row or a
    column that merges only make taller or wider, and that has nothing of its own, gets nothing.
    """
    if not merges or not rows:
        return
    width = len(next(iter(rows.values())))
    used = [j for j in range(width) if not all(cells.is_blank(row[j]) for row in rows.values())]
    last, tops = max(rows), {}
    for (top, first), (bottom, end) in merges:
        j = first - left
        if top not in rows or not 0 <= j < width or cells.is_blank(value := rows[top][j]):
            continue
        across = used[bisect_left(used, j) : bisect_right(used, end - left)]
        for i in range(top, min(bottom, last + FAR) + 1):
            if i not in rows:
                rows[i], tops[i] = [""] * width, top
            elif i > top and not cells.is_blank(rows[i][j]) and rows[i][j] != value:
                break  # in the ods files that pandas writes, a merge runs on over the next
            for k in across if cells.form(value) == "number" else [j]:
                rows[i][k] = value if cells.is_blank(rows[i][k]) else rows[i][k]
    rows.update({i: [] for i, top in tops.items() if rows[i] == rows[top]})


def _rows(book: Any, name: str, source: str, survey: Survey) -> _Sheet:
    ods = survey.ods_merges
    sheet = book.get_sheet_by_name(name, load_merged_cells=ods is None)
    top, left = sheet.start or (0, 0)
    rows = {i: row for i, row in enumerate(sheet.to_python(), top) if not _is_blank(row)}
    _spread(rows, sheet.merged_cell_ranges if ods is None else ods[name], left)
    kept = sorted(i for i in rows if rows[i])
    blank = {i + 1 for i in range(max(rows, default=0)) if i not in rows}
    return _Sheet(source, np.array(kept, int) + 1, [rows[i] for i in kept], blank)


def _is_blank(row: list[Any]) -> bool:
    return row.count("") == len(row) or all(map(cells.is_blank, row))


def _is_data(row: list[Any]) -> bool:
    return len(row) - row.count("") > 2 or any(cells.form(cell) == "number" for cell in row)


def _choose(book: Any, source: str, asked: str | None, survey: Survey) -> tuple[_Sheet, list[str]]:
    """The sheet asked for, or else the first that holds a table rather than a few notes."""
    names = book.sheet_names
    if asked is not None:
        known = {str(i + 1): name for i, name in enumerate(names)}
        known |= {name.strip().casefold(): name for name in names}
        if (name := known.get(asked.strip().casefold())) is None:
            raise ValueError(f"--sheet: {source} has no sheet {asked!r}; it has {listed(names)}.")
        return _rows(book, name, source, survey), []
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = {name: _rows(book, name, source, survey) for name in shown or names}
    sizes = {name: sum(_is_data(row) for row in sheet.rows[:100]) for name, sheet in sheets.items()}
    tables = [name for name, size in sizes.items() if 5 * size >= max(sizes.values())]
    if not tables:
        raise ValueError(f"{source} has no sheets.")
    note = f"Read the sheet {tables[0]}; --sheet chooses another, such as {listed(tables[1:])}."
    return sheets[tables[0]], [note] if len(tables) > 1 else []


def open_workbook(path: Path, source: str, hints: FileHints) -> TableFile:
    survey = survey_workbook(path, source)
    try:
        with (
            survey.trimmed or path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            sheet, notes = _choose(book, source, hints.sheet, survey)
    except CalamineError as error:
        raise ValueError(f"{source} cannot be read as a workbook: {error}.") from None

    def body(table: TableFile, start: int) -> Iterator[Piece]:
        yield sheet.part(slice(np.searchsorted(sheet.numbers, start), None))

    head = sheet.part(slice(HEAD_ROWS + max(hints.header_row or 0, 0)))
    table, top = find_table(head, "workbook", hints, body)
    table.skip("blank", source, (i for i in sheet.blank if i > (top or sheet.numbers[0])))
    table.notes += notes
    if survey.strays:
        table.note(f"Skipped stray cells, far from any table: {listed(survey.strays)}.")
    if survey.formulas:
        table.note(
            f"{survey.formulas:,} formulas have no saved value, and are read as text; to have "
            "them worked out, open the workbook in a spreadsheet and save it."
        )
    return table
