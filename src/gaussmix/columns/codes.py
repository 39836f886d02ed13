"""The numbers and words that stand for something else in a column of numbers.

A code counts as missing if it looks like one, is in more than a few rows, and is implausible for
its column. It is `doubtful`, and never overwritten, unless the column cannot hold it at all.
"""

import re
from dataclasses import replace

import numpy as np

from gaussmix.columns import cells
from gaussmix.columns.hints import among
from gaussmix.columns.histogram import Histogram
from gaussmix.columns.tally import FEW, Tally
from gaussmix.columns.vocabulary import DASHES, NO_ANSWER, NONE, UNDETECTED
from gaussmix.data.schema import Column

SCALE_LEVELS = 11  # in a rating, as from 0 to 10
_CODE = re.compile(
    r"-?(9+[5-9]?(\.9+)?|66+|7+|8+|32767|32768|65535)|-(\d)\3*|-999\.25|9\.96921e\+36"
)
_MOST_CODES = 9  # at one end of a column
_VALLEY = 10.0  # rows that a gap would hold, if the code were just the column's tail
_HEAP = 5.0  # times as many rows as the values beside it
_IMPOSSIBLE = 5.0  # times the range of the other values
_DEEP = 8.0  # below the other values; a frost, a basement or a lost bet lies nearer
_TOP = re.compile(r"(\d+(\.\d+)?) ?(\+|(or|and) (more|over|older|above|up))")  # an age of 90+


def looks_like_code(value: float) -> bool:
    """Fractions are taken to the digits of float32, in which files often hold them."""
    return bool(_CODE.fullmatch(f"{value:.7g}" if value % 1 or value > 1e15 else f"{value:.0f}"))


def _is_scale(rest: Histogram) -> bool:
    """Whether they are a few whole answers from 0 or 1, of which one or two may be unused."""
    low, high, whole = rest.values.min(), rest.values.max(), (rest.values % 1 == 0).all()
    return bool(whole and low in (0, 1) and high < min(SCALE_LEVELS, len(rest) + 3))


def _is_menu(rest: Histogram) -> bool:
    """Whether they are a few fixed values, such as prices, which can lie anywhere."""
    repeating = len(rest) <= 2 * SCALE_LEVELS and rest.total >= 4 * len(rest)
    return len(rest) < 4 or (repeating and np.median(np.abs(np.diff(rest.values))) > 1)


def _is_implausible(ends: Histogram, rest: Histogram) -> bool:
    """Of the values at one end of a column. Both histograms run from that end inward."""
    code, span, rows = ends.values[-1], np.ptp(rest.values), ends.sizes[-1]
    gap, below_zero = abs(code - rest.values[0]), code < 0 <= rest.values.min()
    if ends.total < FEW and gap < span:
        return False
    if np.array_equal(-ends.values, rest.values[::-1]):
        return False  # a scale such as -2, -1, 1, 2
    if _is_scale(rest):
        # One skipped value is chance, as with 5 or 7 days a week, unless the codes end at 9.
        return gap >= 3 or (gap == 2 and (below_zero or ends.values[0] == 9))
    if _is_menu(rest):
        return gap >= 4 * _IMPOSSIBLE * span or (below_zero and abs(code) >= 99)
    valley = rows * (gap / np.abs(np.diff(rest.values)).min() - 1) >= _VALLEY
    heaped = rows >= _HEAP * rest.sizes[:5].mean()
    if below_zero:
        return valley or (heaped and len(rest) > SCALE_LEVELS)
    if rest.sizes @ (rest.values % 10 == 9) > rest.total / 2:
        return False  # 999 is a price like 199 and 299
    far = gap >= span or (heaped and abs(code) >= 999 and gap >= span / 10)
    return valley and far and abs(code) > 9


def _is_impossible(code: float, rest: Histogram) -> bool:
    gap = np.abs(code - rest.values).min()
    if code < 0 <= rest.values.min():
        return gap >= _DEEP
    return gap >= _IMPOSSIBLE * np.ptp(rest.values) and (_is_scale(rest) or not _is_menu(rest))


def _from_first_code(side: Histogram) -> Histogram:
    """Without the few wild cells that may lie beyond a long code."""
    wild = side.values[: np.searchsorted(side.sizes.cumsum(), FEW) + 1].tolist()
    return side[next((i for i, v in enumerate(wild) if abs(v) >= 999 and looks_like_code(v)), 0) :]


def with_codes(
    column: Column, numbers: Histogram, tally: Tally, real: tuple[str, ...]
) -> tuple[Column, Histogram]:
    """The column with its missing codes, and the numbers without them."""
    for direction in (1, -1):
        side = _from_first_code(numbers[::direction])
        alike = [*map(looks_like_code, side.values[:_MOST_CODES].tolist()), False].index(False)
        for count in range(min(alike, len(side) - 2), 0, -1):
            ends, rest = side[:count], side[count:]
            outside = direction < 0 or ends.values[-1] < 0  # no code is a low positive number
            if outside and tally.is_repeated(ends.total) and _is_implausible(ends, rest):
                codes = ends.values[~among(ends.values, real)].tolist()
                doubtful = (cells.key(code) for code in codes if not _is_impossible(code, rest))
                column = replace(column, codes=tuple(sorted([*column.codes, *codes])))
                column = replace(column, doubtful=(*column.doubtful, *doubtful))
                numbers = numbers[~np.isin(numbers.values, codes)]
                break
    return column, numbers


def is_limit(key: str) -> bool:
    """Whether a word among numbers stands for a censored cell."""
    return bool(UNDETECTED.fullmatch(key) or _TOP.fullmatch(key))


def with_words(
    column: Column, numbers: Histogram, words: dict[str, float]
) -> tuple[Column, Histogram]:
    """The column with what its words stand for, and the numbers with those that are added.

    `none` is 0 where that is the one value that is lacking. Where 0 is only possible, it is
    doubtful, and so is a dash if no cell says 0. So is an answer such as `refused`.
    """
    (low, high), meanings, doubtful = numbers.values[[0, -1]].tolist(), [], [*column.doubtful]
    zeros = NONE if numbers.at(0) else NONE | DASHES
    for key, size in sorted(words.items()):
        if top := _TOP.fullmatch(key):
            meanings.append((key, float(top[1]), 1))
        elif is_limit(key) and high > 0:
            meanings.append((key, float(numbers.values[numbers.values > 0][0]), -1))
        elif key in NONE and low == numbers.step > 0:
            meanings.append((key, 0.0, 0))
            numbers += Histogram(np.zeros(1), np.array([size]))
        elif key in NO_ANSWER or (key in zeros and low <= (high - low) / 4 and high > 0):
            doubtful.append(key)
    censored = column.censored or any(side for _, _, side in meanings)
    column = replace(column, words=tuple(meanings), doubtful=tuple(doubtful), censored=censored)
    return column, numbers
