"""Why a column is left out. Its values must bear the reason out; its name only supports them.

Each function gives the reason and the grounds for it, or None.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussmix.checks import Array
from gaussmix.columns import cells
from gaussmix.columns.chunks import MOST_SPELLINGS
from gaussmix.columns.codes import SCALE_LEVELS
from gaussmix.columns.histogram import Histogram
from gaussmix.columns.tally import FEW, Tally
from gaussmix.columns.vocabulary import ROW_INDEX, Name
from gaussmix.limits import CATEGORY_LEVELS

Reason = tuple[str, str]

# For each part of a date, the values on which a whole round of it ends.
_ROUNDS = {"month": [12], "quarter": [4], "week": [52, 53], "day": [6, 7, 30, 31, 365, 366]}
_FEWEST = 20  # rows from which values alone can show a date or a counter
_ADDRESS = re.compile(  # of mail or a page; a hash; a telephone's, a social security or IP number
    r"\S+@\S+\.\w+|https?://\S+|[0-9a-f-]{16,}|\+?\(?\d+\)?([-. ]\d+){2,}", re.IGNORECASE
)
_SERIAL = re.compile(r"[^\W\d]{0,5}[-_]?\d{4,}|0\d\d+")
TOO_MANY = f"over {CATEGORY_LEVELS} levels", "a category cannot have so many"
_ANSWER_KEY = "class label", "a few levels that repeat, under a name for the answer"


def _most(sizes: Mapping[Any, float], test: Any) -> bool:
    """Whether most rows pass, by up to 200 of the spellings."""
    some = [*sizes][:: 1 + len(sizes) // 200]
    return 2 * sum(sizes[cell] for cell in some if test(cell)) > sum(map(sizes.__getitem__, some))


def in_words(name: Name, sizes: Mapping[Any, float], tally: Tally, doubted: bool) -> Reason | None:
    """From the rows at each level. Unless the column is `doubted`, only what makes it useless."""
    if doubted and _most(sizes, lambda cell: cells.form(cell) == "date"):
        return "date", "most cells are dates or times"
    shared = sum(size for size in sizes.values() if tally.is_repeated(size))
    if len(sizes) > 1 and shared < (0.5 if doubted else 0.1) * sum(sizes.values()):
        short = _most(sizes, lambda cell: str(cell).count(" ") < 3)
        if short and CATEGORY_LEVELS < len(sizes) < 0.9 * min(tally.total, MOST_SPELLINGS):
            return TOO_MANY
        return "identifier" if short else "free text", "most of its words are in only a few rows"
    if len(sizes) > 1 and doubted:
        many = len(sizes) > SCALE_LEVELS
        if _most(sizes, lambda cell: _ADDRESS.fullmatch(str(cell))):
            return "identifier", "its words are addresses or keys"
        if many and (name.is_key or _most(sizes, lambda cell: _SERIAL.fullmatch(str(cell)))):
            return "identifier", "it has many levels, which are keys by their form or their name"
        named = len(sizes) >= FEW and _most(sizes, lambda c: re.search(r"\d|\w,? \w", str(c)))
        full = len(sizes) >= FEW and _most(sizes, lambda c: str(c).istitle() and " " in str(c))
        plainly = (many or named) and name.is_only("person", "of a person")
        if plainly or (full and name.is_of_people):
            return "identifier", "its words name people"
    if sum(map(tally.is_repeated, sizes.values())) >= CATEGORY_LEVELS:
        return TOO_MANY
    return None


def as_answer_key(name: Name, levels: int, rows: float) -> Reason | None:
    return _ANSWER_KEY if name.is_answer_key and 1 < levels <= min(100, max(rows / 2, 3)) else None


def as_time_of_day(name: Name, unit: str, numbers: Histogram) -> Reason | None:
    """Times such as 17:30 are on the clock if they lie in waking hours, and else durations."""
    if unit not in (cells.MINUTES, cells.HOURS):
        return None
    hour = 60 if unit == cells.MINUTES else 3600
    daytime = numbers.values[-1] < 24 * hour and numbers.quantile(0.5) >= 6 * hour
    timed = name.mentions("duration") or (unit == cells.MINUTES and (numbers.values % 1).any())
    return ("date", "its times are those of a day") if daytime and not timed else None


def _is_date(name: Name, values: Array, low: float, high: float, whole: bool) -> bool:
    """A year that is a property of its row, as a year of birth is, is a number."""
    if name.is_only("year", "of a year") and low >= 1800 and high <= 2200:
        return True
    even = abs(2 * values.mean() - low - high) < 0.3 * (high - low)  # unlike drinks_day
    for part, ends in _ROUNDS.items() if whole else ():
        alone = name.is_only(part) and low >= 1 and high <= {"month": 12, "day": 31}.get(part, 0)
        if alone or (name.is_about(part) and low in (0, 1) and high in ends and even):
            return True
    # A spreadsheet's serial numbers, 20240131, or seconds since 1970.
    if name.is_about("date") and low > 10_000:
        return True
    if not whole or len(values) < _FEWEST or low < 190_000:
        return False
    months, days = np.divmod(values, 100) if low > 1e7 else (values, 1)  # 20240131, or 202401
    valid = (months > 190_000) & (months < 210_000) & np.isin(months % 100, range(1, 13))
    return bool((valid & (days >= 1) & (days <= 31)).all()) and len(np.unique(months % 100)) > 2


def _counts_rows(values: Array, distinct: Array, sizes: Array) -> bool:
    """Row numbers, which may skip a few, be shuffled, or start again from 0 or 1."""
    n, width = len(values), np.ptp(distinct) + 1
    if len(distinct) < _FEWEST:
        return n > 3 and bool((np.diff(values) == 1).all())
    if len(distinct) == n:
        # Measurements repeat by chance: about n**2 / 2 / width pairs would be equal, at the least.
        # A scale in even steps has no repeats either, and nor has a running total.
        one_length = len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
        rising = (np.diff(values) > 0).all() and not one_length
        uneven = np.ptp(np.diff(distinct)) > 0 and not rising
        return n >= 0.85 * width or (n * (n - 1) / 2 / width >= 9 and uneven)
    whole_rounds = len(distinct) == width >= sizes[0] and (np.diff(sizes) <= 0).all()
    return bool(distinct[0] <= 1 and whole_rounds)


def _is_key(name: Name, values: Array, distinct: Array) -> bool:
    """Whether whole numbers are keys, by their name. The less it says, the more the values must."""
    n, width = len(values), np.ptp(distinct) + 1
    digits = np.floor(np.log10(np.maximum(values, 1))).astype(int) + 1
    usual = np.bincount(digits).argmax()
    long, unique = usual >= 5 and (digits == usual).mean() >= 0.85, len(distinct) > 0.9 * n
    if len(distinct) <= SCALE_LEVELS and not unique:
        return False  # so few are a category
    for fewest in (4, 6, 8):
        if name.is_about(f"{fewest} digits"):
            return bool(usual >= fewest)
    if name.is_about("code"):
        repeated = len(distinct) <= min(n / 4, CATEGORY_LEVELS)  # then they are a category
        return not repeated and bool(np.ptp(digits) == 0 or not n / 2 < len(distinct) < n)
    dense = len(distinct) > 0.8 * width or (len(distinct) == n and n * n > 4 * width)
    # "Number of visits" is a count, where "Visit number" is not. "Price index" is no serial.
    if name.is_about("serial") and name.words == name.all_words and not name.is_key:
        measure = name.words[-1] == "index" and len(name.words) > 1
        return bool(long or (unique and dense)) and not measure
    return name.is_key or (name.is_entity and bool(long or dense))


def in_numbers(
    name: Name, values: Array, low: float, high: float, unnamed: bool, given: bool
) -> Reason | None:
    """From the column's first values, and the range of all.

    `unnamed` columns lead a file's header, as pandas saves its index. For a predictor, which is
    `given`, a year or a counter is a number like any other.
    """
    if len(values := values[np.isfinite(values)].astype(float)) < 2:
        return None
    whole = bool((values == np.rint(values)).all())
    if (unnamed or ROW_INDEX.fullmatch(name.text)) and (whole or (np.diff(values) > 0).all()):
        return "row index", "whole or rising numbers, where a program saves its row numbers"
    if not given and _is_date(name, values, low, high, whole):
        return "date", "its numbers are those of a calendar"
    if not whole or low < 0:
        return None
    distinct, sizes = np.unique(values, return_counts=True)
    if _is_key(name, values, distinct):
        return "identifier", "many whole numbers, under a name for keys"
    long = low >= 1e9 and len(f"{low:.0f}") == len(f"{high:.0f}") and high > 2 * low
    if long and len(distinct) >= _FEWEST and (values % 10 > 0).mean() > 0.5:
        return "identifier", "whole numbers of ten digits or more, all of one length"
    if not given and _counts_rows(values, distinct, sizes):
        return "identifier", "whole numbers that count the rows, or never repeat where others would"
    return None
