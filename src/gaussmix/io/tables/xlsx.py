"""Write a table as a workbook. Text is typed as text, so that it is never a formula."""

import datetime
import math
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from gaussmix.checks import Array
from gaussmix.columns.cells import as_text
from gaussmix.io.tables.digits import rounded
from gaussmix.io.tables.table import Piece, TableFile
from gaussmix.limits import SHEET_COLUMNS, SHEET_ROWS

_DATES = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class SheetWriter:
    def __init__(self, book: Any, table: TableFile) -> None:
        self.book = book
        self.sheet, self.table, self.row = self.book.add_worksheet(), table, 0
        self.dates = {kind: self.book.add_format({"num_format": f}) for kind, f in _DATES.items()}
        # Text becomes a number only if nothing is lost: not 007, nor a 16-digit card number.
        mark = re.escape(table.decimal or ".")
        self.number = re.compile(
            rf"-?(0|[1-9][0-9]{{0,14}})({mark}[0-9]+([eE][-+]?[0-9]{{1,2}})?)?"
        )

    def _put(self, j: int, cell: Any, style: Any = None) -> int:
        sheet, at = self.sheet, (self.row, j)
        if isinstance(cell, bool):
            return sheet.write_boolean(*at, cell)
        if (isinstance(cell, float) and math.isfinite(cell)) or (
            isinstance(cell, int) and abs(cell) < 10**15
        ):
            return sheet.write_number(*at, cell)
        for kind, date_style in self.dates.items():
            if isinstance(cell, kind):
                return sheet.write_datetime(*at, cell, date_style)
        text = as_text(cell)
        if self.row and self.table.kind == "text" and self.number.fullmatch(text):
            return sheet.write_number(*at, float(text.replace(",", ".")))
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter takes this for markup
            return sheet.write_rich_string(*at, text[:1], text[1:2], text[2:])
        return sheet.write_string(*at, text, style) if text else 0

    def _line(self, row: list[Any], style: Any = None) -> None:
        if any([self._put(j, cell, style) for j, cell in enumerate(row)]):  # noqa: C419
            raise ValueError(
                f"A sheet holds {SHEET_ROWS:,} rows, {SHEET_COLUMNS:,} columns and 32,767 "
                "characters a cell, which is too few for this table; write it as csv."
            )
        self.row += 1

    def write(self, rows: Piece, added: Mapping[str, Array]) -> None:
        if not self.row:
            header = [*(self.table.header or self.table.names), *added]
            for j, name in enumerate(header):
                self.sheet.set_column(j, j, min(max(len(name) + 2, 12), 40))
            self.sheet.freeze_panes(1, 0)
            self._line(header, self.book.add_format({"bold": True}))
        for row, *rest in zip(rows.cells(), *map(rounded, added.values()), strict=True):
            self._line([*row, *rest])


@contextmanager
def open_sheet(path: Path, table: TableFile) -> Iterator[SheetWriter]:
    """The workbook is put together only if the work succeeds. Its parts are always removed."""
    with tempfile.TemporaryDirectory("", ".scratch-", path.parent) as parts:
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        writer = SheetWriter(xlsxwriter.Workbook(path, options | {"tmpdir": parts}), table)
        with closing(writer.sheet.row_data_fh):
            yield writer
            try:
                writer.book.close()
            except FileCreateError as error:
                raise error.args[0] from None
