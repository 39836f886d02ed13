"""A column's cells as numbers, in the decimal mark and unit that the column uses."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaussmix.data import cells
from gaussmix.io.tables.table import Hints, Piece, Table
from gaussmix.kernels.compile import Array


@dataclass
class Column:
    """What has been read of a column so far."""

    name: str
    decimal: str | None = None
    unit: str | None = None
    words: int = 0
    censored: bool = False  # whether any of those words is a limit, such as <1.5
    fault: str | None = None  # about the first cell that could not be read

    def written(self, value: float, table: Table) -> float | str:
        """A new cell for this column, to ten digits."""
        unit = self.unit or ""
        value = float(f"{value * (100 if unit == '%' else 1):.10g}")
        text = cells.as_text(value, self.decimal or table.decimal)
        if cells.suits("", unit):
            return text if table.kind == "text" else value
        return text + " " * (unit != "%") + unit


class NumberReader:
    """Reads some columns piece by piece. A cell that is no number is NaN, and a `fault`."""

    def __init__(self, table: Table, positions: Sequence[int], hints: Hints) -> None:
        self.table, self.positions = table, list(positions)
        self.columns = [Column(table.names[j], hints.decimal) for j in positions]
        extra = [cells.tidy(word) for word in hints.missing]
        self.missing = cells.MISSING | {word.casefold() for word in extra}
        amounts = filter(None, map(cells.amount, extra))
        self.codes = [each.value(table.decimal) for each in amounts if not each.unit]
        # Where semicolons part the cells, 1.234 is as likely to be a thousand as a fraction.
        self.wary = table.dialect.delimiter == ";" and table.decimal is None

    def split(self, rows: Piece) -> list[Array]:
        """The slow half of `read`, which threads can share."""
        if self.wary:
            return Piece.columns(rows, self.positions, ".")
        return rows.columns(self.positions, self.table.decimal or ".")

    def read(self, rows: Piece, parts: list[Array] | None = None) -> Array:
        parts = self.split(rows) if parts is None else parts
        single = parts and all(part.dtype == np.float32 for part in parts)
        values = np.empty((len(parts), len(rows)), np.float32 if single else float)
        for column, part, out in zip(self.columns, parts, values, strict=True):
            out[:] = self._parse(column, part, rows) if part.dtype == object else part
            if self.codes:
                out[np.isin(out, np.array(self.codes, out.dtype))] = np.nan
            if (infinite := np.isinf(out)).any():
                self._blame(column, rows, infinite, "is infinite; mend it or leave it blank")
                out[infinite] = np.nan
        return values.T

    def check(self, which: Sequence[int] | None = None) -> None:
        """Raise the first fault among these of the columns."""
        for column in self.columns if which is None else [self.columns[i] for i in which]:
            if column.fault:
                raise ValueError(column.fault)

    def _blame(self, column: Column, rows: Piece, bad: Array, problem: str) -> None:
        if column.fault is None:
            column.fault = f"{rows.where(int(bad.argmax()))}: column {column.name!r} {problem}."

    def _parse(self, column: Column, part: Array, rows: Piece) -> Array:
        places: dict[Any, int] = {}
        keys = (c if type(c) in (str, float) else cells.as_text(c) for c in part)
        codes = np.fromiter((places.setdefault(key, len(places)) for key in keys), int, len(part))
        texts = {i: cells.tidy(key) for key, i in places.items() if isinstance(key, str)}
        amounts = {i: cells.amount(t) for i, t in texts.items() if t.casefold() not in self.missing}
        values = np.array([math.nan if isinstance(key, str) else key for key in places])
        counts = np.bincount(codes)
        column.decimal = column.decimal or cells.decimal_mark(amounts.values())
        if column.unit is None:
            units = Counter({"": int(counts[~np.isnan(values)].sum())})
            for i, amount in amounts.items():
                if amount:
                    units[amount.unit] += counts[i]
            column.unit = units.most_common(1)[0][0] if units.total() else None
        decimal, words = column.decimal or self.table.decimal, 0
        for i, amount in amounts.items():
            value = None
            if amount and cells.suits(amount.unit, column.unit):
                value = amount.value(decimal)
            if value is not None:
                values[i] = value
            else:
                words += int(counts[i])
                side, limit = cells.bound(texts[i])
                column.censored |= bool(side and cells.amount(limit))
            if column.fault is None and (problem := self._doubt(texts[i], amount, value, decimal)):
                self._blame(column, rows, codes == i, problem)
        column.words += words
        if decimal and self.wary and column.decimal == ".":
            self.wary = False
        return values[codes]

    def _doubt(
        self, text: str, amount: cells.Amount | None, value: float | None, decimal: str | None
    ) -> str | None:
        if amount is None or value is None:
            return (
                f"holds {text!r:.40} where a number is needed; mend it, count it as blank with "
                "--missing, or leave the column out with --exclude"
            )
        if amount.ambiguous and decimal is None and ("," in text or self.wary):
            return (
                f"holds {text!r:.40}, which could be {amount.point:.15g} or {amount.comma:.15g}; "
                "say which with --decimal point or --decimal comma"
            )
        return None
