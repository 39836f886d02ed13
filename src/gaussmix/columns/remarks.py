"""The guesses about a table's cells that its user should know of, in sentences."""

from collections import defaultdict
from collections.abc import Iterator

from gaussmix.columns import cells
from gaussmix.columns.codes import looks_like_code
from gaussmix.data.schema import OTHER, Column, Schema

_MOST, _MOST_NAMES = 24, 12


def _about(column: Column, real: tuple[str, ...]) -> Iterator[str]:
    """Each has a place for the names of the columns that it is true of."""
    if codes := [*map(cells.as_text, column.codes)]:
        yield f"Took {', '.join(codes)} in {{}} as missing; --real={codes[0]} keeps it."
    if column.missing:
        yield "The file's own missing values count in {}."
    if doubtful := column.doubtful:
        cure = f"--missing={doubtful[0]} says that it is missing"
        yield f"In {{}}, {', '.join(doubtful)} may be real, and is never filled; {cure}."
    for end in {column.low, column.high} if not column.worded else ():
        far = end <= -99 or end >= (99 if column.kind == "rating" else 999)
        if far and looks_like_code(end) and (text := cells.as_text(end)) not in real:
            yield f"Took {text} in {{}} as real; --missing={text} says that it is missing."
    for word, value, side in column.words:
        yield f"Took {word!r} in {{}} as {('', 'above ', 'below ')[side]}{value:g}."
    if column.censored:
        yield "Censored cells count by their limits in {}."
    if column.unit in cells.CLOCKS:
        yield "Durations are in seconds in {}."
    if column.is_tick_box:
        yield "A blank is a box that was not ticked in {}."
    if column.source:
        yield "Each option has a column of its own in {}."
    if column.rare or OTHER in column.levels:
        yield "Rare levels are pooled in {}."


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + " and others" * (len(names) > _MOST_NAMES)


def remarks(schema: Schema) -> list[str]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for column in schema.columns:
        for remark in _about(column, schema.real):
            found[remark][f"{column.heading:.60}"] = None
    return [remark.replace("{}", _listed([*names]), 1) for remark, names in found.items()][:_MOST]
