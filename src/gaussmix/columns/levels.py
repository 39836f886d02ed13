"""Columns of words: categories, tick boxes and select-all lists.

Text that only a few rows have is never kept, since it may be one person's name or own words.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from gaussmix.columns import cells
from gaussmix.columns.hints import Hints
from gaussmix.columns.tally import Tally
from gaussmix.columns.vocabulary import AMBIGUOUS
from gaussmix.data.schema import OTHER, Column
from gaussmix.limits import CATEGORY_LEVELS

_LEAST_UNTICKED = 0.1  # with fewer blanks, a column of one word is a constant with gaps


def _is_like(marker: str, words: Collection[str]) -> bool:
    """Whether a marker is spelled as the levels are: `NA` among `EU` and `APAC`, or `-` by `+`."""
    shape = {"NA": "[A-Z]{2,5}", "na": "[a-z]{2}"}.get(marker, "" if marker[1:] else r"[^\w\s]+")
    return 2 * sum(bool(re.fullmatch(shape, word)) for word in words) >= len(words)


def without_markers(
    column: Column, sizes: Mapping[Any, float], tally: Tally, hints: Hints
) -> tuple[Column, dict[Any, float]]:
    """One that could be a level is doubtful, unless it is how the file writes its blanks."""
    real = {*map(cells.key, hints.real)}
    markers = {cell for cell in sizes if cells.is_marker(cell) and cells.key(cell) not in real}
    words = {cells.spelling(cell) for cell in sizes.keys() - markers}
    answers = {cells.key(word, True) for word in words} <= {"yes", "no"}
    markers = {cell for cell in markers if answers or not _is_like(cells.spelling(cell), words)}
    doubtful = {*map(cells.key, markers)}
    if not tally.empty:
        doubtful &= set() if answers else AMBIGUOUS - hints.blanks
    # Among words, a lone negative number such as -99 is a survey's code.
    codes = {cell for cell in sizes if re.fullmatch(r"-9[5-9]*", str(cell))} - real
    codes = set() if any(map(cells.number, words - codes)) else codes
    column = replace(column, doubtful=tuple(sorted(doubtful)), codes=tuple(sorted(map(int, codes))))
    return column, {cell: size for cell, size in sizes.items() if cell not in markers | codes}


def merged(sizes: Mapping[Any, float], answers: bool = False) -> dict[Any, float]:
    """The rows at each level, under its commonest spelling."""
    names, found = dict[str, Any](), dict[Any, float]()
    for cell in sorted(sizes, key=lambda cell: (-sizes[cell], str(cell))):
        name = cells.spelling(cell) if isinstance(cell, str) else cell
        name = names.setdefault(cells.key(cell, answers), name)
        found[name] = found.get(name, 0.0) + sizes[cell]
    return found


def leading_number(cell: Any) -> str:
    return start[0] if (start := re.match(r"-?\d+\b(?![-.,])", cells.spelling(cell))) else ""


def scale_of(levels: Collection[Any]) -> dict[Any, int] | None:
    """Each level's number, if they are a scale such as `1 (Never)`, `2`, `3` or `3`, `4`, `5+`."""
    numbers = {level: int(start) for level in levels if (start := leading_number(level))}
    bare = any(str(level) == str(number) for level, number in numbers.items())
    return numbers if bare and len({*numbers.values()}) == len(levels) > 2 else None


def pooled(column: Column) -> Column:
    """A category in which several rare levels share one set of probabilities."""
    total = sum(column.sizes)
    least = max(min(5, 0.02 * total), 0.001 * total)
    each = enumerate(zip(column.levels, column.sizes, strict=True))
    rare = tuple(place for place, (level, size) in each if size < least or level == OTHER)
    return replace(column, rare=rare) if 1 < len(rare) < len(column.levels) else column


def of_words(column: Column, sizes: Mapping[Any, float], tally: Tally, kind: str) -> Column:
    """The column as levels, from the rows with each spelling. `kind` is the user's word."""
    answers = {cells.key(cell, True) for cell in sizes} == {"yes", "no"} and kind != "rating"
    sizes = merged(sizes, answers)
    order = {level: i for i, level in enumerate(tally.order)}
    scale = {level: order.get(cells.key(level), 0) for level in sizes} if order else scale_of(sizes)
    if kind == "rating" and scale is None:
        raise ValueError(
            f"Column {column.name!r} has words; as a rating it must be an ordered Categorical."
        )
    if kind == "yes/no" and len(sizes) > 2:
        raise ValueError(f"Column {column.name!r} has {len(sizes)} levels, and yes/no has two.")
    if scale is not None and kind in ("auto", "rating"):
        # A declared scale's words are no row's own. Of any other rare level, the number is kept.
        ranked = {level: sizes[level] for level in sorted(sizes, key=scale.__getitem__)}
        kept = (w if order or tally.may_keep(w, n) else str(scale[w]) for w, n in ranked.items())
        return replace(column, kind="rating", levels=tuple(kept), sizes=tuple(ranked.values()))
    named = {
        level: sizes[level]
        for level in sorted(sizes, key=lambda level: cells.key(level, answers))
        if tally.may_keep(level, sizes[level]) or column.role == "label"
    }
    if len(named) < len(sizes):
        named[OTHER] = named.get(OTHER, 0.0) + sum(sizes[level] for level in sizes.keys() - named)
    kind = "yes/no" if answers else "category" if kind == "auto" else kind
    return pooled(replace(column, kind=kind, levels=tuple(named), sizes=tuple(named.values())))


def as_tick_box(column: Column, level: Any, ticked: float, tally: Tally) -> Column | None:
    """A column that holds one word where a box was ticked, and nothing where it was not."""
    unticked, word = tally.total - ticked, isinstance(level, str | bool)
    if unticked < _LEAST_UNTICKED * tally.total or not (word or level in range(1, 100)):
        return None
    box = replace(column, kind="yes/no", levels=("", level if word else int(level)))
    sizes = unticked, ticked
    return replace(box, sizes=sizes) if tally.is_repeated(min(sizes)) else None


def options_in(cell: Any, separator: str) -> list[str]:
    """Those that a list names. One in brackets, as in `Apps (maps, mail)`, parts nothing."""
    parts = re.split(rf"{re.escape(separator.strip())}(?![^()]*\))", cells.as_text(cell))
    return [*filter(None, map(cells.spelling, parts))]


def _options(lists: Mapping[tuple[str, ...], float], separator: str) -> Counter[str]:
    """The rows with each option. Parts that never come apart are one option with a comma in it."""
    sizes, pairs, found = Counter[str](), Counter[tuple[str, str]](), Counter[str]()
    for parts, size in lists.items():
        sizes.update(dict.fromkeys(parts, size))
        pairs.update(dict.fromkeys(pairwise(parts), size))
    for parts, size in lists.items():
        own = [*parts[:1]]
        for a, b in pairwise(parts):
            own += [own.pop() + separator + b] if sizes[a] == sizes[b] == pairs[a, b] else [b]
        found.update(dict.fromkeys(own, size))
    return found


def as_options(column: Column, sizes: Mapping[Any, float], tally: Tally) -> list[Column]:
    """A yes/no column for each option, if the cells are select-all lists.

    Options come together in more ways than there are options, and most can come first or later.
    The parts of `Paris, France` and of `3,5` cannot.
    """
    texts, total = [cell for cell in sizes if isinstance(cell, str)], sum(sizes.values())
    for mark in (mark for mark in ";|," if any(mark in text for text in texts)):
        separator = mark + " " * any(f"{mark} " in text for text in texts)
        lists = {tuple(options_in(text, mark)): sizes[text] for text in texts}
        firsts, later = {p[0] for p in lists if p}, {part for p in lists for part in p[1:]}
        found = _options(lists, separator)
        options = sorted((o for o in found if tally.may_keep(o, found[o])), key=str.casefold)
        movable = [o for o in options if options_in(o, mark)[0] in firsts & later]
        if all(option.isdecimal() for option in options):
            options.sort(key=int)
            pairs = [p for p in lists if len(p) == 2 and "".join(p).isdecimal()]
            longer = sum(size for parts, size in lists.items() if len(parts) > 2)
            if not tally.is_repeated(longer) and any(float(a) >= float(b) for a, b in pairs):
                continue  # they are decimals
        covered = sum(found[option] for option in options) >= 0.8 * found.total()
        if covered and 1 < len(options) < min(len(lists), 2 * len(movable) + 1, CATEGORY_LEVELS):
            box = replace(column, kind="yes/no", levels=("no", "yes"))
            box = replace(box, source=column.name, separator=separator)
            return [
                replace(box, name=f"{column.name}: {o}", sizes=(total - found[o], found[o]))
                for o in options
                if found[o] < total
            ]
    return []
