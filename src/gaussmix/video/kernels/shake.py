"""How far the camera moved: the whole-pixel shift that best aligns patches of the background."""

import math
from typing import Any, NamedTuple

import numpy as np

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.video.kernels.light import mean_at
from gaussmix.video.kernels.types import Step

PATCH = 6  # a patch is this many points square
FLAT = 4.0 * PATCH**2  # added to sums of squares, so that a featureless patch has no say
Shift = tuple[float, int, int]  # a score, dy and dx


class Patches(NamedTuple):
    corners: Array  # (patches, 2): the top left of each
    pitch: int  # between their points
    reach: int  # the greatest shift
    greens: Array  # (patches, points): the background's, centred and of about unit length


@part
def _read_greens(components: Array, patches: Patches) -> None:
    corners, pitch, _, greens = patches
    for p in range(len(corners)):
        total, squares = 0.0, 0.0
        for j in range(PATCH * PATCH):
            y, x = corners[p, 0] + j // PATCH * pitch, corners[p, 1] + j % PATCH * pitch
            luma, blue, red = mean_at(components, y, x)
            greens[p, j] = green = luma - 0.344 * blue - 0.714 * red
            total, squares = total + green, squares + green * green
        mean = total / PATCH**2
        shrink = 1 / math.sqrt(max(squares - total * mean, 0.0) + FLAT)
        for j in range(PATCH * PATCH):
            greens[p, j] = (greens[p, j] - mean) * shrink


@part
def _correlation(frame: Array, patches: Patches, step: Step, p: int, dy: int, dx: int) -> float:
    """One patch's correlation with the shifted frame, which a change of light leaves alone.

    It is NaN if the patch is out of view.
    """
    corners, pitch, _, greens = patches
    top, left, green = corners[p, 0] + dy, corners[p, 1] + dx, np.uintp(frame.shape[2] // 2)
    span = (PATCH - 1) * pitch
    if min(top, left) < 0 or top + span >= frame.shape[0] or left + span >= frame.shape[1]:
        return math.nan
    total, squares, product = np.int64(0), np.int64(0), 0.0
    for row in range(PATCH):
        y, along = np.uintp(top + row * pitch), 0.0
        for column in range(PATCH):
            value = np.int64(frame[y, np.uintp(left + column * pitch), green])
            total, squares = total + value, squares + value * value
            along += value * greens[np.uintp(p), row * PATCH + column]
        product += along
    return product / math.sqrt(squares - total * total / PATCH**2 + FLAT / step.scale**2)


@part
def _search(
    frame: Array, patches: Patches, step: Step, best: Shift, centre: tuple[int, int], radius: int,
    pace: int,
) -> Shift:  # fmt: skip
    """The best of `best` and a square grid of shifts."""
    count = len(patches.corners)
    for dy in range(centre[0] - radius * pace, centre[0] + radius * pace + 1, pace):
        for dx in range(centre[1] - radius * pace, centre[1] + radius * pace + 1, pace):
            if max(abs(dy), abs(dx)) <= patches.reach:
                score, seen = 0.0, 0
                for p in range(count):
                    own = _correlation(frame, patches, step, p, dy, dx)
                    if not math.isnan(own):
                        score, seen = score + own, seen + 1
                score *= 2 * count / (count + seen)  # the unseen get half credit
                if score > best[0]:
                    best = score, dy, dx
    return best


@part
def _climb(frame: Array, patches: Patches, step: Step, best: Shift, pace: int) -> Shift:
    while pace:
        better = _search(frame, patches, step, best, (best[1], best[2]), 1, pace)
        if better[0] == best[0]:
            pace //= 2
        best = better
    return best


@kernel
def find_shift(
    frame: Array, components: Array, patches: Patches, step: Step, usual: float
) -> tuple[float, Any, Any]:
    """The alignment's score, and the shift. A wide search runs if the score is below `usual`.

    Patches vote on the result, so that one large moving object does not pass for the camera.
    """
    corners, pitch, reach, _ = patches
    _read_greens(components, patches)
    last, zero, one = (int(step.shift_y), int(step.shift_x)), np.intp(0), np.intp(1)
    best = _search(frame, patches, step, (-math.inf, zero, zero), (zero, zero), zero, one)
    best = _search(frame, patches, step, best, last, zero, one)
    best = _climb(frame, patches, step, best, one)
    if best[0] < 0.9 * usual:
        best = _search(frame, patches, step, best, (zero, zero), one * 5, one)
        best = _search(frame, patches, step, best, (zero, zero), reach // pitch, pitch)
        best = _climb(frame, patches, step, best, pitch // 2)
    if not (best[1] or best[2]):
        return best
    ayes = noes = 0
    for p in range(len(corners)):
        moved = _correlation(frame, patches, step, p, best[1], best[2])
        gain = moved - _correlation(frame, patches, step, p, zero, zero)
        ayes, noes = ayes + (gain > 0.05 and moved > 0.5), noes + (gain < -0.05)
    return best if ayes > max(3 * noes, len(corners) // 6) else (best[0], zero, zero)
