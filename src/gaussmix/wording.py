"""Numbers, names and lists, as a sentence would have them."""

import math
import unicodedata
from collections.abc import Iterable, Mapping


def count(n: float, noun: str = "") -> str:
    """`1,200`, or with a noun `1 row` and `1,200 rows`."""
    return f"{n:,.0f}" + (f" {noun}{'s' * (round(n) != 1)}" if noun else "")


def percent(share: float) -> str:
    """A whole percentage that never rounds some to none, or most to all."""
    if 0 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def listing(items: Iterable[object], most: int = 12) -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    words = [*map(str, items)]
    words = [*words[:most], f"{count(len(words) - most)} more"] if len(words) > most else words
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def quoted(name: str) -> str:
    return f"“{shorten(name, 120)}”"


def width(text: str) -> int:
    """Length in Latin letters, of which a Chinese character takes two."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def printable(text: object) -> str:
    """With a space for each character that a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def shorten(text: str, most: int) -> str:
    """One printable line. The middle gives way, since names often differ only at their ends."""
    text = text if len(text) <= 8 * most else text[: 4 * most] + text[-4 * most :]
    text = " ".join(printable(text).split())
    if width(text) <= most:
        return text
    cuts = (f"{text[: keep - keep // 3]}…{text[-(keep // 3) :]}" for keep in range(most, 2, -1))
    return next((cut for cut in cuts if width(cut) <= most), "…")


def number(value: float, decimals: int, largest: float = 0.0, zeros: bool = False) -> str:
    """A number as people write it, with trailing zeros only on request.

    It has separators if it, or the `largest` beside it, reaches 10,000: a year has none.
    """
    value = round(float(value), decimals) + 0.0
    if value and not 1e-6 <= abs(value) < 1e15:
        text = f"{value:.{min(max(decimals + math.floor(math.log10(abs(value))) + 1, 1), 6)}g}"
    else:
        text = f"{value:{',' * (bool(max(abs(value), largest) >= 10_000))}.{max(decimals, 0)}f}"
        text = text.rstrip("0").rstrip(".") if "." in text and not (zeros and value) else text
    return text.replace("-", "\N{MINUS SIGN}")


def decimals_for(size: float, digits: int) -> int:
    """The decimal places that show a quantity of this size to so many digits."""
    return digits - 1 - math.floor(math.log10(size)) if 0 < size < math.inf else digits


def by_value(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    """The names that have each reason."""
    return {
        why: [name for name in reasons if reasons[name] == why]
        for why in dict.fromkeys(reasons.values())
    }
