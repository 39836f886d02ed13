"""A schema's fields in a model file."""

from dataclasses import fields
from typing import Any

from gaussmix.data.schema import KINDS, ROLES, Column, Schema
from gaussmix.limits import CATEGORY_LEVELS, LARGEST_COUNT
from gaussmix.model.state import State

_NUMBERS = ("low", "high", "step", "whole", "margin")
_TEXTS = ("decimal", "unit", "role", "source", "separator")
_DEFAULTS: dict[str, Any] = {
    f.name: [] if f.default == () else f.default for f in fields(Column)[2:]
}


def schema_fields(schema: Schema) -> dict[str, Any]:
    """A column's fields that have their defaults are not written."""
    columns = [
        {f.name: value for f in fields(Column) if (value := getattr(column, f.name)) != f.default}
        for column in schema.columns
    ]
    own = {f.name: getattr(schema, f.name) for f in fields(Schema) if f.compare}
    return own | {"columns": columns}


def _word(given: Any) -> tuple[str, float, int]:
    if not isinstance(given, list | tuple) or len(given) != 3 or given[2] not in (-1, 0, 1):
        raise ValueError("words is not valid")
    own = State({"word": given[0], "value": given[1]})
    return own.get("word", str), own.number("value"), given[2]


def _column(given: State) -> Column:
    state = State(_DEFAULTS | {**given.fields})
    levels, rare = state.get("levels", list), state.array("rare", None).astype(int).tolist()
    own: dict[str, Any] = {name: state.number(name) for name in _NUMBERS}
    own |= {name: state.get(name, str) for name in ("name", "kind", *_TEXTS)}
    own |= {name: tuple(state.array(name, None).tolist()) for name in ("sizes", "masses", "codes")}
    own |= {name: state.words(name) for name in ("missing", "doubtful")}
    own["words"] = tuple(map(_word, state.get("words", list)))
    own["censored"] = state.get("censored", bool)
    column = Column(levels=tuple(levels), rare=tuple(rare), **own)
    sound = [
        column.kind in KINDS and column.role in ROLES and column.decimal in (".", ","),
        bool(levels) != (column.continuous or column.kind == "count"),
        len(levels) <= CATEGORY_LEVELS,
        all(isinstance(level, str | int | float) for level in levels),
        len(column.sizes) == len(levels) and min(column.sizes, default=1) > 0,
        {*rare} <= {*range(len(levels))} and bool(column.source) == bool(column.separator.strip()),
        column.low <= column.high and min(column.step, column.whole) >= 0,
        column.margin > 0 if column.kind in ("amount", "share") else not column.masses,
        column.kind != "count" or 0 <= column.high <= LARGEST_COUNT,
    ]
    if not all(sound):
        raise ValueError(f"the schema of {column.name!r:.60} is not valid")
    return column


def read_schema(given: State) -> Schema:
    state = State({"header": [], "plain": False, **given.fields})
    columns, left_out = tuple(map(_column, state.groups("columns"))), state.get("left_out", dict)
    if not columns or not all(isinstance(why, str) for why in left_out.values()):
        raise ValueError("the schema is not valid")
    missing, real, header = map(state.words, ("missing", "real", "header"))
    if not given.has("plain"):  # version 2 took these words as missing, unless they were levels
        levels = {str(level).casefold() for column in columns for level in column.levels}
        words = ("na", "nan", "nat") if any(column.worded for column in columns) else ()
        missing += tuple(word for word in words if word not in levels)
    return Schema(columns, left_out, missing, real, header, state.get("plain", bool))
