"""What a `fit` needs around its work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gaussmix.data.block import Block
from gaussmix.estimators.saving import column_names
from gaussmix.estimators.validation import column_name


@contextmanager
def unchanged_on_failure(estimator: Any) -> Iterator[None]:
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def require_values(estimator: Any, block: Block) -> None:
    """Refuse a column whose cells are all missing."""
    if block.gaps:
        refuse_empty_columns(estimator, np.all(np.isnan(block.rows), axis=0))


def refuse_empty_columns(estimator: Any, empty: Any) -> None:
    if empty.any():
        name = column_name(column_names(estimator), empty.argmax())
        raise ValueError(f"X has no values in {name}; leave it out.")
