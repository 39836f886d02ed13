"""The work of `gaussmix impute`."""

from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.cli.console import counted, say, say_table
from gaussmix.cli.impute.blank_rows import BlankRows
from gaussmix.cli.impute.fillings import Gaps
from gaussmix.cli.tables import any_kind, mixtures, summary
from gaussmix.cli.tables.modelling import Plan
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OneResult, OpenTable
from gaussmix.estimators.joined import mixture_of
from gaussmix.io.tables.measurements import read_measurements
from gaussmix.io.tables.writing import Writer
from gaussmix.kernels.compile import Array


def _write(
    gaps: Gaps, counts: Array, blank: BlankRows, model: Any, draw: bool, writer: Writer
) -> None:
    positions = gaps.data.positions
    with progress.track("Filling rows", len(gaps.cells) + blank.to_fill) as advance:
        for piece, values, cells, marks in blank.pieces(gaps):
            whole = cells[:, : marks.shape[1]]
            if marks.any():
                guess = model.impute(mixture_of(model).as_input(cells), draw=draw)
                whole = np.where(
                    marks, np.asarray(guess.cells if gaps.encoded else guess, cells.dtype), whole
                )
            fillings = [
                gaps.filling(j, whole[:, j], marks[:, j]) for j in np.flatnonzero(counts).tolist()
            ]
            values = np.array(values)
            for i, each in enumerate(fillings):
                if each.position in positions:
                    own = values[:, positions.index(each.position)]
                    own[each.gaps] = each.values[each.gaps]
                    fillings[i] = each._replace(values=own)
            writer.write(piece.filled(fillings), values, {})
            advance(len(piece))


def _read(opened: OpenTable, choosing: Choosing, model: Any, plan: Plan) -> Gaps:
    table = opened.table
    if not model:
        data = opened.measure(choosing, plan.any_kind)
        return Gaps(
            table, data, any_kind.encoded(opened, choosing, data) if plan.any_kind else None
        )
    used, schema = mixtures.find_columns(model, table, choosing.columns), mixtures.schema_of(model)
    logs = [] if schema else [used[i] for i in mixture_of(model).log_columns_]
    worded = mixtures.worded(schema, used) if schema else None
    data = read_measurements(table, opened.hints, opened.scratch, used, logs=logs, worded=worded)
    data.left_out = {}
    gaps = Gaps(table, data, any_kind.with_schema(opened, schema, data) if schema else None)
    mixtures.warn_of_other_units(model, gaps.names, gaps.cells)
    return gaps


def run(
    opened: OpenTable, choosing: Choosing, model: Any, plan: Plan, draw: bool, result: OneResult
) -> dict[str, Any]:
    """Fill the gaps from a saved `model`, or else from the one that `plan` fits."""
    gaps = _read(opened, choosing, model, plan)
    blank = BlankRows(opened.table, data := gaps.data)
    counts = gaps.counts() + blank.to_fill
    if not model and counts.any():
        logs = {} if gaps.encoded else {"log_columns": opened.logs(choosing, data)}
        plan.set(**logs or any_kind.options_for(opened, choosing))
        model = plan.fit(gaps.encoded or data.values, None)[0]
    with result.writer(opened.table, data.positions) as writer:
        _write(gaps, counts, blank, model, draw, writer)
    if blank.to_fill:
        opened.table.note(f"Every cell is missing in {counted(blank.to_fill, 'row')}.")
    return summary.about_table(opened.table, data, gaps.encoded) | {
        "rows": len(data.values) + blank.to_fill,
        "missing_cells": int(counts.sum()),
        "n_components": len(mixture_of(model).weights_) if model else None,
        "filled": {name: int(n) for name, n in zip(gaps.names, counts, strict=True) if n},
        "output": result.path,
    }


def say_summary(said: dict[str, Any], draw: bool) -> None:
    summary.say_table_read(said)
    if said["filled"]:
        how = "random draws" if draw else "best guesses"
        say(f"Filled them with {how} from {counted(said['n_components'], 'component')}:")
        say_table(["column", "filled"], said["filled"].items())
    else:
        say("No cell was missing.")
    say(f"Wrote {said['output']}")
