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
from gaussmix.columns.tally import Tally
from gaussmix.columns.vocabulary import DASHES, NONE, UNDETECTED
from gaussmix.data.schema import Column

SCALE_LEVELS = 11  # in a rating, as from 0 to 10
_CODE = re.compile(r"-?(9+[5-9]?(\.9+)?|7+|8+|32767|32768|65535)|-(\d)\3*")
_MOST_CODES = 9  # at one end of a column
_VALLEY = 10.0  # rows that a gap would hold, if the code were just the column's tail
_HEAP = 5.0  # times as many rows as the values beside it
_IMPOSSIBLE = 5.0  # times the range of the other values
_TOP = re.compile(r"(\d+(\.\d+)?) ?\+")  # as in an age of 90+


def looks_like_code(value: float) -> bool:
    """Fractions are taken to the digits of float32, in which files often hold them."""
    return bool(_CODE.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}"))


def _is_sure(ends: Histogram, rest: Histogram) -> bool | None:
    """Whether a column cannot hold the values at one end; None if they are plausible.

    Both histograms run from that end inward.
    """
    code, span = ends.values[-1], np.ptp(rest.values)
    gap, steps = abs(code - rest.values[0]), np.abs(np.diff(rest.values))
    scale = len(rest) <= SCALE_LEVELS and bool((steps == 1).all())
    step = 1.0 if scale else steps.min()
    valley = ends.sizes[-1] * (gap / step - 1) >= _VALLEY
    heaped = ends.sizes[-1] >= _HEAP * rest.sizes[:5].mean()
    if not (scale or len(rest) >= 8 or abs(code) >= 999):
        return None  # a few fixed values, such as prices, can lie anywhere
    if code < 0 <= rest.values.min():
        mirrored = np.array_equal(-ends.values, rest.values[::-1])  # a scale such as -2, -1, 1, 2
        return None if mirrored else True if valley else False if heaped and not scale else None
    if not valley or rest.sizes @ (rest.values % 10 == 9) > rest.total / 2:
        return None  # 999 is a price like 199 and 299
    far = gap >= span or (scale and gap >= 2) or (heaped and abs(code) >= 999 and gap >= span / 10)
    return bool(gap >= _IMPOSSIBLE * span) if far else None


def with_codes(
    column: Column, numbers: Histogram, tally: Tally, real: tuple[str, ...]
) -> tuple[Column, Histogram]:
    """The column with its missing codes, and the numbers without them."""
    for direction in (1, -1):
        side = numbers[::direction]
        alike = [*map(looks_like_code, side.values[:_MOST_CODES].tolist()), False].index(False)
        for count in range(min(alike, len(side) - 2), 0, -1):
            ends, rest = side[:count], side[count:]
            if tally.is_repeated(ends.total) and (sure := _is_sure(ends, rest)) is not None:
                codes = ends.values[~among(ends.values, real)].tolist()
                doubtful = (*column.doubtful, *([] if sure else map(cells.key, codes)))
                column = replace(column, codes=(*column.codes, *codes), doubtful=doubtful)
                break
    numbers = numbers[~np.isin(numbers.values, column.codes)]
    return replace(column, codes=tuple(sorted(column.codes))), numbers


def is_limit(key: str) -> bool:
    """Whether a word among numbers stands for a censored cell."""
    return bool(UNDETECTED.fullmatch(key) or _TOP.fullmatch(key))


def with_words(
    column: Column, numbers: Histogram, words: dict[str, float]
) -> tuple[Column, Histogram]:
    """The column with what its words stand for, and the numbers with those that are added.

    `none` is 0 where that is the one value that is lacking. Where 0 is only possible, it and a
    dash are doubtful.
    """
    (low, high), meanings, doubtful = numbers.values[[0, -1]].tolist(), [], [*column.doubtful]
    for key, size in sorted(words.items()):
        if top := _TOP.fullmatch(key):
            meanings.append((key, float(top[1]), 1))
        elif is_limit(key) and low >= 0 < high:
            meanings.append((key, float(numbers.values[numbers.values > 0][0]), -1))
        elif key in NONE and low == numbers.step > 0:
            meanings.append((key, 0.0, 0))
            numbers += Histogram(np.zeros(1), np.array([size]))
        elif key in NONE | DASHES and low <= (high - low) / 4 and high > 0 and not numbers.at(0):
            doubtful.append(key)
    censored = column.censored or any(side for _, _, side in meanings)
    column = replace(column, words=tuple(meanings), doubtful=tuple(doubtful), censored=censored)
    return column, numbers
