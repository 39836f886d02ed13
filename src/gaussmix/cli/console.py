"""What commands print: summaries on stdout, and progress on stderr if that is a terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from rich.cells import cell_len

from gaussmix import progress
from gaussmix.wording import printable


def progress_bars() -> AbstractContextManager[None]:
    return progress.shown(sys.stderr.isatty(), transient=True)


def say(text: object = "") -> None:
    print(printable(text))


def say_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: the first to the left, the others to the right. Nothing is cut."""
    lines = [[printable(cell) for cell in line] for line in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [line[0] + pads[0], *map(str.__add__, pads[1:], line[1:])]
        print(("  " + "  ".join(cells)).rstrip())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def say_json(summary: Any) -> None:
    """Strict JSON: arrays become lists, paths text, and NaN null."""
    strict = json.loads(json.dumps(summary, default=_plain), parse_constant=lambda _: None)
    print(json.dumps(strict, indent=2))
