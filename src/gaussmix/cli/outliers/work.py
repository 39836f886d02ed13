"""The work of `gaussmix outliers`."""

from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.cli.console import counted, say
from gaussmix.cli.tables import summary
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OneResult, OpenTable
from gaussmix.io.tables.cells import as_text
from gaussmix.io.tables.measurements import Measurements
from gaussmix.io.tables.table import Table
from gaussmix.io.tables.writing import Writer, our_names
from gaussmix.kernels.compile import Array

_NOTABLE, _MOST_REASONS = 2.0, 3  # a z-score worth a mention, and how many to mention
_OURS = ["rank", "outlier", "outlier_score", "p_value", "reason"]


def _reason(names: list[str], values: Array, scores: Array) -> str:
    """The cells that lie furthest from what the row's other cells predict."""
    sizes = np.nan_to_num(np.abs(scores), nan=-1.0)
    order = np.argsort(-sizes, kind="stable")[:_MOST_REASONS]
    return "; ".join(
        f"{names[j]} {summary.rounded(values[j])} is {'high' if scores[j] > 0 else 'low'} "
        f"({scores[j]:+.1f} sd)"
        for j in order
        if sizes[j] >= max(min(_NOTABLE, sizes.max()), sizes.max() / 2, 0)
    )


def _write(
    table: Table,
    data: Measurements,
    X: Array,
    detector: Any,
    flagged: Array,
    top: int,
    writer: Writer,
) -> list[dict[str, Any]]:
    """Write each row with its rank, and return the `top` rows, oddest first."""
    scores, chances = -detector.training_scores_, detector.p_values(X)
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    names, oddest, done = our_names(table, _OURS), [], 0
    with progress.track("Ranking rows", len(X)) as advance:
        for rows, values in data.pieces(table):
            at = slice(done, done := done + len(rows))
            reasons = np.full(len(rows), "", object)
            if len(odd := np.flatnonzero(flagged[at] | (ranks[at] <= top))):
                for i, z in zip(odd, detector.explain(X[at][odd]), strict=True):
                    reasons[i] = _reason(data.names, values[i], z)
            columns = [ranks[at], flagged[at].astype(int), scores[at], chances[at], reasons]
            writer.write(rows, values, dict(zip(names, columns, strict=True)))
            for i in np.flatnonzero(ranks[at] <= top):
                (cells,) = rows.cells(slice(i, i + 1))
                entry = {name: column[i] for name, column in zip(_OURS, columns, strict=True)}
                known = {} if data.key is None else {"id": as_text(cells[data.key])}
                oddest.append({"row": rows.numbers[i]} | known | entry)
            advance(len(rows))
    return sorted(oddest, key=lambda entry: entry["rank"])


def run(
    opened: OpenTable, choosing: Choosing, detector: Any, top: int, result: OneResult
) -> dict[str, Any]:
    X = (data := opened.measure(choosing)).values
    if logs := opened.logs(choosing, data):
        X = np.array(X, float)
        X[:, logs] = np.log(X[:, logs])
    flagged = detector.fit_predict(X) < 0
    with result.writer(opened.table, data.positions) as writer:
        oddest = _write(opened.table, data, X, detector, flagged, top, writer)
    return summary.about_table(opened.table, data) | {
        "flagged": int(flagged.sum()),
        "id_column": None if data.key is None else opened.table.names[data.key],
        "oddest": oddest,
        "output": result.path,
    }


def say_summary(said: dict[str, Any]) -> None:
    summary.say_table_read(said)
    say()
    for entry in said["oddest"]:
        known = f" ({said['id_column']} {entry['id']:.40})" if said["id_column"] else ""
        say(f"{entry['rank']:>4}. row {entry['row']}{known}: {entry['reason']}")
    say("High and low are beside what the row's other cells predict.")
    say()
    say(f"Flagged the oddest {counted(said['flagged'], 'row')}. Wrote {said['output']}")
