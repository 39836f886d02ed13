"""Finds a table's schema: its first rows say how to read each column, and all its rows the rest."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import check_choice
from gaussmix.data import cells, kinds
from gaussmix.data.histogram import Histogram
from gaussmix.data.names import Name
from gaussmix.data.reasons import (
    CATEGORICAL,
    earlier_results,
    reason_in_cells,
    reason_in_values,
    reason_in_words,
)
from gaussmix.data.schema import KINDS, WIDE, Column, Schema
from gaussmix.estimators.frames.reading import (
    as_frame,
    declared_numbers,
    is_numeric,
    read_numbers,
    spellings,
    without,
)
from gaussmix.estimators.validation import LARGEST_VALUE
from gaussmix.kernels.compile import Array
from gaussmix.limits import CATEGORY_LEVELS

_HEAD_ROWS, _PLAIN_ROWS = 20_000, 1000
_MOST_SPELLINGS = 10 * CATEGORY_LEVELS  # that are kept of a column; it will be left out anyway


class NothingToFit(ValueError):
    def __init__(self, left_out: dict[str, str], n: int) -> None:
        others = ", ".join(f"{name:.40} ({why})" for name, why in left_out.items())
        super().__init__(f"X has no column to fit (n_samples={n}), only {others:.400}.")
        self.left_out = left_out


@dataclass(frozen=True)
class Wishes:
    """What the user says of the columns."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    projected: bool = False  # whether many columns of numbers are all to be measurements

    @staticmethod
    def of(given: Any, missing: Any, real: Any, projected: bool = False) -> "Wishes":
        if not isinstance(given, Mapping | None):
            raise ValueError("kinds must be a dict, such as {'region': 'category'}.")
        for name, kind in (given or {}).items():
            check_choice(f"kinds[{name!r}]", kind, (*KINDS, "auto", "ignore"))
        missing, real = (
            tuple(map(cells.as_text, [each] if isinstance(each, str | Real) else list(each)))
            for each in (() if missing is None else missing, () if real is None else real)
        )
        return Wishes(
            {str(name): kind for name, kind in (given or {}).items()}, missing, real, projected
        )


@dataclass(frozen=True)
class Tally:
    """What some rows hold in each column: a `Histogram` of numbers, or a `Counter` of spellings."""

    columns: list[Any]
    censored: Array
    ends: Array  # (2, columns): the range alone, of those that are plain measurements

    def __add__(self, other: "Tally") -> "Tally":
        both = [
            a if isinstance(a, Counter) and len(a) > _MOST_SPELLINGS else a + b
            for a, b in zip(self.columns, other.columns, strict=True)
        ]
        ends = np.fmin(self.ends[0], other.ends[0]), np.fmax(self.ends[1], other.ends[1])
        return Tally(both, self.censored | other.censored, np.array(ends))


def _tally(
    drafts: list[Column], plain: list[str], missing: tuple[str, ...], X: Any, weights: Array | None
) -> Tally:
    frame, found, censored = as_frame(X), list[Any](), np.zeros(len(drafts), bool)
    if absent := sorted({*plain, *(draft.name for draft in drafts)} - {*frame.columns}):
        raise ValueError(f"A chunk lacks {absent[0]!r}, which the first chunk has.")
    for j, draft in enumerate(drafts):
        if draft.continuous:
            values, sides = read_numbers(frame[draft.name], draft, missing)
            # A limit belongs in the range, but is no value that rows are heaped on.
            own = (
                weights
                if sides is None
                else np.where(sides, 1e-9, 1.0 if weights is None else weights)
            )
            found.append(Histogram.of(values, own))
            censored[j] = sides is not None
        else:
            codes, distinct = spellings(frame[draft.name])
            sizes = np.bincount(codes + 1, weights, len(distinct) + 1)[1:].astype(float).tolist()
            typed = (c if isinstance(c, str | Real) else str(c) for c in distinct)
            found.append(+Counter(dict(zip(typed, sizes[: _MOST_SPELLINGS + 1], strict=False))))
    values = frame[plain].to_numpy(
        np.float32 if {*frame.dtypes} == {np.dtype("f4")} else float, na_value=np.nan
    )
    return Tally(found, censored, np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float))


def _draft(series: pd.Series, kind: str | None, wishes: Wishes) -> Column | str:
    """The column as a measurement or a category, to be refined; or why it is left out."""
    name = str(series.name)
    if series.dtype.kind in "Mm" and kind is None:
        return "date"
    if is_numeric(series):
        return Column(name, "measurement")
    if getattr(series.dtype, "ordered", False) and kind in (None, "auto", "rating"):
        return Column(name, "rating", levels=tuple(series.dtype.categories.tolist()))
    if kind in ("category", "yes/no"):
        return Column(name, "category")
    some = series.dropna()
    some, blanks = (
        some.iloc[:: 1 + len(some) // 2000].tolist(),
        {*map(kinds.level_key, wishes.missing)},
    )
    some = [cell for cell in some if not blanks or kinds.level_key(cell) not in blanks]
    reason = reason_in_cells(name, some)
    if kind is None and reason in ("date", "identifier"):
        return reason
    unordered = isinstance(series.dtype, pd.CategoricalDtype) and not any(
        isinstance(cell, str) for cell in some
    )
    if kind in (None, "auto") and (reason or unordered):
        return Column(name, "category")
    if kind == "rating" and reason:
        raise ValueError(
            f"Column {name!r} has words; as a rating it must be an ordered Categorical."
        )
    texts = (cells.bound(cells.tidy(cell))[1] for cell in some if isinstance(cell, str))
    amounts = [amount for amount in map(cells.amount, texts) if amount]
    unit = Counter(amount.unit for amount in amounts if amount.unit).most_common(1)
    decimal = cells.decimal_mark(amounts) or "."
    return Column(name, "measurement", decimal=decimal, unit=unit[0][0] if unit else "")


def _worded(draft: Column, found: Counter[Any], kind: str | None, wishes: Wishes) -> Column | str:
    keys = {cell: kinds.level_key(cell) for cell in found}
    blanks = kinds.blank_keys(keys.values()) | {*map(kinds.level_key, wishes.missing)}
    blanks -= {*map(kinds.level_key, wishes.real)}
    order = [cell if isinstance(cell, str | Real) else str(cell) for cell in draft.levels] or found
    sizes = {cell: found[cell] for cell in order if cell in found and keys[cell] not in blanks}
    column = kinds.of_levels(draft, sizes, "yes/no" if kind == "yes/no" else draft.kind)
    return reason_in_words(column, judged=kind is None) or column


def _numeric(
    draft: Column, found: Histogram, kind: str | None, wishes: Wishes, head: Array | None
) -> Column | str:
    """`head` is the column's first values, unless nothing but its values can leave it out."""
    codes = kinds.missing_codes(found, declared_numbers(wishes.real))
    numbers, draft = found[~np.isin(found.values, codes)], replace(draft, codes=codes)
    if len(numbers) < 2:
        return "constant" if len(numbers) else "empty"
    if head is not None:
        reason = reason_in_values(
            draft.name, without(head, codes), numbers.values[0], numbers.values[-1], False
        )
        if reason and reason not in CATEGORICAL:
            return reason
    if kind is None or kind == "auto":
        kind = kinds.kind_of_numbers(Name(draft.name), numbers, draft.censored)
    if kind not in ("category", "yes/no"):
        return kinds.of_numbers(draft, numbers, kind)
    sizes = dict(zip(map(kinds.plain, numbers.values), numbers.sizes.tolist(), strict=True))
    column = kinds.of_levels(draft, sizes, kind)
    return reason_in_words(column, judged=False) or column


def _plain(name: str, head: Array, low: float, high: float, judged: bool) -> Column | str:
    """One of many measurements, from its range and its first values."""
    if not low < high:
        return "constant" if low == high else "empty"
    if max(-low, high) > LARGEST_VALUE:
        raise ValueError(f"X has infinity, or a value near it, in column {name!r}; make it NaN.")
    reason = reason_in_values(name, head, low, high, False) if judged else None
    whole = not np.nansum(head % 1) and not low % 1 and not high % 1
    column = Column(name, "measurement", low=low, high=high, step=float(whole))
    return reason if reason and reason not in CATEGORICAL else column


def find_schema(
    first: pd.DataFrame,
    over_chunks: Callable[[Callable[[Any, Array | None], Tally]], Tally],
    wishes: Wishes,
    named: bool,
) -> Schema:
    """`over_chunks` sums a function of each chunk and its weights. The columns of an array are
    not `named`, and are all data."""
    names, asked = list(first.columns), wishes.kinds
    if unknown := [name for name in asked if name not in names]:
        raise ValueError(f"kinds has {unknown[0]!r}, which is not a column of X.")
    ours = {names[j] for j in earlier_results(names)} - {*asked}
    found: dict[str, Column | str] = dict.fromkeys(names, "earlier result")
    for name in (name for name in names if name not in ours):
        ignored = asked.get(name) == "ignore"
        found[name] = "ignored" if ignored else _draft(first[name], asked.get(name), wishes)
    drafts = [draft for draft in found.values() if isinstance(draft, Column)]
    numbers = [d.name for d in drafts if d.continuous and asked.get(d.name, "auto") == "auto"]
    plain = []
    if wishes.projected and len(numbers) > WIDE:
        asked = dict.fromkeys(numbers, "measurement") | {
            n: k for n, k in asked.items() if k != "auto"
        }
        plain = [] if wishes.missing else [name for name in numbers if is_numeric(first[name])]
    bulk = {*plain}
    others = [draft for draft in drafts if draft.name not in bulk]
    tally = over_chunks(partial(_tally, others, plain, wishes.missing))
    head = first[plain].iloc[:_PLAIN_ROWS].to_numpy(float, na_value=np.nan)
    for name, values, (low, high) in zip(plain, head.T, tally.ends.T.tolist(), strict=True):
        found[name] = _plain(name, values, low, high, judged=named and name not in wishes.kinds)
    # A column that ends in something like a missing code needs its histogram after all.
    if coded := [
        n
        for n, ends in zip(plain, tally.ends.T, strict=True)
        if isinstance(found[n], Column)
        and any(abs(e) > 90 and kinds.looks_like_code(e) for e in ends)
    ]:
        again = [Column(name, "measurement") for name in coded]
        more = over_chunks(partial(_tally, again, [], wishes.missing))
        others = [*others, *again]
        tally = Tally(
            tally.columns + more.columns, np.r_[tally.censored, more.censored], tally.ends
        )
    for draft, own, censored in zip(others, tally.columns, tally.censored.tolist(), strict=True):
        if not draft.continuous:
            found[draft.name] = _worded(draft, own, asked.get(draft.name), wishes)
            continue
        head = read_numbers(first[draft.name].iloc[:_HEAD_ROWS], draft, wishes.missing)[0]
        judged = head if named and len(drafts) > 1 and draft.name not in wishes.kinds else None
        draft = replace(draft, censored=censored)
        found[draft.name] = _numeric(draft, own, asked.get(draft.name), wishes, judged)
    left_out = {name: why for name, why in found.items() if isinstance(why, str)}
    if len(left_out) == len(names):
        raise NothingToFit(left_out, len(first))
    columns = tuple(column for column in found.values() if isinstance(column, Column))
    return Schema(columns, left_out, wishes.missing, wishes.real)
