"""From the arguments of `fit` to a `Dataset`, and the transforms that its columns call for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from gaussmix.checks import check_labels
from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.data.sample import Sample, by_pattern
from gaussmix.data.source import Source
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.validation import column_name, draw_seed, refuse_empty_columns
from gaussmix.fitting.dataset import Dataset, arranged
from gaussmix.fitting.journal import Journal, digest
from gaussmix.kernels.compile import Array
from gaussmix.kernels.threads import thread_count
from gaussmix.model.gates import with_known_labels
from gaussmix.model.parts.structures import Structure
from gaussmix.model.transform import Transform
from gaussmix.model.transforms.logs import Logs, find_logs
from gaussmix.model.transforms.set_aside import SetAside, without_collinear, without_constants
from gaussmix.storage.checkpoints import Checkpoint


@dataclass
class Inputs:
    data: Dataset
    scales: tuple[Transform, ...] = ()  # any transform from the caller's columns to the fitted ones
    in_order: Block | None = None  # the rows as the caller gave them, if they are in memory
    n_continuous: int | None = None  # how many of the fitted columns, from the first; None for all

    @cached_property
    def scaled(self) -> Dataset:
        return self.data.through(self.scales)

    @cached_property
    def _sample(self) -> Sample:
        return self.scaled.sample.first_columns(self.n_continuous or self.scaled.n_columns)

    @cached_property
    def _constant(self) -> SetAside:
        return without_constants(self._sample)

    @cached_property
    def _collinear(self) -> SetAside:
        found = without_collinear(self._sample, self.scaled.rows)
        return found if len(found.aside) > len(self._constant.aside) else self._constant

    def transforms(self, structure: Structure | None = None) -> tuple[Transform, ...]:
        """Any scales, and then any columns that this structure should not see."""
        if structure is None:
            return self.scales
        # Only the structures that a linear map keeps can take collinear columns back in.
        linear = structure.code in ("EEE", "VEE", "EVV", "VVV")
        columns = self._collinear if linear else self._constant
        return (*self.scales, columns) if len(columns.aside) else self.scales


def _log_positions(estimator: Any) -> Array:
    names, columns = column_names(estimator), estimator.log_columns
    names, positions = [] if names is None else list(names), set()
    columns = (
        () if columns is None else [columns] if isinstance(columns, str | Integral) else columns
    )
    for column in columns:
        placed = isinstance(column, Integral) and 0 <= int(column) < estimator.n_features_in_
        if not (column in names or placed):
            raise ValueError(f"log_columns has {column!r}, which is not a column of X.")
        positions.add(names.index(column) if column in names else int(column))
    return np.array(sorted(positions), np.intp)


def _census(block: Block) -> Array:
    """The rows' weight, and how many blocks have gaps, suit float32, and have labels."""
    total = len(block) if block.weights is None else block.counts.sum()
    single = "float32" in str(block.rows.dtype) and len(block) >= 1024
    return np.array([total, block.gaps, single, "labels" in block.extras], float)


def _barred(k: int, noise: bool, block: Block) -> Block:
    check_labels("labels", block.extras["labels"], len(block), k)
    return with_known_labels(k + noise, block)


def logs_for(estimator: Any, rows: Source, warm: tuple[Logs, ...]) -> tuple[Logs, ...]:
    """The transform that `log_columns` asks for, if any. A warm start keeps its own."""
    if not len(logged := _log_positions(estimator)):
        return ()
    called = tuple(column_name(column_names(estimator), j) for j in logged)
    return warm or (find_logs(rows, logged, called),)


@contextmanager
def open_inputs(
    estimator: Any,
    rows: Source,
    counts: Sequence[int],
    checkpoint: Any = None,
    logs: tuple[Logs, ...] = (),
) -> Iterator[Inputs]:
    """The rows, ready for models with these numbers of components."""
    block, most_components = rows.block if isinstance(rows, Memory) else None, max(counts)
    total, gaps, single, labelled = _census(block) if block is not None else rows.map(_census, 1.0)
    if labelled and len(counts) > 1:
        raise ValueError("labels needs one n_components.")
    if labelled:
        rows = rows.changed(partial(_barred, most_components, bool(estimator.noise)))
    if not total:
        raise ValueError("X has no rows.")
    data = Dataset(
        arranged(rows.changed(by_pattern) if gaps else rows), rows.n_columns, float(total),
        most_components, draw_seed(estimator.random_state), thread_count(estimator.n_jobs),
        single=bool(single) and not logs, gaps=bool(gaps), labelled=bool(labelled),
    )  # fmt: skip
    if gaps:
        refuse_empty_columns(estimator, ~(data.sample.low <= data.sample.high))
    store = None if checkpoint is None else Checkpoint(checkpoint, digest(data.sample))
    if store:
        data.rows = Journal(data.rows, store)
    yield Inputs(data, logs, block)
    if store:
        store.close()
