"""A table's columns of any kind, as the cells of a model with a schema."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.cli.tables.mixtures import Portion
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.data.schema import Schema
from gaussmix.data.stream import Stream
from gaussmix.estimators.frames.reading import Encoded, encode
from gaussmix.estimators.frames.sources import survey
from gaussmix.estimators.frames.survey import NothingToFit, Wishes
from gaussmix.io.tables.measurements import Measurements, nothing_to_fit
from gaussmix.io.tables.spool import Spool
from gaussmix.io.tables.table import Piece
from gaussmix.kernels.compile import Array
from gaussmix.profiles import SAYS_NOTHING

_CHUNK_CELLS = 8_000_000
_OTHER_ROWS, _OTHER_COLUMNS = 10_000, 24  # of the columns that are left out, to profile


def _spans(data: Measurements) -> list[slice]:
    step = max(_CHUNK_CELLS // len(data.all_names), 1)
    return [slice(start, start + step) for start in range(0, len(data.values), step)]


def options_for(opened: OpenTable, choosing: Choosing) -> dict[str, Any]:
    """The estimator's options that say how to read the columns."""
    table, kinds = opened.table, choosing.kinds_by_position(opened.table)
    logs = [table.names[j] for j in table.positions(choosing.log, "--log")]
    given = {"kinds": {table.names[j]: kind for j, kind in kinds.items()}, "log_columns": logs}
    return given | {"missing": list(opened.hints.missing), "real": list(choosing.real)}


def encoded(
    opened: OpenTable,
    choosing: Choosing,
    data: Measurements,
    projected: bool = False,
    keep: Iterable[str] = (),
) -> Encoded:
    """Find the schema, and write the cells. `data.left_out` gains what the schema leaves out."""
    options, table = options_for(opened, choosing), opened.table
    # The reader has already judged the columns of numbers.
    kinds = dict.fromkeys(data.all_names if choosing.columns else [*data.names, *keep], "auto")
    kinds |= dict.fromkeys(options["log_columns"], "amount") | options["kinds"]

    def chunks() -> Iterator[tuple[pd.DataFrame, Any]]:
        for span in _spans(data):
            yield data.frame(span), None if data.weights is None else data.weights[span]

    try:
        schema = survey(
            Stream(chunks), None, Wishes.of(kinds, options["missing"], choosing.real, projected)
        )[0]
    except NothingToFit as error:
        raise nothing_to_fit(table, data.left_out | error.left_out) from None
    reasons = data.left_out | {**schema.left_out}
    data.left_out = {name: reasons[name] for name in table.names if name in reasons}
    return with_schema(opened, replace(schema, left_out=data.left_out), data)


def with_schema(opened: OpenTable, schema: Schema, data: Measurements) -> Encoded:
    """The cells, from columns that are in the schema's order if their names are not its own."""
    spool, own = Spool(opened.scratch), {*schema.names} <= {*data.all_names}
    for span in _spans(data):
        frame = data.frame(span) if own else data.frame(span).set_axis(schema.names, axis=1)
        spool.append(encode(frame, schema, schema.censored or data.censored))
    return Encoded(schema, spool.finish())


def beside(pieces: Iterable[tuple[Piece, Array]], cells: Array) -> Iterator[Portion]:
    """Each piece and its numbers, with its own rows of the whole table's cells."""
    done = 0
    for rows, values in pieces:
        yield rows, values, np.asarray(cells[done : (done := done + len(rows))])


class Others:
    """Gathers the columns that are left out, for some of the n rows that the report is about."""

    def __init__(self, opened: OpenTable, left_out: Mapping[str, str], n: int) -> None:
        telling = [name for name, why in left_out.items() if why not in SAYS_NOTHING]
        self.names = telling[:_OTHER_COLUMNS]
        self.positions = [opened.table.names.index(name) for name in self.names]
        self.step, self.done, self.parts = -(-n // _OTHER_ROWS), 0, list[pd.DataFrame]()

    def add(self, rows: Piece, shown: slice | Array) -> None:
        """`shown` are those of these rows that the report is about."""
        own = np.arange(len(rows))[shown]
        places = np.arange(self.done, self.done + len(own))
        self.done, some = self.done + len(own), places % self.step == 0
        if self.names and some.any():
            few = self.step > 1 or not isinstance(shown, slice)
            cells = [rows.cells(slice(i, i + 1))[0] for i in own[some]] if few else rows.cells()
            cells = [[row[j] for j in self.positions] for row in cells]
            self.parts.append(pd.DataFrame(cells, places[some], self.names, dtype=object))

    def frame(self) -> pd.DataFrame:
        """Its index holds the rows' places among those n."""
        return pd.concat(self.parts) if self.parts else pd.DataFrame(index=np.arange(0))
