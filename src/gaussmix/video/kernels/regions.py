"""Connected regions of a mask, as runs along its rows, and the verdict on each.

A row of `runs` is (y, start, stop, parent). Work grows with the outline, not with the area.
"""

import numpy as np

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.vector import Pointer, at
from gaussmix.video.kernels.light import colour_at, mean_at
from gaussmix.video.kernels.mixture import Colour, brightening
from gaussmix.video.kernels.pixels import LANES, any_lane, load_pixels
from gaussmix.video.kernels.types import (
    CHANGE,
    EVIDENCE,
    EXPECTED,
    FLICKER,
    GHOST,
    JOINED,
    MASK,
    MOVED,
    NOTHING,
    OBJECT,
    OWNER,
    POOL,
    RESTLESS,
    SEEN,
    SMOOTH,
    SOLID,
    VERDICT,
    Step,
)

Y, START, STOP, PARENT = range(4)
# What `judge` sums over a region, in the row of its first run.
AREA, STRONG, ALARMS, MOVING, NET, GROSS = range(6)
CROSSINGS, FAMILIAR, EDGE_SEEN, EDGE_EXPECTED, JUMP, DEPTH = range(6, 12)  # along its outline
SUMS = 12
# What `fill_holes` and `reclaim_plain` keep there after AREA.
TOTAL_CHANGE, OPEN = 1, 2
GRAIN_SEEN, GRAIN_EXPECTED = 1, 2
_GRAIN = 3.0  # the variance of a step in luma, which compression alone can take away


@part
def _root(runs: Array, i: int) -> int:
    while runs[i, PARENT] != i:
        runs[i, PARENT] = runs[runs[i, PARENT], PARENT]
        i = runs[i, PARENT]
    return i


@kernel
def find_runs(plane: Array, width: int, wanted: bool, runs: Array) -> int:
    """Join the runs of set pixels (8-connected), or of clear ones (4-connected); count them.

    Afterwards each run's parent is the first run of its region.
    """
    count, above, touch = 0, 0, int(wanted)
    for y in range(len(plane)):
        row, first, x = at(plane, y * plane.shape[1]), count, 0
        while x < width:
            start, value = x, row[x] == 255
            while x + LANES <= width and not any_lane(
                load_pixels(row, x) < 255.0 if value else load_pixels(row, x) == 255.0
            ):
                x += LANES
            while x < width and (row[x] == 255) == value:
                x += 1
            if value != wanted:
                continue
            runs[count, Y], runs[count, START], runs[count, STOP] = y, start, x
            runs[count, PARENT] = count
            while above < first and runs[above, STOP] + touch <= start:
                above += 1
            other = above
            while other < first and runs[other, START] < x + touch:
                a, b = _root(runs, other), _root(runs, count)
                runs[max(a, b), PARENT] = min(a, b)
                other += 1
            count += 1
        above = first
    for i in range(count):
        runs[i, PARENT] = runs[runs[i, PARENT], PARENT]
    return count


@part
def _along(planes: Array, plane: int, runs: Array, i: int) -> Pointer:
    """A run's pixels in a plane."""
    return at(planes, (plane * planes.shape[1] + runs[i, Y] + 1) * planes.shape[2] + runs[i, START])


@part
def _paint(planes: Array, plane: int, runs: Array, i: int, value: int) -> None:
    row = _along(planes, plane, runs, i)
    for x in range(runs[i, STOP] - runs[i, START]):
        row[x] = value


@part
def _moved(planes: Array, runs: Array, i: int) -> int:
    """How many pixels of a run differ from the last frame."""
    row = _along(planes, OWNER, runs, i)
    count = 0
    for x in range(runs[i, STOP] - runs[i, START]):
        count += (row[x] & MOVED) > 0
    return count


@kernel
def fill_holes(planes: Array, width: int, runs: Array, sums: Array, small: int) -> None:
    """Fill the enclosed gaps that are `small`, or that differ somewhat from the background."""
    sums[:] = 0.0
    for i in range(len(runs)):
        y, start, stop, own = runs[i, Y], runs[i, START], runs[i, STOP], sums[runs[i, PARENT]]
        own[AREA] += stop - start
        if start == 0 or stop == width or y == 0 or y == planes.shape[1] - 3:
            own[OPEN] = 1.0  # to the frame's edge
        if not own[OPEN]:
            for x in range(start, stop):
                own[TOTAL_CHANGE] += planes[CHANGE, y + 1, x]
    for i in range(len(runs)):
        own = sums[runs[i, PARENT]]
        if not own[OPEN] and (own[AREA] <= small or own[TOTAL_CHANGE] > 80 * own[AREA]):
            _paint(planes, SOLID, runs, i, 255)


@kernel
def reclaim_plain(
    planes: Array, floats: Array, runs: Array, sums: Array, reach: int, min_area: int
) -> None:
    """Take back from the shadows each darkened region that hides the ground's grain.

    A shadow keeps that grain. Where it is faint, only a whole region shows that it has gone.
    """
    sums[:] = 0.0
    for i in range(len(runs)):
        y, own = runs[i, Y] + 1, sums[runs[i, PARENT]]
        for x in range(runs[i, START] + reach, runs[i, STOP] - 2 * reach, reach):
            seen, expected = floats[SEEN, y, x], floats[EXPECTED, y, x]
            ratio = brightening(seen, expected)
            own[AREA] += 1
            own[GRAIN_SEEN] += (floats[SEEN, y, x + reach] - seen) ** 2
            own[GRAIN_EXPECTED] += (ratio * (floats[EXPECTED, y, x + reach] - expected)) ** 2
    for i in range(len(runs)):
        y, own = runs[i, Y] + 1, sums[runs[i, PARENT]]
        if own[AREA] >= min_area and 2 * own[GRAIN_SEEN] + _GRAIN * own[AREA] < own[GRAIN_EXPECTED]:
            for x in range(runs[i, START], runs[i, STOP]):
                planes[EVIDENCE, y, x], planes[MASK, y, x] = planes[CHANGE, y, x], 0


@part
def _less(a: Colour, b: Colour) -> Colour:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@part
def _contrast(a: Colour, b: Colour) -> float:
    return abs(a[0] - b[0]) + abs(a[1] - b[1]) + abs(a[2] - b[2])


@part
def _cross(
    frame: Array, components: Array, planes: Array, step: Step, point: tuple[int, int, int, int],
    reach: int, sums: Array,
) -> None:  # fmt: skip
    """Compare the two sides of the outline at a point (y, x, and the way out), in both images."""
    (height, width, _), (y, x, dy, dx) = frame.shape, point
    y_out, x_out = y + (reach + 1) * dy, x + (reach + 1) * dx
    if not (0 <= y_out < height and 0 <= x_out < width) or planes[SOLID, y + dy + 1, x + dx]:
        return
    y_in, x_in = y - reach // 2 * dy, x - reach // 2 * dx
    if not (0 <= y_in < height and 0 <= x_in < width and planes[SOLID, y_in + 1, x_in]):
        y_in, x_in = y, x
    inside, outside = colour_at(frame, y_in, x_in, step), colour_at(frame, y_out, x_out, step)
    under, beside = mean_at(components, y_in, x_in), mean_at(components, y_out, x_out)
    y_far = min(max(y + 4 * reach * dy, 0), height - 1)
    x_far = min(max(x + 4 * reach * dx, 0), width - 1)
    likeness = min(_contrast(inside, beside), _contrast(inside, mean_at(components, y_far, x_far)))
    sums[CROSSINGS] += 1
    sums[FAMILIAR] += likeness < 0.3 * _contrast(inside, under)
    sums[EDGE_SEEN] += _contrast(inside, outside)
    sums[EDGE_EXPECTED] += _contrast(under, beside)
    sums[JUMP] += _contrast(_less(inside, under), _less(outside, beside))
    sums[DEPTH] += _contrast(inside, under)


@part
def _grain(frame: Array, components: Array, step: Step, y: int, x: int, sums: Array) -> None:
    """Add the change at nine pixels about a point: net of what cancels out, and gross."""
    if not (1 < y < frame.shape[0] - 2 and 1 < x < frame.shape[1] - 2):
        return
    net, none = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for row in (y - 2, y, y + 1):
        for column in (x - 2, x, x + 1):
            change = _less(colour_at(frame, row, column, step), mean_at(components, row, column))
            net = _less(net, change)
            sums[GROSS] += _contrast(change, none)
    sums[NET] += _contrast(net, none)


@part
def _verdict(sums: Array, reach: int, min_area: int, sure_area: float) -> int:
    corners = 2 * (reach // 2) * (reach // 2 + 1) + 0.5  # which smoothing rounds off
    if sums[AREA] + corners < min_area * (1 + 300 * min(sums[ALARMS] / sums[AREA], 0.03)):
        return NOTHING  # where false alarms are common, they also come in larger clumps
    if sums[STRONG] < 0.1 * sums[AREA]:  # hysteresis: it has no core
        return NOTHING
    if sums[AREA] > sure_area:  # its outline is mostly that of its holes, which would mislead
        return OBJECT
    if sums[NET] < 0.75 * sums[GROSS]:  # neighbours change in opposite ways: a texture shimmers
        return RESTLESS
    # If the outline is the model's, a thing has left. If the change fades away, it is a pool of
    # light. Both keep still, so motion means that an object is there too.
    # On textured ground the model has edges anywhere, so a short outline must differ by more.
    share = max(0.7, 1 - 3 / np.sqrt(sums[CROSSINGS] + 1))
    left, fades = sums[EDGE_SEEN] < share * sums[EDGE_EXPECTED], sums[JUMP] < 0.4 * sums[DEPTH]
    if left or fades:
        return JOINED if sums[MOVING] > 0.4 * sums[AREA] else GHOST if left else POOL
    # Swaying leaves have the nearby background's colours. So has an object still joined to its
    # ghost, but that is neither a sliver nor in a place of false alarms.
    sliver = sums[AREA] < 2.5 * reach * sums[CROSSINGS]
    if sums[FAMILIAR] > 0.3 * sums[CROSSINGS] and (sliver or sums[ALARMS] > 0.005 * sums[AREA]):
        return RESTLESS
    return OBJECT


@kernel
def judge(
    frame: Array, components: Array, planes: Array, floats: Array, step: Step, runs: Array,
    sums: Array, reach: int, min_area: int, sure_area: float,
) -> int:  # fmt: skip
    """Paint each region's verdict, and the objects on the mask. Return the area of all regions.

    A region of over `sure_area` is already known to be an object.
    """
    sums[:] = 0.0
    for i in range(len(runs)):
        y, start, stop = np.intp(runs[i, Y]), np.intp(runs[i, START]), np.intp(runs[i, STOP])
        own, strong = sums[runs[i, PARENT]], 0
        row = _along(planes, SMOOTH, runs, i)
        for x in range(stop - start):
            strong += row[x] > 200
        own[MOVING] += _moved(planes, runs, i)
        own[AREA] += stop - start
        own[STRONG] += strong
        own[ALARMS] += (stop - start) * floats[FLICKER, y + 1, (start + stop) // 2]
        if y % (reach // 2) and i != runs[i, PARENT]:
            continue  # in a large frame, some rows of the outline are enough
        middle = (start + stop) // 2
        _grain(frame, components, step, y, middle, own)
        for point in (
            (y, start, 0, -1),
            (y, stop - 1, 0, 1),
            (y, middle, -1, 0),
            (y, middle, 1, 0),
        ):
            _cross(frame, components, planes, step, point, reach, own)
    changed = 0
    for i in range(len(runs)):
        verdict = _verdict(sums[runs[i, PARENT]], reach, min_area, sure_area)
        length = runs[i, STOP] - runs[i, START]
        if verdict == GHOST and length > 2 * reach and 2 * _moved(planes, runs, i) > length:
            verdict = JOINED  # the last of an object, on the rim of its ghost
        if verdict != NOTHING:
            changed += length
            _paint(planes, VERDICT, runs, i, verdict)
        if verdict in (OBJECT, RESTLESS, JOINED):
            _paint(planes, MASK, runs, i, OBJECT)
    return changed
