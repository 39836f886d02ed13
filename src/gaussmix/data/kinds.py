"""Which kind a column is, from its values. docs/columns.md states the rules for users."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gaussmix.data import cells
from gaussmix.data.histogram import Histogram
from gaussmix.data.names import Name
from gaussmix.data.schema import Column
from gaussmix.limits import CATEGORY_LEVELS, LARGEST_COUNT

_ANSWERS = dict.fromkeys(["yes", "y", "true", "t", "1"], "yes")
_ANSWERS |= dict.fromkeys(["no", "n", "false", "f", "0"], "no")
_CODE = re.compile(r"-?9+(\.9+)?|-?9+[78]|-?(77+|88+)|-1")
_SCALE_LEVELS = 11  # in a rating, as from 0 to 10
_SKEWED = 0.7


def level_key(cell: Any, yes_or_no: bool = False) -> str:
    """What the spellings of one level have in common."""
    key = " ".join(cells.tidy(cells.as_text(cell)).casefold().split())
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", key)
    return _ANSWERS.get(key, key) if yes_or_no else key


def looks_like_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.7g}"))


def missing_codes(numbers: Histogram, real: Collection[float]) -> tuple[float, ...]:
    """The values at the ends that look like 9999 or -1, repeat, and lie far from the rest."""
    codes: list[float] = []
    for sign in (1, -1):
        side = numbers[::-sign]
        for count in (3, 2, 1):  # as in 97, 98 and 99
            ends, rest = side[:count], side[count:]
            if len(rest) > 1 and all(map(looks_like_code, ends.values)) and _apart(ends, rest):
                codes += [value for value in ends.values.tolist() if value not in real]
                numbers = rest[::-sign]
                break
    return tuple(sorted(codes))


def _apart(ends: Histogram, rest: Histogram) -> bool:
    """Both are in order from the end inward."""
    code, span = ends.values[-1], np.ptp(rest.values)
    gap, scale = abs(code - rest.values[0]), (np.abs(np.diff(rest.values)) == 1).all()
    if code < 0 <= rest.values.min() and (len(rest) >= 8 or scale):
        # The only negative value, unless it is the next step of a scale such as -1, 0, 1.
        return code <= -999 or (ends.total >= 2 and not (scale and gap == 1 and len(rest) < 8))
    if ends.total < 2 or not (len(rest) >= 8 or scale or abs(code) >= 999):
        return False  # prices of 9, 29 and 99 are all real
    heaped = ends.total >= 5 * rest.sizes[:5].mean() and abs(code) >= 999
    return bool(gap >= max(span / 10 if heaped else span, 3 * scale))


def _heaped(numbers: Histogram) -> bool:
    """Whether the first value has far more rows than its neighbours."""
    return bool(numbers.sizes[0] >= max(3 * numbers.sizes[1:4].mean(), 0.01 * numbers.total))


def _whole_of(name: Name, numbers: Histogram) -> float:
    """1 or 100 if the numbers are parts of that, and else 0."""
    low, high = numbers.values[[0, -1]]
    if low < 0 or high > 100:
        return 0.0
    if high <= 1:
        return float(high > 0.8 or name.is_share)
    return 100.0 * bool(name.is_percentage or (high == 100 and _heaped(numbers[::-1])))


def _peters_out(numbers: Histogram) -> bool:
    """Whether the sizes rise to one peak and then fall to a rare last value, as a count's do."""
    peak, sizes = numbers.sizes.argmax(), numbers.sizes
    rises = np.diff(sizes) / np.sqrt(sizes[1:] + sizes[:-1])
    single = (rises[:peak] > -2).all() and (rises[peak:] < 2).all()
    return bool(single and sizes[-2:].sum() < 0.06 * numbers.total)


def kind_of_numbers(name: Name, numbers: Histogram, censored: bool) -> str:
    low, high = numbers.values[[0, -1]]
    if censored:
        return "amount" if low > 0 or (low == 0 and _heaped(numbers)) else "measurement"
    whole, few = (numbers.values % 1 == 0).all(), numbers.total >= max(4 * len(numbers), 10)
    if few and len(numbers) == 2:
        return "yes/no" if high - low == 1 else "category"
    if few and whole and name.is_nominal and len(numbers) <= CATEGORY_LEVELS:
        return "category"
    counts = whole and low >= 0 and numbers.step == 1
    if few and len(numbers) <= _SCALE_LEVELS:
        from_zero = counts and low == 0 and len(numbers) > 4 and high < 2 * len(numbers)
        return "count" if from_zero and _peters_out(numbers) else "rating"
    if _whole_of(name, numbers):
        return "share"
    if counts and low <= 1 and high <= 500 and numbers.quantile(0.5) <= 15:
        lumpy = numbers.sizes[-1] > max(0.03 * numbers.total, 3)  # a scale with a top
        if numbers.total >= 2 * len(numbers) and numbers.skewness > 0.2 and not lumpy:
            return "count"
    skewed = numbers.total >= 20 and numbers.skewness > _SKEWED
    return "amount" if low >= 0 and (skewed or (low == 0 and _heaped(numbers))) else "measurement"


def of_numbers(column: Column, numbers: Histogram, kind: str) -> Column:
    """The column as a kind of number. Raises `ValueError` if its values do not allow that."""
    values, step = numbers.values, numbers.step
    column = replace(column, kind=kind, low=float(values[0]), high=float(values[-1]), step=step)

    def require(holds: Any, need: str) -> None:
        if not holds:
            raise ValueError(f"Column {column.name!r} cannot be fitted as {kind}: {need}.")

    require(column.continuous or not column.censored, "it has censored cells")
    require(kind in ("measurement", "rating") or values[0] >= 0, f"it holds {values[0]:g}")
    if kind == "rating":
        require(len(values) <= CATEGORY_LEVELS, f"it has over {CATEGORY_LEVELS} values")
        return replace(column, levels=tuple(map(plain, values)), sizes=tuple(numbers.sizes))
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


def plain(number: float) -> float:
    """A Python number, which is an integer if it can be."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)


def blank_keys(keys: Collection[str]) -> set[str]:
    """The words that mean a missing cell among levels with these keys."""
    blanks = {*cells.MISSING} - {"none", "unknown", "nil", "无"}  # these can well be answers
    others = {*keys} - blanks
    if "+" in others:
        blanks.remove("-")
    if len(others - {*_ANSWERS}) > 1 and others & {"eu", "emea", "apac", "latam", "af", "za"}:
        blanks.remove("na")  # North America, or Namibia
    return blanks


def of_levels(column: Column, spellings: Mapping[Any, float], kind: str) -> Column:
    """The column as levels, from the rows with each spelling. The commonest names its level."""
    answers = {level_key(cell, True) for cell in spellings} == {"yes", "no"}
    names: dict[str, Any] = {}
    sizes: dict[str, float] = {}
    for cell in sorted(spellings, key=lambda cell: (-spellings[cell], str(cell))):
        key = level_key(cell, answers and kind != "rating")
        names.setdefault(key, " ".join(cell.split()) if isinstance(cell, str) else cell)
        sizes[key] = sizes.get(key, 0.0) + spellings[cell]
    if kind == "rating":
        keys = list(dict.fromkeys(map(level_key, spellings)))  # they come in the scale's order
    else:
        keys = sorted(
            names, key=lambda k: (1, 0, k) if isinstance(names[k], str) else (0, names[k])
        )
    total = sum(sizes.values())
    least = max(min(5, 0.02 * total), 0.001 * total) * (kind != "rating")
    rare = tuple(place for place, key in enumerate(keys) if sizes[key] < least)
    if kind == "yes/no" and len(keys) > 2:
        raise ValueError(f"Column {column.name!r} has {len(keys)} levels, and yes/no has two.")
    return replace(
        column,
        kind="yes/no" if answers and kind != "rating" else kind,
        levels=tuple(names[key] for key in keys),
        sizes=tuple(sizes[key] for key in keys),
        rare=rare if 1 < len(rare) < len(keys) else (),
    )
