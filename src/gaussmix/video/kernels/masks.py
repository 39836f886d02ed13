"""From each pixel's change to evidence of an object: the test for light, and box filters."""

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.vector import Pointer, Vector, at, maximum, where
from gaussmix.video.kernels.mixture import brightening
from gaussmix.video.kernels.pixels import (
    LANES,
    TILE,
    absolute,
    any_lane,
    clip,
    load,
    load_pixels,
    splat,
    store,
    store_bytes,
)
from gaussmix.video.kernels.types import (
    CHANGE,
    DARKER,
    EVIDENCE,
    EXPECTED,
    FAINT,
    MASK,
    OWNER,
    SEEN,
    SHADE,
    SHADED,
    SHADOW,
)

DEEPEST = 0.65  # the share of the light that a shadow may take, where its texture shows


@part
def _like_light(
    own: Pointer, floats: Pointer, plane: int, offsets: tuple[int, ...], noise: float, depth: float
) -> tuple[Vector, Vector, Vector]:
    """From 0 to 1, how well a change of light explains the luma; the ratio of the change;
    and how many neighbours changed too.

    Light scales a surface's texture. An object hides that texture, and brings edges of its own.
    A shadow's outline is a new edge too, so only edges within a change count.
    """
    seen, expected = load(floats, SEEN * plane), load(floats, EXPECTED * plane)
    ratio = brightening(seen, expected)
    new = old = edges = company = splat(floats, 0.0)
    for offset in offsets:
        inside = load_pixels(own, CHANGE * plane + offset) > 127.0
        edge = load(floats, SEEN * plane + offset) - seen
        was = ratio * (load(floats, EXPECTED * plane + offset) - expected)
        company += where(inside, 1.0, 0.0)
        new += where(inside, absolute(edge - was), 0.0)
        old += where(inside, absolute(was), 0.0)
        edges += where(inside, absolute(edge), 0.0)
    unlike = new / (0.5 * old + noise)
    # On a plain surface, only `depth` of darkening is trusted. Surviving texture vouches for more.
    proof = clip((old - new) * (2 / noise), 0.0, 1.0)
    darker = (1.0 - ratio) / (depth + (DEEPEST - depth) * proof)
    size = maximum(darker, (ratio - 1.0) / (0.1 + 2.0 * proof * proof))
    like = clip(3.0 - 2.0 * (unlike * unlike + (size * size) * (size * size)), 0.0, 1.0)
    hidden = clip((old - 1.5 * edges) * (3 / noise) - 0.5, 0.0, 1.0)  # by something plain
    return like * (1.0 - hidden), ratio, company


@kernel
def discount_light(
    planes: Array, floats: Array, width: int, reach: int, noise: float, depth: float, top: int,
    bottom: int,
) -> None:  # fmt: skip
    """Take from the change what light explains, start the mask with the shadows, and fill DARKER
    with all that has darkened.

    A `depth` of 0 explains nothing.
    """
    _, rows, stride = planes.shape
    plane, zero = rows * stride, splat(floats, 0.0)
    for y in range(top, bottom):
        offsets = -reach, reach, -min(reach, y) * stride, min(reach, rows - 3 - y) * stride
        for i in range((y + 1) * stride, (y + 1) * stride + width, LANES):
            own = at(planes, i)
            evidence, shadow, darker = load_pixels(own, CHANGE * plane), zero, zero
            if depth and any_lane(evidence > FAINT):
                like, ratio, company = _like_light(own, at(floats, i), plane, offsets, noise, depth)
                like = like * load_pixels(own, SHADE * plane) * (1 / 255)
                darker = where((evidence > 127.0) & (ratio < 1.0), 255.0, zero)
                shaded = (evidence > FAINT) & (like > 0.5) & (ratio < 1.0) & (company > 0.0)
                shadow = where(shaded & (evidence > 127.0) & (company > 1.0), SHADOW, zero)
                # If it were learned, even a shadow's faint rim would come to hide dark objects.
                owner = load_pixels(own, OWNER * plane)
                store_bytes(own, OWNER * plane, where(shaded, owner + SHADED, owner))
                evidence = where(evidence > FAINT, evidence * maximum(1.0 - like, 0.0), evidence)
            store_bytes(own, EVIDENCE * plane, evidence)
            store_bytes(own, MASK * plane, shadow)
            store_bytes(own, DARKER * plane, darker)


@kernel
def box(
    planes: Array, source: int, means: int, above: int, level: float, radius: int, width: int,
    sums: Array, top: int, bottom: int,
) -> None:  # fmt: skip
    """Write the mean of a square about each pixel (unless `means` is -1), and 255 where it is
    above `level`.

    On a mask, a level of 0 dilates and one just under 255 erodes. The frame's edge is repeated.
    """
    _, rows, stride = planes.shape
    first, last = (source * rows + 1) * stride, rows - 3
    share, zero = 1 / (2 * radius + 1) ** 2, splat(sums, 0.0)
    columns = at(sums, TILE)  # the sums down each column, after room for the repeated edge
    for x in range(0, width, LANES):
        total = zero
        for y in range(top - radius - 1, top + radius):
            total += load_pixels(planes, first + min(max(y, 0), last) * stride + x)
        store(columns, x, total)
    for y in range(top, bottom):
        entering = first + min(y + radius, last) * stride
        leaving = first + max(y - radius - 1, 0) * stride
        for x in range(0, width, LANES):
            gained = load_pixels(planes, entering + x) - load_pixels(planes, leaving + x)
            store(columns, x, load(columns, x) + gained)
        store(columns, -LANES, columns[0])
        store(columns, width, columns[width - 1])
        for x in range(0, width, LANES):
            total = zero
            for dx in range(-radius, radius + 1):
                total += load(columns, x + dx)
            mean = total * share
            if means >= 0:
                store_bytes(planes, (means * rows + y + 1) * stride + x, mean + 0.5)
            store_bytes(
                planes, (above * rows + y + 1) * stride + x, where(mean > level, 255.0, zero)
            )
