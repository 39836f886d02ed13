"""Whether the rows lie along thin curves or sheets, which a mixture cuts into many pieces."""

import numpy as np
import pandas as pd

from gaussmix.checks import Array
from gaussmix.columns.relevance import TWO_MODES
from gaussmix.grouping.boundaries import Boundaries

# Two halves of an evenly filled stretch have a gap of 3.46. Pieces that cross have a narrower one,
# and Gaussians that are groups have a wider one.
_END_TO_END, _UNCROSSED = (2.9, 3.9), 2.7
_SADDLE, _BREAK = 1.0, 4.0  # depths: of any saddle, and of a true gap
_BEYOND_MODES, _BEYOND_BREAKS, _TURNING = 0.2, 0.55, 0.4  # gains in log-likelihood for each cell


def is_thin(table: pd.DataFrame, between: Boundaries, breaks: Array, turning: float) -> bool:
    """Whether the best mixture's components look like the pieces of such shapes.

    Pieces lie end to end, with nothing between them, and yet fit far better than one Gaussian to
    each unbroken stretch, or to each mode.

    `table` has the candidates' measures, and `between` is of the best by BIC. `breaks` are the
    candidates' saddles beyond chance. `turning` is what free covariances gain over a shared one.
    """
    best = table.loc[table.bic.idxmin()]
    if best.k == 1 or best.continuous < 2 or best.dip > TWO_MODES or best.saddles > _SADDLE:
        return False
    cells, (narrow, usual) = best.rows * best.continuous, np.quantile(between.gaps, [0.25, 0.5])
    parted = usual > _END_TO_END[1] or np.median(between.dips) > TWO_MODES
    # Strands that wind around each other look parted too, but their pieces point many ways.
    if narrow < _END_TO_END[0] or (parted and turning < _TURNING * cells):
        return False
    gains = table.bic / cells
    # The smaller gain may also come from a few Gaussians that touch, or from any that cross.
    bent = gains[table.modes.idxmax()] > _BEYOND_MODES and best.k > 4 and best.gap > _UNCROSSED
    return bool(bent or gains[(breaks > _BREAK) | (table.k == 1)].min() > _BEYOND_BREAKS)
