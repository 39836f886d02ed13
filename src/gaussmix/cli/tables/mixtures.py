"""A fitted mixture as the table commands use it, whether it is merged or not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gaussmix
from gaussmix.cli import complain
from gaussmix.cli.tables.options import Reading
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.data.block import Block
from gaussmix.data.schema import Schema
from gaussmix.estimators.frames.reading import encode
from gaussmix.estimators.joined import mixture_of
from gaussmix.io.tables.measurements import checked_pieces, framed_pieces, match_columns
from gaussmix.io.tables.table import Piece, Table, listed
from gaussmix.kernels.compile import Array

# Some rows of a file, their plain numbers, and their rows as the model's `as_input` takes them.
Portion = tuple[Piece, Array, Array]

_FAR, _NARROW = 6.0, 0.25  # in a component's spreads
_FEWEST_ROWS, _JUDGED_ROWS = 20, 2000


def cluster_names(model: Any) -> list[str]:
    """A name for each column of `predict_proba`."""
    k = model.n_clusters_ if hasattr(model, "mixture_") else len(model.weights_)
    return [*map(str, range(k)), *["noise"] * bool(mixture_of(model).fitted_.model.gate.noise)]


def load(path: Path, seed: int = 0, threads: int | None = None, device: str | None = None) -> Any:
    """A saved mixture, set to run here: where it was fitted says nothing of this machine."""
    model = gaussmix.load(path)
    if not all(hasattr(model, name) for name in ("impute", "score_samples")):
        raise ValueError(f"{path} holds a {type(model).__name__}, where a mixture is needed.")
    mixture = mixture_of(model)
    if device and "device" not in mixture.get_params():
        raise ValueError(f"--device does not work with a {type(mixture).__name__}.")
    mixture.random_state, mixture.n_jobs, mixture.device = seed, threads, device
    return model


def schema_of(model: Any) -> Schema | None:
    return getattr(mixture_of(model), "schema_", None)


def as_it_read(model: Any, reading: Reading) -> Reading:
    """The options for reading, with the words for a missing cell that the fit was given."""
    schema = schema_of(model)
    own = schema.missing if schema else mixture_of(model).missing_words
    return replace(reading, missing=(*own, *reading.missing))


def column_names(model: Any) -> list[str] | None:
    """Of the columns that the model uses, if they have names."""
    names, schema = getattr(model, "feature_names_in_", None), schema_of(model)
    return None if names is None else schema.names if schema else list(names)


def find_columns(model: Any, table: Table, given: Sequence[str]) -> list[int]:
    """The positions of the model's columns in the table."""
    schema, used = schema_of(model), table.positions(given, "--columns")
    d = len(schema.columns) if schema else model.n_features_in_
    if used and len(used) != d:
        raise ValueError(f"--columns names {len(used)}, and the model has {d} columns.")
    return used or match_columns(table, column_names(model), d)


def worded(schema: Schema, used: Sequence[int]) -> list[int]:
    """Those of a model's columns that are read as they are spelled."""
    each = zip(used, schema.columns, strict=True)
    return [j for j, column in each if column.coded or column.censored]


def pieces_for(
    model: Any, opened: OpenTable, used: list[int]
) -> tuple[list[int], Iterator[Portion]]:
    """The positions of the plain numbers, and the table's pieces with the model's rows."""
    table, mixture = opened.table, mixture_of(model)
    if not (schema := schema_of(model)):
        positive = [used[i] for i in mixture.log_columns_[mixture.log_shifts_ == 0]]
        plain = checked_pieces(table, used, opened.hints, positive)
        return used, ((rows, values, values) for rows, values in plain)
    words = worded(schema, used)
    pieces = (
        (rows, values, encode(frame.set_axis(schema.names, axis=1), schema))
        for rows, values, frame in framed_pieces(table, used, words, opened.hints)
    )
    return [j for j in used if j not in words], pieces


def _unlike(column: Array, means: Array, spreads: Array) -> bool:
    column = column[~np.isnan(column)]
    if len(column) < _FEWEST_ROWS:
        return False
    far = (np.abs(np.median(column) - means) > _FAR * spreads).all()
    return bool(far or 0 < np.ptp(column) < _NARROW * spreads.min())


def warn_of_other_units(model: Any, names: Sequence[str], values: Array) -> None:
    """Kilograms for a model of grams get labels that are sure and wrong, so say so."""
    mixture = mixture_of(model)
    if getattr(mixture, "projection_", None):  # its axes have no units
        return
    rows, schema = values[:: max(len(values) // _JUDGED_ROWS, 1)], schema_of(model)
    rows = mixture.fitted_.model.forward(Block(np.asarray(rows, float))).rows
    names = [names[j] for j in schema.continuous] if schema else names
    columns = zip(names, rows.T, mixture.means_.T, mixture.spreads_.T, strict=False)
    if odd := [name for name, *numbers in columns if _unlike(*numbers)]:
        complain(f"The values of {listed(odd)} are unlike the model's; check the units.", "warning")


def watched(model: Any, names: Sequence[str], pieces: Iterator[Portion]) -> Iterator[Portion]:
    """The pieces, with a warning if the first seems to be in other units."""
    for place, portion in enumerate(pieces):
        if not place:
            warn_of_other_units(model, names, portion[2])
        yield portion
