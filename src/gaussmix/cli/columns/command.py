"""The options and the work of `gaussmix columns`."""
# ruff: noqa: B008 (the defaults are frozen dataclasses)

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from gaussmix.cli.options import Json
from gaussmix.cli.tables.options import Choosing, Reading, Tables

if TYPE_CHECKING:
    from gaussmix.data.schema import Column


def _holds(columns: list["Column"]) -> str:
    """Its levels, its options or its limits."""
    from gaussmix.io.tables.table import listed

    if (column := columns[0]).source:
        return "Options: " + listed([each.option for each in columns])
    if column.coded:
        return "Levels: " + listed([str(level) or "(blank)" for level in column.levels])
    low, high = (f"{end:.7g}" if end % 1 else f"{end:.15g}" for end in (column.low, column.high))
    return f"Limits: {low} to {high}" + ", some censored" * column.censored


def columns(
    *tables: Tables,
    json: Json = False,
    choosing: Choosing = Choosing(),
    reading: Reading = Reading(),
) -> None:
    import numpy as np

    from gaussmix.cli import console
    from gaussmix.cli.tables import table_files, table_summary
    from gaussmix.columns.encoding import encode

    files, n, gaps = table_files.files_of(tables), 0, 0
    with (
        tempfile.TemporaryDirectory() as folder,
        table_files.open_files(files, reading, Path(folder), "csv", None) as opened,
    ):
        rows, schema = opened.read(choosing)
        for chunk in rows.chunks():
            n, gaps = n + len(chunk), gaps + int(np.isnan(encode(chunk, schema)).sum())
    said = table_summary.about_schema(opened.table, schema, n, gaps)
    limits = {c.name: [c.low, c.high] for c in schema.columns if not c.worded}
    levels = {c.name: c.levels for c in schema.columns if c.levels}
    if json:
        console.say_json(said | {"limits": limits, "levels": levels, "reasons": {**schema.grounds}})
        return
    table_summary.say_size(said)
    for name in filter({*schema.sources, *schema.left_out}.__contains__, opened.table.names):
        own = [schema.columns[j] for j in schema.by_source.get(name, ())]
        kind = own[0].kind if own else f"left out ({schema.left_out[name]})"
        console.say()
        console.say(f"{name:.100}: {kind}")
        if grounds := schema.grounds[name]:
            console.say(f"  Why: {grounds}")
        if own:
            console.say(f"  {_holds(own)}")
        if own and (codes := [*(f"{code:.10g}" for code in own[0].codes), *own[0].missing]):
            console.say(f"  Missing: {', '.join(codes)}")
    console.say()
    table_summary.say_notes(said)
    console.say("To correct this, use --kinds, --columns, --exclude, --missing or --real.")
