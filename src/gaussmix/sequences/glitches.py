"""Glitches: frames that lie outside the usual range of a column, and that no state explains.

Any state may emit a glitch, from one very wide density that is zero inside the usual range. A
frame's density is the larger of that and the state's own, so frames without glitches keep exactly
the likelihood of a plain hidden Markov model.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from gaussmix.checks import Array
from gaussmix.data.block import Block

# So small a chance leaves a state all its frames out to about seven standard deviations.
_LOG_CHANCE = math.log(1e-9)
# Fits are ranked as if one frame in 100 were a glitch. At the chance above, a few glitches would
# cost so much that it paid to spend a state on them.
REFUND = math.log(1e-2) - _LOG_CHANCE
_TAIL = 0.03  # the share of a column, at each end, that lies outside its usual range
_STRAY = 10  # So many far frames, scattered in time, are no reason to start a Gaussian.
_BURST = 3  # Nor are so many in a row.


def _inner_range(rows: Array, count: int, share: float = 0.0) -> Array:
    """Each column's low and high, (2, d), without a count or a larger share of each end."""
    ordered, seen = np.sort(rows, axis=0), (~np.isnan(rows)).sum(axis=0)
    dropped = np.maximum(share * seen, np.minimum(count, seen // 10)).astype(int)
    return np.take_along_axis(ordered, np.array([dropped, seen - 1 - dropped]), 0).astype(float)


def usual_range(rows: Array) -> Array:
    """The (2, d) range of a model. A column that is nearly all one value gets its whole width."""
    low, high = _inner_range(rows, _STRAY, _TAIL)
    width = np.nanmax(rows, axis=0).astype(float) - np.nanmin(rows, axis=0)
    margin = np.where(low < high, 0.0, np.where(width > 0, width, 1 + np.abs(low)) / 2)
    return np.array([low - margin, high + margin])


def outside(rows: Array, bounds: Array) -> Array:
    """Whether each cell lies outside its column's (2, d) bounds."""
    return (rows < bounds[0]) | (rows > bounds[1])


def with_glitch_density(block: Block, usual: Array | None) -> Block:
    """The block, with each frame's log density as a glitch. Without a range there are none."""
    if usual is None:
        return block
    logs, some = np.full(len(block), -np.inf), outside(block.rows, usual).any(axis=1)
    centre, width = usual.mean(axis=0), usual[1] - usual[0]
    # The tails fall little faster than 1 / distance, so that a glitch may have any size.
    sizes = np.log(np.abs(block.rows[some] - centre) + width / 2) - np.log(width / 2)
    logs[some] = _LOG_CHANCE - np.nansum(np.log(width) + sizes + 2 * np.log1p(sizes), axis=1)
    return replace(block, extras={**block.extras, "glitch": logs})


def fences(rows: Array) -> Array:
    """Three opinions of where glitches begin, as bounds of shape (3, 2, d).

    They lie well beyond the values that last for some frames, those that are common, and those
    that recur. Only a fit can tell which far values are a rare state, so each is tried.
    """
    rows = np.asarray(rows, float)
    filled = np.where(np.isnan(rows), np.nanmedian(rows, axis=0), rows)
    lasting = _inner_range(np.array([median_filter(c, 5) for c in filled.T]).T, _BURST)
    ranges = np.array([lasting, _inner_range(rows, _STRAY, _TAIL), _inner_range(rows, _STRAY)])
    widths = np.diff(ranges, axis=1)
    return ranges + np.where(widths > 0, widths, np.inf) * [[-1.5], [1.5]]


def fenced(block: Block, fence: Array) -> Block:
    """The block, with the cells beyond a fence made missing."""
    far = outside(block.rows, fence)
    return replace(block, rows=np.where(far, np.nan, block.rows), gaps=True) if far.any() else block
