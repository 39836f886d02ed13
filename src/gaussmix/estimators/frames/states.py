"""A schema's fields in a model file."""

from dataclasses import replace
from typing import Any

from gaussmix.data.schema import KINDS, Column, Schema
from gaussmix.limits import CATEGORY_LEVELS, LARGEST_COUNT
from gaussmix.model.state import State

_NUMBERS = ("low", "high", "step", "whole", "margin")


def schema_fields(schema: Schema) -> dict[str, Any]:
    return vars(replace(schema)) | {"columns": [vars(replace(column)) for column in schema.columns]}


def _column(state: State) -> Column:
    levels, rare = state.get("levels", list), state.array("rare", None).astype(int).tolist()
    column = Column(
        state.get("name", str),
        state.get("kind", str),
        tuple(levels),
        tuple(state.array("sizes", len(levels)).tolist()),
        tuple(rare),
        masses=tuple(state.array("masses", None).tolist()),
        censored=state.get("censored", bool),
        codes=tuple(state.array("codes", None).tolist()),
        decimal=state.get("decimal", str),
        unit=state.get("unit", str),
        **{name: state.number(name) for name in _NUMBERS},
    )
    numeric, bounded = (
        column.continuous or column.kind == "count",
        column.kind in ("amount", "share"),
    )
    sound = [
        column.kind in KINDS and column.decimal in (".", ","),
        not levels if numeric else 1 < len(levels) <= CATEGORY_LEVELS,
        all(isinstance(level, str | int | float) for level in levels),
        min(column.sizes, default=1) > 0 and {*rare} <= {*range(len(levels))},
        column.low <= column.high and min(column.step, column.whole) >= 0,
        column.margin > 0 if bounded else not column.masses,
        column.kind != "count" or 0 <= column.high <= LARGEST_COUNT,
    ]
    if not all(sound):
        raise ValueError(f"the schema of {column.name!r:.60} is not valid")
    return column


def read_schema(state: State) -> Schema:
    columns, left_out = tuple(map(_column, state.groups("columns"))), state.get("left_out", dict)
    if not columns or not all(isinstance(why, str) for why in left_out.values()):
        raise ValueError("the schema is not valid")
    return Schema(columns, left_out, state.words("missing"), state.words("real"))
