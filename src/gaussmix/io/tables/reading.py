"""Open a table of any kind, from one file, several, a pattern, a folder or stdin."""

import glob
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from gaussmix.extras import needing
from gaussmix.io.ordering import natural
from gaussmix.io.tables.guards import OCTAVE_STARTS, check_archive
from gaussmix.io.tables.table import FileHints, Piece, TableFile

# How the files of SPSS and SAS start, by pyreadstat's names for their formats.
_READSTAT = {
    "sav": (b"$FL2", b"$FL3"),
    "xport": (b"HEADER RECORD*******LIB",),
    "sas7bdat": (bytes(12) + b"\xc2\xea\x81\x60",),
}


def expand(paths: Sequence[Path]) -> list[Path]:
    """The files and folders that paths and patterns name, with `part-2` before `part-10`."""
    files = []
    for path in paths:
        if path.exists() or not re.search(r"[*?[]", str(path)):
            files.append(path)
            continue
        found = [name for name in glob.glob(str(path), recursive=True) if Path(name).is_file()]
        if not found:
            raise ValueError(f"No file matches {path}.")
        files += map(Path, sorted(found, key=natural))
    return files


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(8)
    return start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable()


def _open_folder(folder: Path) -> TableFile:
    """Parquet parts, as Spark and Dask write them. Their own records start with `_` or `.`."""
    if (folder / "_delta_log").is_dir():
        raise ValueError(f"{folder} is a Delta table, which keeps deleted rows; export it first.")
    parts = [
        path
        for path in folder.rglob("*")
        if not any(name[0] in "_." for name in path.relative_to(folder).parts)
        and path.is_file()
        and (path.suffix.lower() == ".parquet" or _is_parquet(path))
    ]
    if not parts:
        raise ValueError(
            f"{folder} is a folder without Parquet files; name its tables, as in "
            f"'{folder / '*.csv'}'."
        )
    from gaussmix.io.tables.parquet import open_parts

    return open_parts(folder, sorted(parts, key=natural))


def _opener(path: Path, source: str) -> Callable[[Path, str, FileHints], TableFile]:
    """The reader for what the file holds, whatever it is called. Each imports its own library."""
    with path.open("rb") as file:
        start = file.read(48)
    # Before version 13, a Stata file starts with that number, its byte order and a 1.
    stata = re.match(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00", start)
    kind = next((kind for kind, starts in _READSTAT.items() if start.startswith(starts)), "")
    if stata or kind:
        from gaussmix.io.tables.statistics import open_by_readstat, open_stata

        return open_stata if stata else partial(open_by_readstat, kind)
    zipped = start.startswith(b"PK\3\4")
    if zipped and all(name.endswith(".npy") for name in check_archive(path, source)):
        start = b"\x93NUMPY"
    # Version 4 has no signature, but starts with zeros.
    old = path.suffix.lower() == ".mat" and (0 in start[:4] or start.startswith(OCTAVE_STARTS))
    if old or start.startswith((b"\x93NUMPY", b"MATLAB 5", b"MATLAB 7")):
        from gaussmix.io.tables.arrays import open_mat, open_numpy

        return open_numpy if start[0] == 0x93 else open_mat
    if zipped or start.startswith(b"\xd0\xcf\x11\xe0"):
        with needing("excel"):
            from gaussmix.io.tables.workbooks import open_workbook

        return open_workbook
    if _is_parquet(path):
        from gaussmix.io.tables.parquet import open_parquet

        return open_parquet
    from gaussmix.io.tables.text import open_text

    return open_text


def _open(path: Path, hints: FileHints, copy: Path) -> TableFile:
    piped = str(path) == "-"
    source = "stdin" if piped else str(path)
    if piped or not (path.is_file() or path.is_dir()):  # a pipe can be read only once
        with nullcontext(sys.stdin.buffer) if piped else path.open("rb") as pipe:  # noqa: SIM117
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        path = copy
    table = _open_folder(path) if path.is_dir() else _opener(path, source)(path, source, hints)
    if hints.sheet is not None and table.kind != "workbook":
        raise ValueError(f"--sheet is for workbooks, and {source} is not one.")
    if hints.variable is not None and table.kind != "array":
        raise ValueError(f"--variable is for MAT and npz files, and {source} is neither.")
    return table


def open_table(paths: Sequence[Path], hints: FileHints, scratch: Path) -> TableFile:
    """The rows of the files, one after another. What comes from a pipe is kept in `scratch`."""
    first = _open(paths[0], hints, scratch / "0")
    if len(paths) == 1:
        return first
    others = [_open(path, hints, scratch / str(i)) for i, path in enumerate(paths[1:], 1)]
    for other in others:
        if other.names != first.names:
            raise ValueError(f"{other.source} and {first.source} have different columns.")
        same = (other.kind, other.dialect.delimiter) == (first.kind, first.dialect.delimiter)
        if not same or len({first.decimal, other.decimal} - {None}) > 1:
            raise ValueError(f"{other.source} and {first.source} are saved in different ways.")
        first.decimal = first.decimal or other.decimal

    def pieces() -> Iterator[Piece]:
        for table in [first, *others]:
            yield from table.pieces()
            for note in table.notes:
                whole.note(note)
            for why, own in table.skipped.items():
                whole.skipped[why] |= own

    source = f"{first.source} and {len(others)} more"
    whole = replace(
        first, source=source, pieces=pieces, matrix=None, notes=[], skipped=defaultdict(dict)
    )
    return whole
