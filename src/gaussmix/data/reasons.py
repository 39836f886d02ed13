"""Why a table's column is not fitted, or not as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussmix.data import cells
from gaussmix.data.names import Name
from gaussmix.data.schema import Column
from gaussmix.kernels.compile import Array
from gaussmix.limits import CATEGORY_LEVELS

_YEARS = {"year", "yr", "fy", "jahr", "année", "año", "anno", "ano", "年", "年份", "年度"}
_DATES = {"date", "datetime", "timestamp", "日期"}
# A part of a date: the most that it can be, and the values on which a whole round of it ends.
_PARTS = {"month": 12, "月": 12, "月份": 12, "day": 31, "weekday": 7}
_ROUNDS = {"month": [12], "quarter": [4], "week": [52, 53], "day": [6, 7, 30, 31, 365, 366]}
CATEGORICAL = ("two values", "category codes")  # reasons that hold only against a Gaussian
_MOST_ANSWERS = 12
_FEWEST = 20  # rows from which values alone can show a date
_OURS = re.compile(r"(cluster|p_\d+|p_noise|uncertainty|log_density)(_\d+)?")


def earlier_results(names: Sequence[str]) -> set[int]:
    """The columns that `gaussmix fit` added, if this table is its output."""
    ours = {"cluster", "uncertainty", "log_density"} <= set(names)
    return {j for j, name in enumerate(names) if ours and _OURS.fullmatch(name)}


def _are_answers(column: Sequence[Any]) -> bool:
    """Whether cells that look like numbers are a few labels: `3`, `4`, `5+`, or `1 Yes`, `2 No`."""
    sizes = Counter(cells.tidy(cells.as_text(c)) for c in column if cells.kind(c) != "missing")
    if not 1 < len(sizes) <= _MOST_ANSWERS:
        return False
    amounts = {text: cells.amount(cells.bound(text)[1]) for text in sizes}
    if all(cells.bound(text)[0] for text in sizes):
        return True
    units = Counter(amount.unit for amount in amounts.values() if amount).most_common(1)
    numbers = (
        t for t, amount in amounts.items() if amount and cells.suits(amount.unit, units[0][0])
    )
    return sizes.total() - sum(sizes[text] for text in numbers) >= max(0.02 * sizes.total(), 3)


def reason_in_words(column: Column, judged: bool) -> str | None:
    """Why a column of levels is left out. Unless it is `judged`, the user has asked for it."""
    count, rows, name = len(column.levels), sum(column.sizes), Name(column.name)
    if count < 2:
        return "constant" if count else "empty"
    length = np.mean([len(str(level)) for level in column.levels])
    if judged and (count > max(rows / 2, 2) or (count > 20 and length > 60)):
        return "identifier" if length < 25 and count >= 0.9 * min(rows, 2000) else "free text"
    if count > CATEGORY_LEVELS:
        return f"over {CATEGORY_LEVELS} levels"
    return "class label" if judged and name.is_answer_key else None


def reason_in_cells(name: str, column: Sequence[Any]) -> str | None:
    """Why a column is no measurement, where some of its cells are enough to tell."""
    kinds = Counter(map(cells.kind, column))
    if kinds["text"] + kinds["date"] > 20 * kinds["number"]:
        if kinds["date"] > kinds["text"]:
            return "date"
        return "identifier" if Name(name).suggests_id else "text"
    if Name(name).is_id and kinds["text"]:
        return "identifier"
    if _are_answers(column):
        return "text"
    texts = [cell.strip() for cell in column if isinstance(cell, str) and cells.amount(cell)]
    padded = any(len(text) > 1 and text[0] == "0" for text in texts)
    return "identifier" if padded and all(map(str.isdecimal, texts)) else None


def _is_counter(values: Array) -> bool:
    """Row numbers, which may restart, skip a few, or be shuffled."""
    if len(values) < 8:
        return len(values) > 3 and bool((np.diff(values) == 1).all())
    steps = [np.diff(values)]
    if len(values) >= 20 and len(np.unique(values)) == len(values):
        steps.append(np.diff(np.sort(values)))
    return max((step == 1).mean() for step in steps) >= 0.85


def _is_date(name: Name, values: Array, whole: bool) -> bool:
    low, high, alone = values.min(), values.max(), name.text.casefold() == name.noun
    if _YEARS.intersection(name.words) and low >= 1800 and high <= 2200:
        return whole or alone
    if whole and low >= 0 and alone and high <= _PARTS.get(name.noun, 0):
        return True
    if whole and low in (0, 1) and high in _ROUNDS.get(name.noun, ()):
        return True
    # A spreadsheet's serial numbers, 20240131, or seconds since 1970.
    if _DATES.intersection(name.words) and low > 10_000:
        return True
    if not whole or len(values) < _FEWEST:
        return False
    months, days = np.divmod(values, 100) if low > 1e7 else (values, 1)  # 20240131, or 202401
    valid = (months > 190_000) & (months < 210_000) & np.isin(months % 100, range(1, 13))
    return bool((valid & (days >= 1) & (days <= 31)).all()) and len(np.unique(months % 100)) > 2


def _is_identifier(name: Name, values: Array) -> bool:
    """Whether whole numbers are keys. The less the name says, the more the values must."""
    n, distinct = len(values), np.unique(values)
    if name.is_id or _is_counter(values):
        return True
    if distinct[0] < 0:
        return False
    digits = np.floor(np.log10(np.maximum(values, 1))).astype(int) + 1
    usual, width = np.bincount(digits).argmax(), np.ptp(distinct) + 1
    one_length = np.ptp(digits) == 0
    ordered = bool((np.diff(values) >= 0).all())
    # Measurements repeat by chance: about this many pairs would be equal, at the least.
    repeats = n * (n - 1) / 2 / width if len(distinct) == n else 0
    # A scale in even steps has no repeats either, and nor has a running total.
    if repeats >= 9 and np.ptp(np.diff(distinct)) and (one_length or not ordered):
        return True
    if name.fewest_digits:
        return bool(usual >= name.fewest_digits)
    if name.noun == "code":
        return bool(one_length or not n / 2 < len(distinct) < n)
    long = usual >= 5 and (digits == usual).mean() >= 0.85
    if name.is_serial:
        return bool(long or len(distinct) > 0.9 * n)
    return name.is_entity and bool(long or ordered or repeats >= 2 or len(distinct) > 0.8 * width)


def reason_in_values(
    text: str, values: Array, low: float, high: float, leading: bool
) -> str | None:
    """Why a numeric column is no measurement, from some of its values and the range of all.

    `leading` columns are those without a name at the left of a header, as pandas saves its index.
    """
    if not low <= high:
        return "empty"
    if low == high:
        return "constant"
    values, name = values[~np.isnan(values)].astype(float), Name(text)
    if not len(values):
        return None
    whole = bool((values == np.rint(values)).all())
    if (leading and (np.diff(values) > 0).all()) or (whole and (leading or name.is_row_index)):
        return "row index"
    if _is_date(name, values, whole):
        return "date"
    if not whole:
        return None
    if name.noun == "code" and high < 100 and len(np.unique(values)) <= len(values) / 4:
        return "category codes"
    if _is_identifier(name, values):
        return "identifier"
    variety = len(np.unique(np.append(values, [low, high])))
    if name.is_class and variety <= min(100, max(len(values) / 2, 3)):
        return "class label"
    return "two values" if variety == 2 and len(values) >= 10 else None
