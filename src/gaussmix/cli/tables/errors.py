"""`--errors value=error_column`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gaussmix.checks import Array
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.columns.chunks import Chunk
from gaussmix.columns.encoding import encode
from gaussmix.data.schema import Schema


def error_columns(opened: OpenTable, given: Sequence[str]) -> dict[str, str]:
    """For each column that has known errors, the column that holds them."""
    found = {}
    for text in given:
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            sides = [side.strip() for side in pair.split("=")]
            if "=" not in pair or len(names := opened.names(sides, "--errors")) != 2:
                raise ValueError(f"--errors takes VALUE=ERROR_COLUMN; got {pair!r:.60}.")
            found[names[0]] = names[1]
    return found


def errors_in(chunk: Chunk, schema: Schema, columns: Mapping[str, str]) -> Array:
    """A standard deviation for each of the schema's cells, which is 0 if its column has none."""
    if unused := columns.keys() - {*schema.names}:
        raise ValueError(f"--errors names {min(unused)}, which is not among the model's columns.")
    cells = np.zeros((len(chunk), len(schema.names)))
    for value, name in columns.items():
        j, own = schema.names.index(value), encode(chunk, Schema.of_numbers([name]), False)[:, 0]
        seen = ~np.isnan(encode(chunk, replace(schema, columns=(schema.columns[j],)), False)[:, 0])
        if (bad := seen & ~(own >= 0)).any():
            raise chunk.fault(name, bad, f"is no error for {value}, which needs 0 or more")
        cells[seen, j] = own[seen]
    return cells
