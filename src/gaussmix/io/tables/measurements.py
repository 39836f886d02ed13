"""Read a table's measurements, parsing its text once."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaussmix import progress
from gaussmix.data import cells
from gaussmix.data.reasons import CATEGORICAL, earlier_results, reason_in_cells, reason_in_values
from gaussmix.io.tables import totals
from gaussmix.io.tables.numbers import Column, NumberReader
from gaussmix.io.tables.spool import Spool
from gaussmix.io.tables.table import PIECE_CELLS, Hints, Piece, Table, listed
from gaussmix.io.tables.words import WordReader, spelled
from gaussmix.kernels import threads
from gaussmix.kernels.compile import Array

_JUDGED_ROWS = 20_000


@dataclass
class Classes:
    """A column of names, held as each row's place among them; -1 where the cell is missing."""

    names: list[str]
    codes: Array


@dataclass
class Measurements:
    positions: list[int]
    names: list[str]
    values: Array  # memory-mapped if it is large
    left_out: dict[str, str]  # the reason for each other column
    weights: Array | None
    classes: dict[int, Classes]  # by position
    gaps: Array  # each column's count of missing cells
    styles: list[Column]
    key: int | None  # the position of a column that identifies the rows
    totals: Array  # the places, among all the table's rows, of those that were skipped as totals
    last_rows: dict[str, int]  # the number of each file's last row of data
    words: dict[int, tuple[Array, list[Any]]]  # from `WordReader`, if any kind is wanted
    all_names: dict[str, int]  # of the numbers and the words, in order, with their positions
    censored: bool  # whether any of the words are numbers with censored cells

    def frame(self, rows: slice) -> pd.DataFrame:
        """These rows of the numbers and the words."""
        own: dict[int, Any] = dict(
            zip(self.positions, np.asarray(self.values[rows]).T, strict=True)
        )
        own |= {j: spelled(codes[rows], distinct) for j, (codes, distinct) in self.words.items()}
        return pd.DataFrame({name: own[j] for name, j in self.all_names.items()}, copy=False)

    def pieces(self, table: Table) -> Iterator[tuple[Piece, Array]]:
        """The table's rows again, each piece with the numbers already read from it."""
        done = seen = 0
        for rows in table.pieces():
            start, seen = seen, seen + len(rows)
            if len(skipped := self.totals[slice(*np.searchsorted(self.totals, [start, seen]))]):
                rows = rows.without((skipped - start).tolist())
            if not len(rows):
                continue
            if (done := done + len(rows)) > len(self.values):
                break
            yield rows, np.asarray(self.values[done - len(rows) : done])
        if done != len(self.values):
            raise ValueError(f"{table.source} changed while it was being read.")


def _seeks_totals(table: Table, hints: Hints) -> bool:
    return table.kind in ("text", "workbook") and hints.skip_footer != 0


def _parsed(
    pieces: Iterator[Piece], reader: NumberReader, hints: Hints, skipped: list[int]
) -> Iterator[tuple[Piece, Array]]:
    """Each piece with its numbers, less its totals, whose places are added to `skipped`.

    A few pieces are parsed at a time, one on each thread.
    """
    count, table = min(threads.thread_count(None), 8), reader.table
    finder, seen = totals.LabelledTotals(), 0
    while group := list(islice(pieces, count)):
        for rows, parts in zip(group, threads.run(reader.split, group, count), strict=True):
            before = [(column.words, column.fault) for column in reader.columns]
            values, start, seen = reader.read(rows, parts), seen, seen + len(rows)
            if _seeks_totals(table, hints) and (found := finder.find(rows, values)):
                if not skipped:
                    table.note(
                        f"Skipped rows of totals, the first at {rows.where(found[0])}; "
                        "--skip-footer 0 keeps them."
                    )
                skipped += [start + i for i in found]
                # A label such as "5 Total" in a column of numbers is no fault of the data.
                for column, state in zip(reader.columns, before, strict=True):
                    column.words, column.fault = state
                if not len(rows := rows.without(found)):
                    continue
                values = reader.read(rows)
            yield rows, values


def _first_piece(table: Table) -> tuple[Piece, Iterator[Piece]]:
    pieces = table.pieces()
    if (first := next(pieces, None)) is None:
        raise ValueError(f"{table.source} has no rows of data.")
    return first, chain([first], pieces)


def _plainly_not_numbers(table: Table, rows: Piece) -> dict[int, str]:
    wanted = max(min(300, 20_000 // table.width), 10)
    some = rows.cells(slice(None, None, max(len(rows) // wanted, 1)))
    reasons = {
        j: reason_in_cells(table.names[j], column)
        for j, column in enumerate(zip(*some, strict=True))
    }
    reasons |= dict.fromkeys(earlier_results(table.names), "earlier result")
    reasons |= dict.fromkeys(table.row_index, "row index")
    return {j: reason for j, reason in reasons.items() if reason}


class _ClassReader:
    def __init__(self, position: int, scratch: Path, reader: NumberReader) -> None:
        self.position, self.spool, self.reader = position, Spool(scratch), reader
        self.places: dict[str, int] = {}

    def _code(self, cell: Any) -> int:
        text = cells.tidy(cells.as_text(cell))
        # "None" and "Unknown" are blanks among numbers, but can well be the names of classes.
        if text.casefold() in self.reader.missing - {"none", "unknown", "无"}:
            return -1
        return self.places.setdefault(text.removesuffix(".0"), len(self.places))

    def read(self, rows: Piece) -> None:
        (column,) = rows.columns([self.position], self.reader.table.decimal or ".")
        texts = [cells.as_text(cell) for cell in column.tolist()]
        codes = {text: self._code(text) for text in dict.fromkeys(texts)}
        self.spool.append(np.array([codes[text] for text in texts], np.int32)[:, None])

    def finish(self) -> Classes:
        return Classes(list(self.places), self.spool.finish()[:, 0])


class _Tally:
    """Each column's range and count of numbers, and their sum down to the last row."""

    def __init__(self, d: int) -> None:
        self.low, self.high = np.full(d, np.inf), np.full(d, -np.inf)
        self.count, self.total, self.n = np.zeros(d, int), np.zeros(d), 0

    def add(self, values: Array) -> None:
        self.low = np.fmin(self.low, np.fmin.reduce(values))
        self.high = np.fmax(self.high, np.fmax.reduce(values))
        present = ~np.isnan(values)
        self.count += present.sum(axis=0)
        self.total += values.sum(axis=0, where=present, dtype=float)
        self.n, self.last = self.n + len(values), values[-1]

    def ends_with_totals(self, kept: list[int]) -> bool:
        last, total = self.last[kept], self.total[kept]
        filled = ~np.isnan(last) & (last != 0)
        sums = np.isclose(2 * last, total, rtol=1e-6, atol=0) & (self.count[kept] > 8)
        return bool(filled.any() and sums[filled].all())


def _require(good: Array, rows: Piece, name: str, need: str) -> None:
    if not good.all():
        raise ValueError(f"{rows.where(int(good.argmin()))}: column {name!r} {need}.")


def _require_logs(
    reader: NumberReader, rows: Piece, values: Array, logs: Sequence[int], zeros: bool
) -> None:
    for i in (reader.positions.index(j) for j in logs if j in reader.positions):
        bad, fault = (values[:, i] < 0, "negative") if zeros else (values[:, i] <= 0, "not above 0")
        _require(~bad, rows, reader.columns[i].name, f"is {fault}, so it has no logarithm")


def checked_pieces(
    table: Table, positions: Sequence[int], hints: Hints, positive: Sequence[int]
) -> Iterator[tuple[Piece, Array]]:
    """Each piece with the numbers in these columns, in constant memory."""
    reader = NumberReader(table, positions, hints)
    for rows, values in _parsed(_first_piece(table)[1], reader, hints, []):
        reader.check()
        _require_logs(reader, rows, values, positive, zeros=False)
        yield rows, values


def framed_pieces(
    table: Table, positions: Sequence[int], worded: Collection[int], hints: Hints
) -> Iterator[tuple[Piece, Array, pd.DataFrame]]:
    """Each piece with the numbers of those columns that are not `worded`, and a frame of all."""
    reader = NumberReader(table, [j for j in positions if j not in worded], hints)
    for rows, values in _parsed(_first_piece(table)[1], reader, hints, []):
        own: dict[int, Any] = dict(zip(reader.positions, values.T, strict=True))
        each = zip(reader.positions, reader.columns, strict=True)
        words = [*worded, *(j for j, column in each if column.censored)]
        reader.check([i for i, column in enumerate(reader.columns) if not column.censored])
        own |= {j: spelled(*found) for j, found in zip(words, rows.spellings(words), strict=True)}
        yield rows, values, pd.DataFrame({j: own[j] for j in positions}, copy=False)


def _judge(
    reader: NumberReader, values: Array, tally: _Tally, named: bool, weighted: bool, alone: bool
) -> dict[int, str]:
    """The numeric columns that are not measurements, by their position in the table.

    They are `alone` if no column of words is read.
    """
    reasons, head = {}, np.asfortranarray(values[:_JUDGED_ROWS])
    table = reader.table
    first_named = min({*range(table.width)} - table.unnamed, default=0)
    for i, column in enumerate(reader.columns[: values.shape[1]]):
        if column.words > tally.count[i]:
            reasons[reader.positions[i]] = "text" if not tally.count[i] else "mostly text"
        elif named:
            low, high, leading = tally.low[i], tally.high[i], reader.positions[i] < first_named
            reason = reason_in_values(column.name, head[:, i], low, high, leading)
            if reason and not (column.fault and reason in ("constant", "empty", "two values")):
                reasons[reader.positions[i]] = reason
    if alone and len(reasons) == values.shape[1]:
        # The values of a histogram, which has weights, are all different, as keys are.
        spared = {"two values", "identifier"} if weighted and len(reasons) == 1 else {"two values"}
        reasons = {j: reason for j, reason in reasons.items() if reason not in spared}
    return reasons


def _narrowed(values: Array, kept: list[int], scratch: Path) -> Array:
    if kept == list(range(values.shape[1])):
        return values
    if not kept:
        return np.empty((len(values), 0))
    spool, step = Spool(scratch), max(PIECE_CELLS // values.shape[1], 1)
    for start in range(0, len(values), step):
        spool.append(values[start : start + step][:, kept])
    return spool.finish()


def nothing_to_fit(table: Table, left_out: dict[str, str]) -> ValueError:
    others = listed([f"{name:.40} ({reason})" for name, reason in left_out.items()])
    return ValueError(
        f"{table.source} has no column to fit, only {others}; name some with --columns, or check "
        "--delimiter and --header-row."
    )


def read_measurements(
    table: Table,
    hints: Hints,
    scratch: Path,
    chosen: Sequence[int] | None = None,
    set_aside: dict[int, str] | None = None,
    weight: int | None = None,
    classes: Sequence[int] = (),
    logs: Sequence[int] = (),
    wanted: Collection[int] = (),
    worded: Collection[int] | None = None,
) -> Measurements:
    """Read the `chosen` columns, or else those that hold measurements and are not `set_aside`.

    `weight` and `classes` are the positions of further columns to read, and `logs` must not be
    negative. Those and the `wanted` are never left out. Large results are mapped from `scratch`.

    With `worded`, even if it is empty, columns of any kind are read: those, and any other with
    text or censored cells, are kept as they are spelled.
    """
    first, pieces = _first_piece(table)
    bare = table.kind == "array" and table.header is None  # a matrix is all measurements
    reasons = {} if bare else _plainly_not_numbers(table, first)
    kept_anyway, any_kind = {*logs, *wanted}, worded is not None
    text = {
        j for j, why in reasons.items() if why == "text" or j in {*kept_anyway, *(chosen or ())}
    }
    text = (text - {*table.row_index}) | {*(worded or ())} if any_kind else set()
    if chosen is not None:
        reasons = dict.fromkeys(sorted({*range(table.width)} - {*chosen}), "not in --columns")
    reasons = {
        j: why for j, why in reasons.items() if j not in kept_anyway and (chosen or j not in text)
    }
    reasons |= set_aside or {}
    used = [j for j in chosen or range(table.width) if j not in reasons]
    positions = [j for j in used if j not in text]
    words = WordReader([j for j in used if j in text], {*kept_anyway, *(worded or ())}, scratch)
    d = len(positions)
    reader = NumberReader(table, positions + ([] if weight is None else [weight]), hints)
    labels = [_ClassReader(j, scratch, reader) for j in classes]
    ready = table.matrix is not None and table.matrix.dtype in (np.float32, np.float64)
    in_place = ready and positions == [*range(table.width)] and not reader.codes
    spool, weights, tally = Spool(scratch), Spool(scratch), _Tally(d)
    skipped: list[int] = []
    last_rows: dict[str, int] = {}
    with progress.track("Reading rows") as advance:
        for rows, values in _parsed(pieces if used else iter(()), reader, hints, skipped):
            each = zip(positions, reader.columns, strict=False)
            if worded is not None and (censored := [j for j, column in each if column.censored]):
                given = chosen, set_aside, weight, classes, logs, wanted, [*worded, *censored]
                return replace(read_measurements(table, hints, scratch, *given), censored=True)
            if not tally.n:
                opening = rows, values
            tally.add(values[:, :d])
            last_rows[rows.source] = int(rows.numbers[-1])
            if not in_place:
                spool.append(values[:, :d])
            if weight is not None:
                _require(values[:, d] >= 0, rows, table.names[weight], "needs a weight, 0 or more")
                weights.append(values[:, d:])
            _require_logs(reader, rows, values, logs, zeros=True)
            words.read(rows)
            for label in labels:
                label.read(rows)
            advance(len(rows))
    reasons |= words.given_up
    if used:
        whole = table.matrix if in_place and table.matrix is not None else spool.finish()
        if chosen is None:
            judged = _judge(reader, whole, tally, not bare, weight is not None, not words.places)
            spared = CATEGORICAL if any_kind else ()
            reasons |= {
                j: why for j, why in judged.items() if j not in kept_anyway and why not in spared
            }
    left_out = {
        table.names[j]: reasons[j]
        for j in sorted(reasons)
        if not (reasons[j] == "empty" and j in table.unnamed)
    }
    if not (used := [j for j in used if j not in reasons]):
        raise nothing_to_fit(table, left_out)
    kept = [i for i, j in enumerate(positions) if j not in reasons]
    reader.check(kept)
    seeking = _seeks_totals(table, hints) and bool(kept)
    if seeking and (i := totals.unlabelled_subtotal(opening[1][:_JUDGED_ROWS, kept])) is not None:
        raise ValueError(
            f"{opening[0].where(i)} is the sum of the rows beside it, and so are later rows; "
            "delete these subtotals, label them as Total, or keep them with --skip-footer 0."
        )
    if seeking and hints.skip_footer is None and tally.ends_with_totals(kept):
        raise ValueError(
            f"{rows.where(-1)} holds the totals of the rows above; leave it out with "
            "--skip-footer 1, or keep it with --skip-footer 0."
        )
    keys = [j for j, reason in reasons.items() if reason == "identifier"]
    keys = keys or [j for j, reason in reasons.items() if reason == "row index"]
    return Measurements(
        [positions[i] for i in kept],
        [table.names[positions[i]] for i in kept],
        _narrowed(whole, kept, scratch),
        left_out,
        None if weight is None else weights.finish()[:, 0],
        {label.position: label.finish() for label in labels},
        tally.n - tally.count[kept],
        [reader.columns[i] for i in kept],
        min(keys, default=None),
        np.array(skipped, int),
        last_rows,
        words.finish(),
        {table.names[j]: j for j in used},
        censored=False,
    )


def match_columns(table: Table, names: Sequence[str] | None, d: int) -> list[int]:
    """Where a model's columns are: by name or, if either side has no names, in order."""
    places = table.find(names or [])
    if names is not None and None not in places:
        return [j for j in places if j is not None]
    if names is None or table.header is None or list(names) == [f"x{j + 1}" for j in range(d)]:
        if table.width == d:
            return list(range(d))
        others = _plainly_not_numbers(table, _first_piece(table)[0])
        numeric = [j for j in range(table.width) if j not in others]
        for found in numeric, [j for j in numeric if j not in table.unnamed]:  # less an index
            if len(found) == d:
                return found
        raise ValueError(
            f"The model has {d} columns, and {table.source} has {len(numeric)} of numbers; "
            "name the ones to use, in the model's order, with --columns."
        )
    absent = [name for name, j in zip(names, places, strict=True) if j is None]
    raise ValueError(
        f"{table.source} lacks the model's {listed(absent)}; it has {listed(table.names)}. "
        "If they go by other names, give those in the model's order with --columns."
    )
