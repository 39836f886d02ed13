"""The work of `gaussmix impute`."""

from functools import partial
from typing import Any

import numpy as np

from gaussmix import progress
from gaussmix.cli.console import counted, say, say_table
from gaussmix.cli.impute.blank_rows import BlankRows
from gaussmix.cli.tables import mixtures, summary
from gaussmix.cli.tables.modelling import Plan
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OneResult, OpenTable
from gaussmix.estimators.merged import mixture_of
from gaussmix.io.tables.measurements import Measurements, read_measurements
from gaussmix.io.tables.table import Filling, Table
from gaussmix.io.tables.writing import Writer


def _write(
    table: Table, data: Measurements, blank: BlankRows, model: Any, draw: bool, writer: Writer
) -> None:
    wanting = np.flatnonzero(data.gaps + blank.to_fill)
    styles = {j: partial(data.styles[j].written, table=table) for j in wanting}
    with progress.track("Filling rows", len(data.values) + blank.to_fill) as advance:
        for rows, values, gaps in blank.pieces():
            if gaps.any():
                whole = model.impute(mixtures.as_fitted(model, values), draw=draw)
                values = np.where(gaps, np.asarray(whole, values.dtype), values)
            fillings = [
                Filling(data.positions[j], values[:, j], gaps[:, j], written)
                for j, written in styles.items()
            ]
            writer.write(rows.filled(fillings), values, {})
            advance(len(rows))


def run(
    opened: OpenTable, choosing: Choosing, model: Any, plan: Plan, draw: bool, result: OneResult
) -> dict[str, Any]:
    """Fill the gaps from a saved `model`, or else from the one that `plan` fits."""
    if model:
        used, logs = mixtures.find_columns(model, opened.table, choosing.columns)
        data = read_measurements(opened.table, opened.hints, opened.scratch, used, positive=logs)
        data.left_out = {}
        mixtures.warn_of_other_units(model, data.names, data.values)
    else:
        data = opened.measure(choosing)
    blank = BlankRows(opened.table, data)
    gaps = data.gaps + blank.to_fill
    if not model and gaps.any():
        plan.set(log_columns=opened.logs(choosing, data))
        model = plan.fit(data.values, None)[0]
    with result.writer(opened.table, data.positions) as writer:
        _write(opened.table, data, blank, model, draw, writer)
    if blank.to_fill:
        opened.table.note(f"Every cell is missing in {counted(blank.to_fill, 'row')}.")
    return summary.about_table(opened.table, data) | {
        "rows": len(data.values) + blank.to_fill,
        "missing_cells": int(gaps.sum()),
        "n_components": len(mixture_of(model).weights_) if model else None,
        "filled": {name: int(n) for name, n in zip(data.names, gaps, strict=True) if n},
        "output": result.path,
    }


def say_summary(said: dict[str, Any], draw: bool) -> None:
    summary.say_table_read(said)
    if said["filled"]:
        how = "random draws" if draw else "conditional means"
        say(f"Filled them with {how} from {counted(said['n_components'], 'component')}:")
        say_table(["column", "filled"], said["filled"].items())
    else:
        say("No cell was missing.")
    say(f"Wrote {said['output']}")
