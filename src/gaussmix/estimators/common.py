"""What the estimators of rows share.

Estimators are dataclasses, so that each option is declared once and inherited.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gaussmix import progress
from gaussmix.estimators.saving import Saveable
from gaussmix.estimators.validation import draw_seed
from gaussmix.kernels import threads


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(Saveable):
    _INPUT_TAGS: ClassVar[tuple[str, ...]] = ()  # scikit-learn's names for what else X may be

    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        for name in ("allow_nan", *self._INPUT_TAGS):
            setattr(tags.input_tags, name, True)
        return tags

    @cached_property
    def generator(self) -> np.random.Generator:
        """The stream that draws continue. A new fit drops it, so that it starts again."""
        return np.random.default_rng([draw_seed(self.random_state), 1])

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Show progress, lend threads, and leave the estimator as it was if the work fails."""
        before = dict(vars(self))
        try:
            with progress.as_verbose(self.verbose), threads.team(self.n_jobs):
                yield
        except BaseException:
            self.__dict__ = before
            raise


@dataclass(eq=False, repr=False, kw_only=True)
class Reader(Estimator):
    """One that judges the columns of a frame. `Hints.of` takes these options."""

    kinds: Any = None
    missing: Any = None
    real: Any = None

    @property
    def kinds_(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.schema_.columns}

    @property
    def left_out_(self) -> dict[str, str]:
        return dict(self.schema_.left_out)

    @property
    def missing_codes_(self) -> dict[str, list[float]]:
        return {column.name: list(column.codes) for column in self.schema_.columns if column.codes}
