"""The table that `gaussmix fit` reads, parted by the roles of its columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaussmix.checks import Array
from gaussmix.cli.tables.errors import error_columns, errors_in
from gaussmix.cli.tables.modelling import Plan
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.columns.hints import as_list
from gaussmix.data.schema import Table
from gaussmix.io.tables.rows import Rows
from gaussmix.limits import TABLE_COMPONENTS

_ROLES = {
    "weight": "weight",
    "truth": "label",
    "known": "label",
    "covariates": "covariate",
    "outcomes": "outcome",
    "response": "response",
    "errors": "error",
}
_IN_MODEL = "modelled", "covariate", "predictor", "response"


class Classes(NamedTuple):
    """A column of names, held as each row's place among them; -1 where the cell is missing."""

    column: str
    names: list[str]
    codes: Array


@dataclass(frozen=True)
class Parted:
    rows: Rows
    X: Table  # what the model takes
    weights: Array | None
    truth: Classes | None
    known: Classes | None
    outcomes: Table | None


def _as_components(known: Classes) -> Classes:
    """The classes in their components' order. Numbers from 0 keep their value, and -1 is blank."""
    names = [name for name in known.names if name != "-1"]
    if not names:
        raise ValueError("--known: that column is blank.")
    if numeric := all(name.isdecimal() and len(name) < 5 for name in names):
        order = [str(number) for number in range(max(map(int, names)) + 1)]
    if not numeric or "0" not in names or not {*names} <= {*order}:
        order = sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)
    places = {name: place for place, name in enumerate(order)}
    codes = np.array([*(places.get(name, -1) for name in known.names), -1])[known.codes]
    return Classes(known.column, order, codes)


def read(opened: OpenTable, choosing: Choosing, plan: Plan) -> Parted:
    errors = error_columns(opened, plan.given.get("--errors", ()))
    roles, named = dict[str, str](), dict[str, list[str]]()
    for flag, role in _ROLES.items():
        given = [*errors.values()] if flag == "errors" else plan.given.get(f"--{flag}")
        named[flag] = opened.names(as_list(given), f"--{flag}")
        if isinstance(given, str) and len(named[flag]) != 1:
            raise ValueError(f"--{flag} takes one column.")
        for name in named[flag]:
            if roles.setdefault(name, role) != role:
                raise ValueError(f"{name} has two roles: {roles[name]} and {role}.")
    rows, schema = plan.read(opened, choosing, roles)
    aside = (flag for flag, role in _ROLES.items() if role not in _IN_MODEL)
    reasons = {**schema.left_out} | {n: f"given as --{flag}" for flag in aside for n in named[flag]}
    left_out = {name: reasons[name] for name in opened.table.names if name in reasons}
    X = opened.cells(rows, replace(schema.only(*_IN_MODEL), left_out=left_out))
    if errors:
        spreads = [errors_in(chunk, X.schema, errors) for chunk in rows.chunks()]
        X = X._replace(cells=np.hstack([X.cells, np.concatenate(spreads)]))
    weights, labels, outcomes = (
        opened.cells(rows, own) if (own := schema.only(role)).columns else None
        for role in ("weight", "label", "outcome")
    )
    rows.release()

    def classes(flag: str) -> Classes | None:
        if not (labels and named[flag]):
            return None
        column = labels.schema.columns[j := labels.schema.names.index(named[flag][0])]
        if len(column.levels) > TABLE_COMPONENTS:
            raise ValueError(f"--{flag}: {column.name} has {len(column.levels):,} classes.")
        codes = np.nan_to_num(labels.cells[:, j], nan=-1).astype(np.int32)
        return Classes(column.name, [*map(str, column.levels)], codes)

    truth, known = classes("truth"), classes("known")
    known = known and _as_components(known)
    return Parted(rows, X, weights and weights.cells[:, 0], truth, known, outcomes)
