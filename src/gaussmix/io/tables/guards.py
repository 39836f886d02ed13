"""Checks on binary files that are read whole."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gaussmix.limits import TABLE_UNPACKED_BYTES

OCTAVE_STARTS = (b"# Create", b"Octave-1", b"\x89HDF")  # its own formats, also called .mat


class _TooLarge(ValueError):
    """No sign of damage, so `undamaged` lets it through."""


def check_unpacked(size: int, source: str) -> None:
    if size > TABLE_UNPACKED_BYTES:
        raise _TooLarge(
            f"{source} unpacks to over {TABLE_UNPACKED_BYTES:,} bytes; "
            "save so large a table as CSV, Parquet or npy."
        )


@contextmanager
def undamaged(source: str, kind: str) -> Iterator[None]:
    """Around a library's reading of a file, which can raise nearly anything if it is damaged."""
    try:
        yield
    except _TooLarge:
        raise
    except MemoryError:  # a damaged header can claim any size
        raise ValueError(f"{source} is damaged, or is too large for the memory.") from None
    except Exception:
        raise ValueError(f"{source} is cut short, or is not {kind}.") from None


def check_archive(path: Path, source: str) -> list[str]:
    """The names in a zip file, unless it unpacks to too much."""
    with undamaged(source, "a workbook or npz file"), zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
    check_unpacked(sum(entry.file_size for entry in entries), source)
    return [entry.filename for entry in entries]
