"""Options that the table commands share. The text under a field is its help."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from gaussmix.cli.options import Usual

if TYPE_CHECKING:
    from gaussmix.io.tables.table import TableFile

Tables = Annotated[
    Path,
    Parameter(
        name="TABLE",
        allow_leading_hyphen=True,
        help="CSV or other text, a workbook, MAT, npy, npz, Stata, SPSS, SAS, Parquet or a folder "
        "of Parquet parts; - for stdin. Several files, or a quoted pattern, are read as one table.",
    ),
]
ModelFile = Annotated[Path, Parameter(name="MODEL", help="A model.json, or a MAT file.")]
Device = Annotated[str | None, Parameter(help="Compute on this device, such as cuda.")]
COLUMNS = Group("Columns", sort_key=1)


@Parameter(name="*", show_default=False, group=COLUMNS)
@dataclass(frozen=True)
class Choosing:
    """Which columns to use."""

    columns: Usual[tuple[str, ...]] = ()
    """The columns to use, as a,b,c or 2-5. By default, all but identifiers, dates and free text."""
    exclude: Usual[tuple[str, ...]] = ()
    """Columns to leave out."""
    numbers: bool = False
    """Take the columns of numbers as plain measurements, and leave the others out."""
    log: tuple[str, ...] = ()
    """Columns to fit as logarithms, for skewed amounts."""
    kinds: tuple[str, ...] = ()
    """Say what columns hold, as region=category,age=measurement. The kinds are measurement, amount,
    share, count, rating, category and yes/no."""
    real: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    """A value, such as 9999, that looks like a code for a missing cell but is real."""

    def kinds_of(self, table: "TableFile") -> dict[str, str]:
        from gaussmix.data.schema import KINDS

        found, pair = dict[str, str](), re.compile(rf"(.+?)=\s*({'|'.join(KINDS)})\s*(?:,|$)")
        for text in self.kinds:
            if pair.sub("", text):
                raise ValueError(
                    f"--kinds takes COLUMN=KIND, where the kind is one of {', '.join(KINDS)}; "
                    f"got {text!r:.60}."
                )
            for columns, kind in pair.findall(text):
                found |= {
                    table.names[j]: kind for j in table.positions([columns.strip()], "--kinds")
                }
        return found


@Parameter(name="*", show_default=False, group=Group("Reading the table", sort_key=5))
@dataclass(frozen=True)
class Reading:
    """What settles a file that can be read in more than one way."""

    sheet: str | None = None
    """A workbook's sheet, by name or number."""
    variable: str | None = None
    """A MAT or npz file's matrix, or several as a,b."""
    encoding: str | None = None
    """A text file's encoding, if it is not UTF-8: cp1252, gb18030, utf-16..."""
    delimiter: str | None = None
    """What parts the cells: a mark, or tab or space."""
    decimal: Literal["point", "comma", ".", ","] | None = None
    """The decimal mark."""
    header_row: int | None = None
    """The row of column names, from 1; 0 if there is none."""
    skip_footer: int | None = None
    """How many rows at the end are not data. 0 keeps subtotals too."""
    missing: Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)] = ()
    """A word or number, such as -999, that stands for a missing cell. Can be repeated."""
