"""Finds a table's schema. Every row is tallied, and then each column is judged once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from gaussmix.checks import LARGEST_VALUE
from gaussmix.columns.chunks import MOST_SPELLINGS, Chunk
from gaussmix.columns.codes import looks_like_code
from gaussmix.columns.encoding import weights_in
from gaussmix.columns.hints import Hints
from gaussmix.columns.judging import Judge, Verdict, left_out
from gaussmix.columns.tally import Tallies, Tally
from gaussmix.columns.vocabulary import IMPORT_ID, exported
from gaussmix.data.schema import WIDE, Schema

_FIRST_ROWS = 1000  # that are looked at, of each of many measurements


class Chunks(Protocol):
    """A table that can be read again and again."""

    @property
    def head(self) -> Chunk:
        """The first rows, with all the columns that are not ignored."""

    @property
    def named(self) -> bool:
        """Whether its columns have names. Those of a bare matrix are all data."""

    def total(self, task: Callable[[Chunk], Tallies], names: Sequence[str]) -> Tallies:
        """The sum of a task over chunks that have at least these columns."""


class NothingToFit(ValueError):
    def __init__(self, reasons: dict[str, str], n: int) -> None:
        others = ", ".join(f"{name:.40} ({why})" for name, why in reasons.items())
        super().__init__(f"X has no column to fit (n_samples={n}), only {others:.400}.")
        self.reasons = reasons


def _tallies(names: list[str], many: list[str], hints: Hints, chunk: Chunk) -> Tallies:
    for name in (name for name, role in hints.roles.items() if role == "weight"):
        chunk = replace(chunk, weights=weights_in(chunk, name))
    return Tallies.of(names, many, chunk)


def _ignored(head: Chunk, names: Sequence[str], hints: Hints) -> dict[str, Verdict]:
    added = exported(names)
    if any(IMPORT_ID in str(cell) for cell in head.frame.filter(added)[:2].to_numpy().flat):
        raise ValueError("X has Qualtrics' header rows; read its file with skiprows=[1, 2].")
    unasked = added.keys() - {*hints.kinds, *hints.roles}
    found = {name: left_out(added[name], "a program added it") for name in unasked}
    found |= {name: left_out("ignored") for name, kind in hints.kinds.items() if kind == "ignore"}
    return found | {name: left_out(why) for name, why in hints.ignored.items()}


def _is_mostly_blank(verdict: Verdict, tally: Tally) -> bool:
    """A tick box's blanks are answers."""
    return tally.empty > tally.total / 2 and any(not own.is_tick_box for own in verdict.columns)


def _judged(chunks: Chunks, names: list[str], hints: Hints) -> dict[str, Verdict]:
    head, free = chunks.head, [name for name in names if name not in hints.roles]
    # Numbers without names are all data. So is a table's only column, as a histogram's values are.
    alone = len(free) == 1 and hints.rest != "outcome"
    doubted = {*free} - {*hints.kinds} - (head.numeric if alone or not chunks.named else set())
    judges = {name: Judge(name, hints, name in doubted) for name in names}
    found: dict[str, Verdict] = {}
    # So many different words in the first rows settle it, and the column is read no further.
    for name in doubted - head.numeric:
        if len(head[name].spelled) > MOST_SPELLINGS and np.isnan(head[name].numbers.values).all():
            verdict = judges[name].verdict(Tallies.of([name], [], head).columns[name])
            found |= {} if verdict.columns else {name: verdict}
    names = [name for name in names if name not in found]
    many = [n for n in free if n in head.numeric and hints.kinds.get(n, "auto") == "auto"]
    wide = (hints.plain or hints.projected) and len(many) > WIDE
    many = many if wide or (hints.plain and not chunks.named) else []
    tallies = chunks.total(partial(_tallies, sorted({*names} - {*many}), many, hints), names)
    found |= {name: judges[name].verdict(tally) for name, tally in tallies.columns.items()}
    if "response" in hints.roles.values():
        for name in doubted & tallies.columns.keys():
            if _is_mostly_blank(found[name], tallies.columns[name]):
                found[name] = left_out("mostly blank", "a regression would lose most rows to it")
    firsts = [*Chunk(head.frame[:_FIRST_ROWS]).matrix(many).T] if many else []
    for name, values, (low, high, worded) in zip(many, firsts, tallies.ends.T, strict=True):
        coded = any(looks_like_code(end) for end in (low, high) if end < 0 or end > 90)
        if not (worded or coded or judges[name].missing or max(-low, high) > LARGEST_VALUE):
            found[name] = judges[name].by_range(values, float(low), float(high))
    if closer := [name for name in many if name not in found]:  # they need a tally after all
        tallies = chunks.total(partial(_tallies, closer, [], hints), names)
        for name, tally in tallies.columns.items():
            judges[name].kind = "measurement"
            found[name] = judges[name].verdict(tally)
    return found


def _only_measurements(found: dict[str, Verdict]) -> None:
    """For a Gaussian. Two values would split the rows by themselves, unless there is no other."""
    firsts = ((name, column) for name, own in found.items() for column in own.columns[:1])
    modelled = {name: column for name, column in firsts if column.role == "modelled"}
    others = any(not column.coded for column in modelled.values())
    for name, column in modelled.items():
        if column.worded or (column.coded and others):
            codes = "two values" if len(column.levels) == 2 else "category codes"
            found[name] = left_out("text" if column.worded else codes, "it is no measurement")
        else:
            plain = replace(column, kind="measurement", levels=(), sizes=(), rare=(), masses=())
            found[name] = found[name]._replace(columns=[replace(plain, whole=0.0, censored=False)])


def read(chunks: Chunks, names: Sequence[str], hints: Hints) -> Schema:
    """The schema of a table with these names."""
    if unknown := sorted({*hints.kinds, *hints.roles} - {*names}):
        raise ValueError(f"{unknown[0]!r} is not a column of X.")
    found = _ignored(chunks.head, names, hints)
    found |= _judged(chunks, [name for name in names if name not in found], hints)
    if hints.plain:
        _only_measurements(found)
    if not {*names} - {*hints.roles} and hints.rest == "modelled":
        raise ValueError("X needs a column to model, besides those with a role of their own.")
    for name, role in hints.roles.items():
        if not (own := found[name]).columns:
            raise ValueError(f"The {role} {name!r} cannot be used: {own.grounds or own.reason}.")
        if own.columns[0].censored:
            raise ValueError(f"The {role} {name!r} has censored cells.")
    columns = tuple(column for name in names for column in found[name].columns)
    reasons = {name: found[name].reason for name in names if found[name].reason}
    if not any(column.role == hints.rest for column in columns):
        raise NothingToFit(reasons, len(chunks.head))
    header = () if [*names] == [*map(str, range(len(names)))] else tuple(names)
    grounds = {name: found[name].grounds for name in names}
    return Schema(columns, reasons, hints.missing, hints.real, header, hints.plain, grounds)
