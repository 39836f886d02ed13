"""Which kind a column of numbers is. docs/columns.md states the rules for users."""

from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.columns.codes import SCALE_LEVELS
from gaussmix.columns.histogram import Histogram
from gaussmix.columns.vocabulary import Name
from gaussmix.data.schema import Column
from gaussmix.limits import CATEGORY_LEVELS, LARGEST_COUNT

_SKEWED = 0.7


def _heaped(numbers: Histogram) -> bool:
    """Whether the first value has far more rows than its neighbours."""
    return bool(numbers.sizes[0] >= max(3 * numbers.sizes[1:4].mean(), 0.01 * numbers.total))


def _whole_of(name: Name, numbers: Histogram) -> float:
    """1 or 100 if the numbers are parts of that, and else 0."""
    low, high = numbers.values[[0, -1]]
    if low < 0 or high > 100 or {*numbers.values[:3]} <= {0, 1}:
        return 0.0
    if high <= 1:
        return float(high > 0.8 or name.is_percentage or name.mentions("share"))
    return 100.0 * bool(name.is_percentage or (high == 100 and _heaped(numbers[::-1])))


def _peters_out(numbers: Histogram) -> bool:
    """Whether the sizes rise to one peak and then fall to a rare last value, as a count's do."""
    peak, sizes = numbers.sizes.argmax(), numbers.sizes
    rises = np.diff(sizes) / np.sqrt(sizes[1:] + sizes[:-1])
    single = (rises[:peak] > -2).all() and (rises[peak:] < 2).all()
    return bool(single and sizes[-2:].sum() < 0.06 * numbers.total)


def kind_of_numbers(name: Name, numbers: Histogram, censored: bool) -> tuple[str, str]:
    """The kind, and the grounds for it."""
    low, high = numbers.values[[0, -1]]
    if censored:
        positive = low > 0 or (low == 0 and _heaped(numbers))
        return "amount" if positive else "measurement", "numbers, some known only by a limit"
    whole, few = (numbers.values % 1 == 0).all(), numbers.total >= max(4 * len(numbers), 10)
    if few and len(numbers) == 2:
        return "yes/no" if high - low == 1 else "category", "two values"
    if few and whole and name.is_nominal and len(numbers) <= CATEGORY_LEVELS:
        return "category", "whole numbers that repeat, under a name for kinds of thing"
    counts = whole and low >= 0 and numbers.step == 1
    count = "count", "small whole numbers that peter out"
    if few and len(numbers) <= SCALE_LEVELS:
        from_zero = counts and low == 0 and len(numbers) > 4 and high < 2 * len(numbers)
        rating = "rating", "a few values that repeat"
        return count if from_zero and _peters_out(numbers) else rating
    if part_of := _whole_of(name, numbers):
        return "share", f"parts of {part_of:g}"
    if counts and low <= 1 and high <= 500 and numbers.quantile(0.5) <= 15:
        lumpy = numbers.sizes[-1] > max(0.03 * numbers.total, 3)  # a scale with a top
        if numbers.total >= 2 * len(numbers) and numbers.skewness > 0.2 and not lumpy:
            return count
    skewed = numbers.total >= 20 and numbers.skewness > _SKEWED
    if low >= 0 and (skewed or (low == 0 and _heaped(numbers))):
        return "amount", f"never negative, and {'skewed' if skewed else 'heaped at zero'}"
    return "measurement", "numbers of no other kind"


def of_numbers(column: Column, numbers: Histogram, kind: str) -> Column:
    """The column as a kind of number. Raises `ValueError` if its values do not allow that."""
    values, step = numbers.values, numbers.step
    column = replace(column, kind=kind, low=float(values[0]), high=float(values[-1]), step=step)

    def require(holds: Any, need: str) -> None:
        if not holds:
            raise ValueError(f"Column {column.name!r} cannot be fitted as {kind}: {need}.")

    require(column.continuous or not column.censored, "it has censored cells")
    require(kind not in ("amount", "share", "count") or values[0] >= 0, f"it holds {values[0]:g}")
    if kind in ("rating", "category", "yes/no"):
        most = 2 if kind == "yes/no" else CATEGORY_LEVELS
        require(len(values) <= most, f"it has over {most} values")
        levels = tuple(map(_plain, values))
        return replace(column, levels=levels, sizes=tuple(numbers.sizes.tolist()))
    if kind == "count":
        require((values % 1 == 0).all(), "it holds fractions")
        require(values[-1] <= LARGEST_COUNT, f"it passes {LARGEST_COUNT:,}; call it an amount")
        return replace(column, step=1.0)
    if kind == "measurement":
        return column
    require(kind == "amount" or values[-1] <= 100, f"it holds {values[-1]:g}")
    whole = 0.0 if kind == "amount" else 1.0 if values[-1] <= 1 else 100.0
    inner = values[(values > 0) & (values != whole)]
    require(len(inner), "it has no value between its bounds")
    margin = float(min(inner[0], whole - inner[-1] if whole else np.inf)) / 2
    masses = tuple(bound for bound in sorted({0.0, whole}) if numbers.at(bound) >= 2)
    return replace(column, whole=whole, margin=margin, masses=masses)


def full_turn(column: Column) -> float:
    """The value that is the same as 0, for a direction in degrees or an hour of the day; or 0."""
    name, span = Name(column.name), column.high - column.low
    turn = 360.0 if name.mentions("angle") else 24.0 if name.is_about("hour") else 0.0
    return turn if 0.9 * turn < span <= turn and column.high <= turn else 0.0


def _plain(number: float) -> float:
    """A Python number, which is an integer if it can be."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)
