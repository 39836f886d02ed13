"""What one cell holds: a number as people write it, nothing, a date or a word."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "null", "none", "nil", "\\n"}
    | {"missing", "unknown", "(blank)", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "."}
    | {"..", "...", "#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
    | {"#null!", "缺失", "无", "空", "未知"}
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
    r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{4}[-/]\d\d$|\d{1,2}:\d\d"
    r"|\d{1,2}[ -][^\W\d]{3,9}\.?[ -]\d{2,4}$|[^\W\d]{3,9}\.? \d{1,2}, \d{4}"
)
_BOUND = re.compile(r"([<>]=?|[≤≥]) *(.+)")
_LOOKALIKES = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\0": None}
    | dict.fromkeys("\u200b\u200e\u200f\ufeff")
)


class Amount(NamedTuple):
    """A written number. `point` and `comma` are its value with each decimal mark, if it has one."""

    point: float | None
    comma: float | None
    unit: str

    def value(self, decimal: str | None) -> float | None:
        return self.comma if decimal == "," else self.point

    @property
    def ambiguous(self) -> bool:
        return None not in (self.point, self.comma) and self.point != self.comma


def suits(written: str, unit: str | None) -> bool:
    """Whether a number written with one unit belongs in a column with the other."""
    money = not written and re.fullmatch(_CURRENCY, unit or "")  # may go without its sign
    return written == unit or bool(money)


def tidy(cell: str) -> str:
    """Without padding, and with full-width digits and odd spaces as their plain forms."""
    return unicodedata.normalize("NFKC", cell).translate(_LOOKALIKES).strip()


def amount(text: str) -> Amount | None:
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


def bound(text: str) -> tuple[int, str]:
    """The side of a censored cell such as `<1.5` or `>= 500`, as -1 or 1, and its limit.

    Any other tidy text has the side 0, and comes back as it is.
    """
    if not (match := _BOUND.fullmatch(text)):
        return 0, text
    return (-1 if match[1][0] in "<≤" else 1), match[2]


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def kind(cell: Any) -> str:
    """One of "number", "missing", "date" and "text"."""
    if isinstance(cell, str):
        text = tidy(cell)
        if text.casefold() in MISSING:
            return "missing"
        return "number" if amount(bound(text)[1]) else "date" if _DATE.match(text) else "text"
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return "date"
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        return "number" if cell == cell else "missing"
    return "missing" if cell is None else "text"


def decimal_mark(amounts: Iterable[Amount | None]) -> str | None:
    """The decimal mark that most of the unambiguous numbers use, if there are any."""
    votes = Counter(
        "," if each.point is None else "." for each in amounts if each and None in each[:2]
    )
    return votes.most_common(1)[0][0] if votes else None


def as_text(cell: Any, decimal: str | None = None) -> str:
    """A typed cell as a text file would hold it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return "" if cell is None else str(cell)
