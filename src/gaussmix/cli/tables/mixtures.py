"""A fitted mixture as the table commands use it, whether it is merged or not."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gaussmix
from gaussmix.cli import complain
from gaussmix.estimators.merged import mixture_of
from gaussmix.io.tables.measurements import match_columns
from gaussmix.io.tables.table import Piece, Table, listed
from gaussmix.kernels.compile import Array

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


def find_columns(model: Any, table: Table, given: Sequence[str]) -> tuple[list[int], list[int]]:
    """The positions of the model's columns in the table, and of those that it takes logs of."""
    d, used = model.n_features_in_, table.positions(given, "--columns")
    if used and len(used) != d:
        raise ValueError(f"--columns names {len(used)}, and the model has {d} columns.")
    names = getattr(model, "feature_names_in_", None)
    used = used or match_columns(table, None if names is None else list(names), d)
    return used, [used[i] for i in mixture_of(model).log_columns_]


def as_fitted(model: Any, values: Array) -> Any:
    """The values under the column names that the model knows, if it knows any."""
    names = getattr(model, "feature_names_in_", None)
    return values if names is None else pd.DataFrame(values, columns=names, copy=False)


def _unlike(column: Array, means: Array, spreads: Array) -> bool:
    column = column[~np.isnan(column)]
    if len(column) < _FEWEST_ROWS:
        return False
    far = (np.abs(np.median(column) - means) > _FAR * spreads).all()
    return bool(far or 0 < np.ptp(column) < _NARROW * spreads.min())


def warn_of_other_units(model: Any, names: Sequence[str], values: Array) -> None:
    """Kilograms for a model of grams get labels that are sure and wrong, so say so."""
    mixture = mixture_of(model)
    rows = mixture.to_fitted_scale(values[:: max(len(values) // _JUDGED_ROWS, 1)])
    columns = zip(names, rows.T, mixture.means_.T, mixture.spreads_.T, strict=True)
    if odd := [name for name, *numbers in columns if _unlike(*numbers)]:
        complain(f"The values of {listed(odd)} are unlike the model's; check the units.", "warning")


def watched(
    model: Any, names: Sequence[str], pieces: Iterator[tuple[Piece, Array]]
) -> Iterator[tuple[Piece, Array]]:
    """The pieces, with a warning if the first seems to be in other units."""
    for place, (rows, values) in enumerate(pieces):
        if not place:
            warn_of_other_units(model, names, values)
        yield rows, values
