"""Labels every row of a fit's table, and gathers what the account of the clusters needs."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.cli.fit.roles import Parted
from gaussmix.cli.tables import labelling
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.data.schema import Table
from gaussmix.io.tables import writing
from gaussmix.io.tables.table import Piece
from gaussmix.limits import MAT_VARIABLE_BYTES
from gaussmix.profiles import says_something
from gaussmix.storage import matlab

# A table that is mapped from disk is merged, diagnosed and drawn from this many cells.
SAMPLE_CELLS = 2_000_000
_OTHER_ROWS, _OTHER_COLUMNS = 10_000, 24  # of the columns that are left out, to profile


class _MatWriter:
    """Keeps what `model.mat` adds to the model. Labels start at 1, as in MATLAB."""

    def __init__(self, model: Any, path: Path, n: int) -> None:
        if 8 * n * len(model.weights_) >= MAT_VARIABLE_BYTES:
            raise ValueError("A MAT file cannot hold so many posteriors; use another --format.")
        self.model, self.path, self.n = model, path, n
        self.parts: list[Array] = []

    def write(self, rows: Piece, added: Mapping[str, Array]) -> None:
        self.parts.append(np.column_stack([c for c in added.values() if c.dtype != object]))

    def close(self) -> None:
        if sum(map(len, self.parts)) == self.n:
            ours = np.concatenate(self.parts)
            extra = {"labels": ours[:, 0] + 1, "posteriors": ours[:, 1:-2], "logpdf": ours[:, -1]}
            matlab.write(self.path, self.model.matlab_variables() | extra)


@dataclass
class Shown:
    """The rows that the diagnosis and the pictures see: all, unless they are mapped from disk."""

    picks: Array  # their places among all the rows, which rise
    X: Table
    weights: Array | None

    @classmethod
    def of(cls, data: Parted, seed: int) -> "Shown":
        cells, weights = data.X.cells, data.weights
        wanted = max(SAMPLE_CELLS // cells.shape[1], 1000)
        if not isinstance(cells, np.memmap) or len(cells) <= wanted:
            return cls(np.arange(len(cells)), data.X._replace(cells=np.asarray(cells)), weights)
        picks = np.unique(np.random.default_rng(seed).integers(len(cells), size=wanted))
        X = data.X._replace(cells=np.asarray(cells[picks]))
        return cls(picks, X, None if weights is None else weights[picks])


def _within(picks: Array, span: slice) -> Array:
    """Those in a span of the rows, counted from its start."""
    return picks[slice(*np.searchsorted(picks, [span.start, span.stop]))] - span.start


class Labelled(NamedTuple):
    sizes: Array  # of all the rows; the last is for those that fit no cluster
    crossed: Array  # the true classes against the clusters
    labels: Array  # of the rows that are shown
    row_names: pd.Series
    others: pd.DataFrame  # the columns that are left out, for some of those rows, by their places


def _writer(opened: OpenTable, X: Table, model: Any, path: Path) -> Any:
    if path.suffix == ".mat":
        return closing(_MatWriter(model, path, len(X.cells)))
    used = opened.plain_numbers(X.schema)
    return writing.open_writer(path, path.suffix[1:], opened.table, used, opened.files[0])


def write(opened: OpenTable, data: Parted, shown: Shown, model: Any, path: Path) -> Labelled:
    (schema, cells), truth, done, n = data.X, data.truth, 0, len(data.X.cells)
    k = len(numbers := labelling.numbers_of(model))
    sizes, crossed = np.zeros(k, int), np.zeros((len(truth.names) + 1 if truth else 1, k))
    pieces = ((rows, Table(schema, np.asarray(cells[at]))) for rows, at in data.rows.pieces(n))
    aside = [name for name, why in schema.left_out.items() if says_something(why)][:_OTHER_COLUMNS]
    positions = [opened.table.places[name] for name in aside]
    step = -(-len(shown.picks) // _OTHER_ROWS)
    labels, names, others = [], [], []
    with _writer(opened, data.X, model, path) as writer:
        for rows, best, _ in labelling.label(model, opened.table, pieces, writer, n):
            span = slice(done, done := done + len(rows))
            sizes += np.bincount(best, minlength=k)
            if truth:
                weights = 1 if data.weights is None else data.weights[span]
                np.add.at(crossed, (truth.codes[span], best), weights)
            own, some = _within(shown.picks, span), _within(shown.picks[::step], span)
            labels.append(numbers[best[own]])
            names.append(rows.numbers[own])
            if aside and len(some):
                others += [[row[j] for j in positions] for row in rows.take(some).cells()]
    called = pd.Series(np.concatenate(names), name="row")
    frame = pd.DataFrame(others, np.arange(len(others)) * step, aside, dtype=object)
    crossed = crossed[:-1, : k - (not sizes[-1])]
    return Labelled(sizes, crossed, np.concatenate(labels), called, frame)
