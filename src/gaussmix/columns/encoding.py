"""A chunk's columns as the cells that `data.schema` describes, for every use of a model."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from gaussmix.checks import LARGEST_VALUE, Array
from gaussmix.columns import cells
from gaussmix.columns.chunks import Chunk
from gaussmix.columns.hints import among
from gaussmix.columns.levels import leading_number, options_in
from gaussmix.columns.tally import FEW
from gaussmix.columns.vocabulary import NO_NUMBER, TICKS
from gaussmix.data.schema import NEW, OTHER, Column, Schema


class Read(NamedTuple):
    values: Array
    sides: Array | None = None
    doubtful: Array | bool = False  # marks the missing cells that are never to be filled


def _check_text(chunk: Chunk, column: Column, unread: Array) -> None:
    """Refuse a cell that is no number, or could be two. `unread` marks some distinct cells."""
    raw, name = chunk[column.name], column.name
    numbers, units = raw.numbers, {raw.numbers.unit, column.unit} - {""}
    if len(units) > 1 and not units <= {*cells.CLOCKS}:
        unread = unread | ~np.isnan(numbers.values)
    if unread.any():
        problem = "holds {} where a number is needed; mend it, count it as blank with "
        cures = "--missing, or leave the column out with --exclude", "missing=, or give it a kind"
        raise chunk.fault(name, raw.spread(unread), problem + cures[not chunk.source])
    twofold = np.abs(numbers.values - numbers.other) > 0
    for i in np.flatnonzero(twofold & ((numbers.decimal or chunk.decimal) is None)).tolist():
        if chunk.wary or "," in raw.spelled[i]:
            both = f"{numbers.values[i]:.15g} or {numbers.other[i]:.15g}"
            problem = f"holds {{}}, which could be {both}"
            cure = "; say which with --decimal point or --decimal comma"
            raise chunk.fault(name, raw.spread(np.arange(len(unread)) == i), problem + cure)


def _read_text(chunk: Chunk, column: Column, schema: Schema) -> Read:
    raw, missing = chunk[column.name], {*map(cells.key, (*schema.missing, *column.missing))}
    numbers, meanings = raw.numbers, {key: own for key, *own in column.words}
    values, sides = numbers.values.copy(), numbers.sides.copy()
    if column.decimal == "," and not (numbers.decimal or chunk.source):
        values = np.where(np.isnan(values + numbers.other), values, numbers.other)
    unread, doubtful = np.zeros((2, len(values)), bool)
    for i in np.flatnonzero(np.isnan(values) | bool(missing)).tolist():
        if (key := cells.key(raw.spelled[i])) in meanings and key not in missing:
            values[i], sides[i] = meanings[key]
        elif key in NO_NUMBER or key in missing:
            values[i], sides[i], doubtful[i] = np.nan, 0, key in {*column.doubtful} - missing
        else:
            unread[i] = np.isnan(values[i])
    _check_text(chunk, column, unread | (sides != 0) * schema.plain)
    limits = raw.spread(sides) if sides.any() else None
    return Read(raw.spread(values), limits, raw.spread(doubtful))


def _read_numbers(chunk: Chunk, column: Column, schema: Schema) -> Read:
    raw, missing = chunk[column.name], (*schema.missing, *column.missing)
    values, sides, doubtful = Read(raw.values) if raw.numeric else _read_text(chunk, column, schema)
    if (vast := np.abs(values) > LARGEST_VALUE).any():
        raise chunk.fault(column.name, vast, "holds infinity or nearly ({}); mend it, or blank it")
    if column.codes or missing:
        coded = among(values, (*column.codes, *missing)) & (sides is None or sides == 0)
        doubtful = doubtful | (coded & among(values, column.doubtful) & ~among(values, missing))
        values = np.where(coded, np.nan, values)
    return Read(values, sides, doubtful)


def _keyed_options(cell: Any, column: Column) -> str:
    """A line for each part, so that an option of several parts is found as a substring."""
    return "\n".join(["", *map(cells.key, options_in(cell, column.separator)), ""])


def _read_levels(chunk: Chunk, column: Column, schema: Schema) -> Read:
    raw, answers = chunk[column.heading], column.kind == "yes/no"
    blanks = {*map(cells.key, (*schema.missing, *column.missing, *column.codes))}
    places = {cells.key(level, answers): place for place, level in enumerate(column.levels)}
    named, unseen = {*map(cells.spelling, column.levels)}, places.get(OTHER, NEW)
    values, doubtful = np.full(len(raw.spelled), np.nan), np.zeros(len(raw.spelled), bool)

    option = _keyed_options(column.option, column) if column.source else ""
    for i, cell in enumerate(raw.spelled):
        key, marker = cells.key(cell), cells.is_marker(cell) and cells.spelling(cell) not in named
        if column.is_tick_box and (marker or cells.key(cell, True) == "no") and key not in places:
            values[i] = 0  # a box that was not ticked
        elif marker or key in blanks:
            doubtful[i] = key in column.doubtful and key not in blanks
        elif column.source:
            values[i] = option in _keyed_options(cell, column)
        elif column.is_tick_box and cells.key(cell, True) in TICKS:
            values[i] = 1
        elif column.kind == "rating" and key not in places:
            values[i] = places.get(leading_number(cell), unseen)
        else:
            values[i] = places.get(cells.key(cell, answers), unseen)
    return Read(raw.spread(values), None, raw.spread(doubtful))


def read_column(chunk: Chunk, column: Column, schema: Schema) -> Read:
    """A number outside the fit's range stays what it is. Only a blank is blank."""
    if column.worded:
        return _read_levels(chunk, column, schema)
    values, sides, doubtful = _read_numbers(chunk, column, schema)
    if column.coded:
        levels = np.array(column.levels, float)
        places = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
        known = np.isclose(levels[places], values, rtol=1e-7, atol=0) | (levels[places] == values)
        values = np.where(np.isnan(values), np.nan, np.where(known, places, NEW))
    elif sides is not None and not column.continuous:
        values = values + sides  # more than 5 is taken as 6
    return Read(values, sides if column.continuous else None, doubtful)


def weights_in(chunk: Chunk, name: str) -> Array:
    weights = read_column(chunk, Column(name, "measurement"), Schema.of_numbers([])).values
    if not (good := weights >= 0).all():
        raise chunk.fault(name, ~good, "needs a weight, 0 or more")
    return weights


def _plain_matrix(chunk: Chunk, schema: Schema) -> Array | None:
    """The cells, with no copy, if no column needs a look."""
    if schema.missing or not chunk.numeric.issuperset(schema.names):
        return None
    if any(column.coded or column.codes or column.missing for column in schema.columns):
        return None
    rows = chunk.matrix(schema.names)
    ends = (float(each.reduce(rows, None, initial=0)) for each in (np.fmin, np.fmax))
    return rows if max(map(abs, ends)) <= LARGEST_VALUE else None


def _warn_of_new_levels(chunk: Chunk, column: Column, places: Array) -> None:
    """Where the fit pooled its rarest levels, one is new only if it is not rare."""
    place, least = (len(column.levels) - 1, FEW) if OTHER in column.levels else (NEW, 1)
    if (new := places == place).sum() >= least:
        sizes = chunk.frame[column.name][new].value_counts().drop(OTHER, errors="ignore")
        if found := ", ".join(f"{cell!r:.40}" for cell in sizes.index[sizes >= least][:5].tolist()):
            message = f"Column {column.name!r} holds {found}, which the fit never saw."
            warnings.warn(f"{message} Such levels count as rare.", stacklevel=3)


def encode(chunk: Chunk, schema: Schema, sided: bool = False) -> Array:
    """The cells. They have sides if `sided`, or if any of them is censored."""
    if absent := sorted({*schema.sources} - {*chunk.frame.columns.tolist()}):
        raise ValueError(f"X lacks the model's columns {', '.join(absent):.300}.")
    if not sided and (rows := _plain_matrix(chunk, schema)) is not None:
        return rows
    values, sides = np.empty((len(schema.columns), len(chunk))), dict[int, Any]()
    for j, column in enumerate(schema.columns):
        values[j], sides[j], _ = read_column(chunk, column, schema)
        if column.coded:
            _warn_of_new_levels(chunk, column, values[j])
    if not sided and all(sides[j] is None for j in schema.continuous):
        return values.T
    each = (np.zeros(len(chunk)) if sides[j] is None else sides[j] for j in schema.continuous)
    return np.vstack([values, *each]).T
