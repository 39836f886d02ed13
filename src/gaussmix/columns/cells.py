"""What one cell holds: a number or a duration as people write it, nothing, a date or a word."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import filterfalse, islice
from numbers import Real
from operator import mul
from typing import Any, NamedTuple

from gaussmix.columns.vocabulary import (
    AMBIGUOUS,
    ANSWERS,
    DASHES,
    FLAGS,
    MARKERS,
    NO_NUMBER,
    UNDETECTED,
)

_CURRENCY = "R\\$|US\\$|[$€£¥₹₩₽]"
_UNIT = r"%|‰|(?!st$|nd$|rd$|th$|[ap]m$)°?[^\W\d_]{1,5}[23]?(?:/\w{1,4})?"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{_CURRENCY})? ?(?P<late>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9])?\.?)(?P<power>[eE][-+]?[0-9]{1,4})?"
    rf"(?P<trailing>-?) ?(?P<after>{_CURRENCY}|{_UNIT})?"
)


# Digits in groups of three, or as in India: 12,34,567.
_SPELLINGS = {
    ".": re.compile(r"(\d*|[1-9]\d{,2}([,' ])(\d{3}\2)*\d{3}|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{,2}([.' ])(\d{3}\2)*\d{3})(,\d*)?"),
}
_DATE = re.compile(
    r"\d{4}[-/.年]\d\d?[-/.月]\d|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}(?![\d.])|\d{4}[-/]\d\d$|\d\d?:\d\d"
    r"|\d\d?(-[^\W\d]{3,9}-(\d\d)?| [^\W\d]{3,9}\.? \d\d)\d\d\b|[^\W\d]{3,9}\.? \d\d?, \d{4}"
)
# Three decimals are not plain, since 1.234 may be a thousand.
_PLAIN = re.compile(r"-?(0|[1-9][0-9]*)(\.([0-9]{1,2}|[0-9]{4,}))?")
_BOUND = re.compile(r"(?:ND ?)?([<>]=?|[≤≥]) *(.+)|ND ?\((.+)\)")
_FLAGGED = re.compile(rf"(.*\d) ?({FLAGS.pattern})")
_CLOCK = re.compile(r"(?:(\d{1,6}) days?,? )?(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)")
_SPAN = re.compile(
    r"(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)"
)
_SPANS = re.compile(rf"(?:pt?)?(?:{_SPAN.pattern}[ ,t]*)+")  # 1h 20min, or ISO 8601's PT1H20M
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
# The units of a duration, which is read in seconds. The first two could be times of day.
CLOCKS = MINUTES, HOURS, SPAN = "m:ss", "h:mm:ss", "[h]:mm:ss"
_LOOKALIKES = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\0": None}
    | dict.fromkeys("\u200b\u200e\u200f\ufeff")
)


class Amount(NamedTuple):
    """A written number. `point` and `comma` are its value with each decimal mark, if it has one."""

    point: float | None
    comma: float | None
    unit: str = ""
    side: int = 0  # -1 if it is only known to be below that value, and 1 if above

    def value(self, decimal: str | None) -> float | None:
        return self.comma if decimal == "," else self.point


def is_money(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def tidy(cell: str) -> str:
    """Without padding, and with full-width digits and odd spaces as their plain forms."""
    return unicodedata.normalize("NFKC", cell).translate(_LOOKALIKES).strip()


def _amount(text: str) -> Amount | None:
    """Read tidy text such as `-1.5e3`, `1 234,5`, `$1,200`, `(45)`, `45-`, `12%` or `39 mm`."""
    owed = text[:1] == "(" and text[-1:] == ")"
    if not (match := _AMOUNT.fullmatch(text[1:-1] if owed else text)):
        return None
    signs = match["sign"] + match["late"] + match["trailing"] + "-" * owed
    unit = (match["before"] or "") + (match["after"] or "")
    if len(signs) > 1 or (match["trailing"] and not re.fullmatch(f"{_CURRENCY}|%|", unit)):
        return None  # 3-pack is a word
    # 12% is 0.12, as in the workbook from which the text was saved.
    power = int((match["power"] or "e0")[1:]) - 2 * (unit == "%")
    values = [
        float(signs + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + f"e{power}")
        if spelling.fullmatch(digits := match["digits"])
        else None
        for mark, spelling in _SPELLINGS.items()
    ]
    if values[0] is not None and unit in ("$", "US$", "£", "¥", "₹") and "," in match["digits"]:
        values[1] = None  # $1,200 is never a fraction
    return None if values == [None, None] else Amount(values[0], values[1], unit)


def seconds(text: str) -> float | None:
    """Of tidy text such as `2 min` or `1h 20m`."""
    if not _SPANS.fullmatch(text := text.lower()):
        return None
    return sum(float(count) * _SECONDS[unit[0]] for count, unit in _SPAN.findall(text))


def _duration(text: str) -> Amount | None:
    if clock := _CLOCK.fullmatch(text):
        parts = [float((part or "0").replace(",", ".")) for part in clock.groups()]
        total = round(sum(map(mul, parts, _SECONDS.values())), 9)
        return Amount(total, total, SPAN if clock[1] else HOURS if clock[2] else MINUTES)
    return None if (span := seconds(text)) is None else Amount(span, span, SPAN)


def number(cell: Any) -> Amount | None:
    """The number in a cell, which may be a limit such as `<1.5`, a duration such as `1:18.250`,
    or a reading with a flag in place of its unit."""
    if isinstance(cell, datetime.timedelta):
        return Amount(cell.total_seconds(), cell.total_seconds(), SPAN)
    if isinstance(cell, Real | Decimal):
        return None if isinstance(cell, bool) or cell != cell else Amount(float(cell), float(cell))
    if plain := _PLAIN.fullmatch(text := as_text(cell)):
        return Amount(float(text), None if plain[2] else float(text))
    if bound := _BOUND.fullmatch(text := tidy(text)):
        limit = _amount(bound[2] or bound[3])
        return limit and limit._replace(side=1 if bound[1] in (">", ">=", "≥") else -1)
    if (flagged := _FLAGGED.fullmatch(text)) and (reading := _amount(flagged[1])):
        return None if reading.unit else reading._replace(unit=flagged[2])
    return _amount(text) or _duration(text)


def written(value: float, unit: str, decimal: str) -> str:
    """The reverse of `number`."""
    if unit in CLOCKS:
        minutes, rest = divmod(round(max(value, 0.0), 6), 60)
        start = f"{minutes:.0f}" if unit == MINUTES else f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        return f"{start}:{rest:09.6f}".rstrip("0").rstrip(".").replace(".", decimal)
    text = as_text(float(f"{value * (100 if unit == '%' else 1):.12g}"), decimal)
    return text if is_money(unit) else f"{text}{' ' * (unit not in '%')}{unit}"


def spelling(cell: Any) -> str:
    """A word without padding, and without the apostrophe that keeps it from being a formula."""
    return re.sub(r"^'(?=[-+=@])", "", " ".join(as_text(cell).split()))


def key(cell: Any, yes_or_no: bool = False) -> str:
    """What the spellings of one word have in common."""
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", spelling(tidy(as_text(cell))).casefold())
    return ANSWERS.get(text, text) if yes_or_no else text


def is_marker(cell: Any) -> bool:
    """Whether it is spelled as a missing cell among words. Sodium is `Na`, and `Nan` is a name."""
    return key(cell) in MARKERS and spelling(cell) not in ("Na", "Nan", "Nat")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def form(cell: Any) -> str:
    """One of "number", "missing", "date" and "text". A time counts as a date."""
    text = tidy(as_text(cell))
    if (word := text.casefold()) in NO_NUMBER or UNDETECTED.fullmatch(word):
        return "missing"
    return "date" if _DATE.match(text) else "number" if number(cell) else "text"


def decimal_mark(amounts: Iterable[Amount | None]) -> str | None:
    """The decimal mark that most of the unambiguous numbers use, if there are any."""
    votes = Counter(
        "," if each.point is None else "." for each in amounts if each and None in each[:2]
    )
    return votes.most_common(1)[0][0] if votes else None


def usual_blanks(columns: Iterable[Sequence[Any]]) -> frozenset[str]:
    """The markers that a file has among its numbers, where they are no levels. A dash may be 0."""
    found: set[str] = set()
    for column in map(dict.fromkeys, columns):
        others = [*islice(filterfalse(is_marker, column), 5)]
        if len(others) > 1 and all(map(number, others)):
            found.update(key(cell) for cell in column if str(cell)[-1:] not in "0123456789")
    return frozenset(found & (AMBIGUOUS - DASHES))


def as_text(cell: Any, decimal: str | None = None) -> str:
    """A typed cell as a text file would hold it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return "" if cell is None else str(cell)
