"""Columns that are kept as they are spelled: categories, and numbers with censored cells."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.io.tables.spool import Spool
from gaussmix.io.tables.table import Piece
from gaussmix.kernels.compile import Array
from gaussmix.limits import CATEGORY_LEVELS

_MOST_SPELLINGS = 10 * CATEGORY_LEVELS


def spelled(codes: Array, distinct: Sequence[Any]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object), validate=False)


class WordReader:
    """Gives up on a column with very many spellings, unless it is among the `unlimited`."""

    def __init__(self, positions: Sequence[int], unlimited: Collection[int], scratch: Path) -> None:
        self.places: dict[int, dict[Any, int]] = {j: {} for j in positions}
        self.spools = {j: Spool(scratch, 20_000_000) for j in positions}
        self.unlimited, self.given_up = unlimited, dict[int, str]()

    def read(self, rows: Piece) -> None:
        for j, (codes, distinct) in zip(
            [*self.places], rows.spellings([*self.places]), strict=True
        ):
            places = self.places[j]
            known = np.array([places.setdefault(cell, len(places)) for cell in distinct], np.int32)
            self.spools[j].append(known[codes, None])
            if len(places) > _MOST_SPELLINGS and j not in self.unlimited:
                short = np.mean([len(str(cell)) for cell in distinct]) < 25
                own = "identifier" if short else "free text"
                few = len(places) < 0.9 * self.spools[j].n
                self.given_up[j] = f"over {CATEGORY_LEVELS} levels" if few and short else own
                del self.places[j], self.spools[j]

    def finish(self) -> dict[int, tuple[Array, list[Any]]]:
        """For each column, each row's place among its spellings, and those."""
        return {j: (self.spools[j].finish()[:, 0], [*self.places[j]]) for j in self.places}
