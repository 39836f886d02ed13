"""The work of `gaussmix impute`."""

from collections import Counter
from dataclasses import replace
from typing import Any

from gaussmix import progress
from gaussmix.cli.console import say, say_table
from gaussmix.cli.impute.blank_rows import BlankRows
from gaussmix.cli.tables import mixtures, table_summary
from gaussmix.cli.tables.modelling import Plan
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OneResult, OpenTable
from gaussmix.columns.writing import fillings, gaps_in
from gaussmix.estimators.joined import mixture_of
from gaussmix.io.tables.rows import chunk_of
from gaussmix.wording import count


def run(
    opened: OpenTable,
    choosing: Choosing,
    model: Any,
    plan: Plan,
    how: tuple[bool, bool],
    result: OneResult,
) -> dict[str, Any]:
    """Fill the gaps from a saved `model`, or else from the one that `plan` fits.

    `how` is `draw` and `fill_unasked`.
    """
    table, gaps, filled = opened.table, Counter[str](), Counter[str]()
    if model:
        rows = opened.rows((whole := mixtures.matched(model, opened, choosing.columns)).sources)
        schema = replace(whole, columns=tuple(c for c in whole.columns if c.heading in rows.names))
        mixtures.warn_of_other_units(model, whole, mixtures.table_for(model, whole, rows.head))
    else:
        rows, schema = plan.read(opened, choosing)
        whole = schema
    n, last = 0, {}
    for chunk in rows.chunks():
        n, last[chunk.source] = n + len(chunk), int(chunk.frame.index[-1])
        gaps.update({name: int(own.sum()) for name, own in gaps_in(chunk, schema).items()})
    blank = BlankRows(rows, last)
    gaps.update(dict.fromkeys(gaps, blank.to_fill))
    if not model and gaps.total():
        model, _ = plan.fit(opened.cells(rows, schema), None)
    rows.release()
    with (
        result.writer(table, opened.plain_numbers(schema)) as writer,
        progress.track("Filling rows", n + blank.to_fill) as advance,
    ):
        for piece, wanted in blank.pieces(n):
            if gaps.total():
                chunk = chunk_of(table, schema.sources, piece)
                cells = model.impute(mixtures.table_for(model, whole, chunk), *how).cells
                (cells := cells[:, [*map(whole.names.index, schema.names)]])[~wanted] = float("nan")
                new = {n: own for n, own in fillings(chunk, schema, cells).items() if gaps[n]}
                filled.update({name: len(own.cells) for name, own in new.items()})
                piece = piece.filled({table.places[name]: own for name, own in new.items()})
            writer.write(piece, {})
            advance(len(piece))
    table.skipped.pop("blank")  # they are all written
    if blank.to_fill:
        table.note(f"Every cell is missing in {count(blank.to_fill, 'row')}.")
    unfilled = gaps - filled
    for name, gates in getattr(mixture_of(model), "unasked_", {}).items():
        if cells := unfilled.pop(name, 0):
            why = f"going by {' and '.join(gates)}, no such row has an answer"
            table.note(
                f"Left {count(cells, 'cell')} of {name} blank: {why}. --fill-unasked fills them."
            )
    if unfilled:
        cells = count(unfilled.total(), "cell")
        table.note(f"The model has no guess for {cells} in {', '.join(unfilled):.200}.")
    return table_summary.about_schema(table, schema, n + blank.to_fill, gaps.total()) | {
        "n_components": getattr(mixture_of(model), "n_components_", None),
        "filled": dict(+filled),
        "output": result.path,
    }


def say_summary(said: dict[str, Any], draw: bool) -> None:
    table_summary.say_read(said)
    if said["filled"]:
        how = "random draws" if draw else "best guesses"
        how += f" from {count(k, 'component')}" if (k := said["n_components"]) else ""
        say(f"Filled cells with {how}:")
        say_table(["column", "filled"], said["filled"].items())
    else:
        say("No cell was filled.")
    say(f"Wrote {said['output']}")
