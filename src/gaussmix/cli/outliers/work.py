"""The work of `gaussmix outliers`."""

from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.checks import Array
from gaussmix.cli.console import say
from gaussmix.cli.tables import table_summary
from gaussmix.cli.tables.cluster_table import rounded
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OneResult, OpenTable
from gaussmix.columns.cells import as_text
from gaussmix.data.schema import Column, Schema
from gaussmix.io.tables.writing import our_names
from gaussmix.wording import by_value, count

_NOTABLE, _MOST_REASONS = 2.0, 3  # a z-score worth a mention, and how many to mention
_OURS = ["rank", "outlier", "outlier_score", "p_value", "reason"]


def _oddity(column: Column, value: float, score: float) -> str:
    if column.coded:
        level = column.levels[int(value)]
        return f"{column.name} {'not ticked' if level == '' else level!s:.40} is unexpected"
    side = "high" if score > 0 else "low"
    return f"{column.name} {rounded(value)} is {side} ({score:+.1f} sd)"


def _reason(schema: Schema, cells: Array, scores: Array) -> str:
    """The cells that lie furthest from what the row's other cells predict."""
    sizes = np.nan_to_num(np.abs(scores), nan=-1.0)
    order = np.argsort(-sizes, kind="stable")[:_MOST_REASONS]
    return "; ".join(
        _oddity(schema.columns[j], cells[j], scores[j])
        for j in order
        if sizes[j] >= max(min(_NOTABLE, sizes.max()), sizes.max() / 2, 0)
    )


def run(
    opened: OpenTable, choosing: Choosing, detector: Any, top: int, result: OneResult
) -> dict[str, Any]:
    """Write each row with its rank, and return a summary with the `top` rows, oddest first."""
    table, (data, schema) = opened.table, opened.read(choosing, constants=True)
    X = opened.cells(data, schema)
    data.release()
    detector.set_params(log_columns=opened.names(choosing.log, "--log"))
    flagged = detector.fit_predict(X) < 0
    scores, chances = -detector.training_scores_, detector.p_values()
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    left_out = by_value(schema.left_out)
    key = next(iter(left_out.get("identifier", []) + left_out.get("row index", [])), None)
    names, oddest = our_names(table, _OURS), []
    with (
        result.writer(table, opened.plain_numbers(schema)) as writer,
        progress.track("Ranking rows", len(ranks)) as advance,
    ):
        for rows, at in data.pieces(len(ranks)):
            reasons = np.full(len(rows), "", object)
            if len(odd := np.flatnonzero(flagged[at] | (ranks[at] <= top))):
                some = X._replace(cells=X.cells[at][odd])
                for i, own, z in zip(odd, some.cells, detector.surprises(some), strict=True):
                    reasons[i] = _reason(schema, own, z)
            columns = [ranks[at], flagged[at].astype(int), scores[at], chances[at], reasons]
            writer.write(rows, dict(zip(names, columns, strict=True)))
            for i in np.flatnonzero(ranks[at] <= top):
                (cells,) = rows.cells(slice(i, i + 1))
                entry = {name: column[i] for name, column in zip(_OURS, columns, strict=True)}
                known = {"id": as_text(cells[table.places[key]])} if key else {}
                oddest.append({"row": rows.numbers[i]} | known | entry)
            advance(len(rows))
    return table_summary.about(table, X) | {
        "flagged": int(flagged.sum()),
        "id_column": key,
        "oddest": sorted(oddest, key=lambda entry: entry["rank"]),
        "output": result.path,
    }


def say_summary(said: dict[str, Any]) -> None:
    table_summary.say_read(said)
    say()
    for entry in said["oddest"]:
        known = f" ({said['id_column']} {entry['id']:.40})" if said["id_column"] else ""
        say(f"{entry['rank']:>4}. row {entry['row']}{known}: {entry['reason']}")
    say("High and low are beside what the row's other cells predict.")
    say()
    say(f"Flagged the oddest {count(said['flagged'], 'row')}. Wrote {said['output']}")
