"""Where the cells of an xlsx or ods file lie, found before Calamine reads it.

Calamine fills in the rectangle around a sheet's values, however few they are, and ends the process
if that is too large. So stray cells are taken out first, and the rectangle is measured.
"""

import io
import re
import zipfile
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np
from xlsxwriter.utility import xl_rowcol_to_cell

from gaussmix.checks import Array
from gaussmix.io.tables.guards import undamaged
from gaussmix.io.tables.layout import FAR
from gaussmix.limits import SHEET_CELLS, SPARSE_SHEET_CELLS

Merge = tuple[tuple[int, int], tuple[int, int]]  # its first and last cell, as row and column from 0
_MOST_STRAYS = 10  # more cells than this, together, are data


@dataclass
class Survey:
    """What a workbook's XML shows."""

    trimmed: io.BytesIO | None = None  # the workbook as it is to be read, if that differs
    strays: list[str] = field(default_factory=list)
    formulas: int = 0  # those without a value
    ods_merges: dict[str, list[Merge]] | None = None  # by sheet; Calamine does not give these


def _apart(first: Array, last: Array, counts: Array) -> Array:
    """Along one axis: which cells are in a small group, far from every other."""
    order = np.argsort(first, kind="stable")
    reach = np.maximum.accumulate(last[order])
    groups = np.empty(len(first), int)
    groups[order] = np.cumsum(np.append(0, first[order][1:] - reach[:-1] > FAR))
    sizes = np.bincount(groups, counts)
    return ((sizes <= _MOST_STRAYS) & (np.arange(len(sizes)) != sizes.argmax()))[groups]


def _strays(first: Array, last: Array, source: str) -> Array:
    """The places of a sheet's stray cells. A cell that repeats runs from `first` to `last`."""
    if not len(first):
        return np.empty(0, int)
    counts = (last - first + 1).prod(axis=1, dtype=float)
    stray = _apart(first[:, 0], last[:, 0], counts)
    stray[~stray] = _apart(first[~stray, 1], last[~stray, 1], counts[~stray])
    corner = last[~stray].max(axis=0)
    span = (corner - first[~stray].min(axis=0) + 1).prod(dtype=float)
    limit = SHEET_CELLS if 20 * counts.sum() > span else SPARSE_SHEET_CELLS
    if span > limit:
        raise ValueError(
            f"{source} has a sheet that spans over {limit:,} cells, as far as "
            f"{xl_rowcol_to_cell(*corner.tolist())}; clear the cells outside its table."
        )
    return np.flatnonzero(stray)


def _with_formulas(xml: bytes, pending: bool, survey: Survey) -> bytes:
    """A formula that no spreadsheet has worked out becomes text, which is not lost as a blank is.

    openpyxl saves it with no value. XlsxWriter gives each one 0, and says that they are `pending`.
    """
    if b"</f>" not in xml:
        return xml
    zeros = pending and not re.search(rb"</f><v>(?!0</v>)", xml)
    value = rb"(?:<v ?/>|<v></v>" + rb"|<v>0</v>" * zeros + rb")?"
    cell = rb'<c( r="\w+"(?: s="\d+")?)(?: t="n")?><f(?: [^>]*)?>([^<]*)</f>' + value + rb"</c>"
    xml, count = re.subn(cell, rb'<c\1 t="str"><v>=\2</v></c>', xml)
    survey.formulas += count
    return xml


def _trim_xlsx(xml: bytes, source: str, survey: Survey) -> bytes:
    """Empty cells, which have only a format, are `<c/>` or `<c></c>` and do not count."""
    found = re.findall(rb' r="([A-Z]{1,3}\d{1,10})"[^>/]*>(?!\s*</)', xml)
    names = np.array(found, "S13")
    rows = columns = np.zeros(len(names), int)
    for mark in names.view(np.uint8).reshape(-1, 13).T:  # letters give the column, digits the row
        rows = np.where((mark > 0) & (mark < 65), 10 * rows + mark - 48, rows)
        columns = np.where(mark >= 65, 26 * columns + mark - 64, columns)
    places = np.column_stack([rows, columns]) - 1
    if not (strays := [found[i] for i in _strays(places, places, source)]):
        return xml
    survey.strays += map(bytes.decode, strays)
    unwanted = set(strays)
    cell = rb'(?s)<((?:\w+:)?c)\b[^>]*? r="(\w+)"[^>/]*>.*?</\1>'
    return re.sub(cell, lambda match: b"" if match[2] in unwanted else match[0], xml)


class _OdsScan:
    """Each sheet's cells and merges. In this format, rows and cells can repeat."""

    def __init__(self, xml: bytes) -> None:
        self.cells: list[array[int]] = []  # first and last row and column, and place in the XML
        self.merges: dict[str, list[Merge]] = defaultdict(list)
        self.sheet, self.rows, self.column = "", range(0), 0
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.Parse(xml, True)

    def _end(self, name: str) -> None:
        if name == "table:table":  # pandas writes merges that run on past the last row
            self.merges[self.sheet] = [
                (first, (min(row, self.rows.stop - 1), column))
                for first, (row, column) in self.merges[self.sheet]
            ]

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        def number(what: str) -> int:
            return max(int(attributes.get(f"table:number-{what}", 1)), 1)

        if name == "table:table":
            self.sheet, self.rows = attributes.get("table:name", ""), range(0)
            self.cells.append(array("q"))
        elif name == "table:table-row":
            self.rows = range(self.rows.stop, self.rows.stop + number("rows-repeated"))
            self.column = 0
        elif name.endswith("table-cell"):
            top, left = self.rows.start, self.column
            self.column += number("columns-repeated")
            if any(key.startswith("office:") for key in attributes):
                at = self.parser.CurrentByteIndex
                self.cells[-1].extend([top, left, self.rows.stop - 1, self.column - 1, at])
                end = top + number("rows-spanned") - 1, left + number("columns-spanned") - 1
                if end != (top, left):
                    self.merges[self.sheet].append(((top, left), end))


def _trim_ods(xml: bytes, source: str, survey: Survey) -> bytes:
    """A cell's value is in its `office:` attributes, which are overwritten with blanks."""
    with undamaged(source, "a workbook"):
        scan = _OdsScan(xml)
    survey.ods_merges, edited = scan.merges, bytearray(xml)
    for sheet in scan.cells:
        cells = np.array(sheet).reshape(-1, 5)
        for row, column, *_, at in cells[_strays(cells[:, :2], cells[:, 2:4], source)].tolist():
            survey.strays.append(xl_rowcol_to_cell(row, column))
            tag = slice(at, xml.index(b">", at))
            edited[tag] = re.sub(rb'office:[\w-]+="[^"]*"', lambda m: b" " * len(m[0]), xml[tag])
    return bytes(edited)


def survey_workbook(path: Path, source: str) -> Survey:
    survey = Survey()
    if not zipfile.is_zipfile(path):
        return survey
    with undamaged(source, "a workbook"), zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for name, xml in parts.items():
        if name == "content.xml":
            parts[name] = _trim_ods(xml, source, survey)
        elif name.startswith("xl/worksheets/"):
            pending = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
            parts[name] = _with_formulas(_trim_xlsx(xml, source, survey), pending, survey)
    if survey.strays or survey.formulas:
        survey.trimmed = io.BytesIO()
        with zipfile.ZipFile(survey.trimmed, "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        survey.trimmed.seek(0)
    return survey
