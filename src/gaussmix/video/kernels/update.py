"""The pass over a frame that compares each pixel with its mixture, and updates the mixture."""

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.kernels.vector import Pointer, Vector, at, minimum, where
from gaussmix.video.kernels.mixture import (
    Colour,
    Mixtures,
    adapt,
    match,
    mixtures_at,
    relight,
    same_hue,
)
from gaussmix.video.kernels.pixels import (
    LANES,
    TILE,
    absolute,
    any_lane,
    load,
    load_pixels,
    load_triples,
    splat,
    store,
    store_bytes,
)
from gaussmix.video.kernels.types import (
    CHANGE,
    EVIDENCE,
    EXPECTED,
    FAINT,
    FLICKER,
    FRESH,
    GHOST,
    HUE_FLOOR,
    JOINED,
    LUMA,
    LUMA_FLOOR,
    MASK,
    MOVED,
    OBJECT,
    OWNER,
    POOL,
    ROI,
    SEEN,
    SEEN_BLUE,
    SEEN_RED,
    SHADE,
    SHADED,
    SMOOTH,
    STREAK,
    UNREST,
    VERDICT,
    Step,
)

# The lines of scratch: three of colour, four of light, and whether the pixel is in view.
LIGHT, IN_VIEW, LINES = 3, 7, 8
TAKEOVER = 30.0  # a lesser colour of the background leads once it has stayed this many frames
TAKEOVER_RATE = 0.6  # above a half, so it leads at once, and the old colour is background too
# Uncovered ground leads after this many still frames, alone or joined to the thing that left. That
# thing then has too little weight to be background.
GHOST_FRAMES, JOINED_FRAMES, GHOST_RATE = 1.0, 6.0, 0.95
SWAY = 0.02  # how much steady light varies, as a share of brightness
WARINESS = 10.0  # a pixel that raises false alarms in a tenth of the frames doubles its threshold


@part
def to_colour(first: Vector, green: Vector, last: Vector, step: Step) -> Colour:
    """Luma and two colour differences (ITU-R BT.601), from vectors or scalars."""
    red, blue = (first, last) if step.red_first else (last, first)
    luma = green + 0.299 * (red - green) + 0.114 * (blue - green)
    scale = step.scale
    return (
        luma * scale + step.offset,
        (blue - luma) * (0.564 * scale),
        (red - luma) * (0.713 * scale),
    )


@part
def _read_row(frame: Array, y: int, step: Step, lines: Pointer, span: int, tail: Array) -> None:
    """The frame's row that lies over the model's row `y`, as three lines and a line of flags."""
    height, width, channels = frame.shape
    dx, source = int(step.shift_x), y + int(step.shift_y)
    start, stop = max(0, -dx), min(width, width - dx)
    if not 0 <= source < height:
        stop = start
    for x in range(0, span, LANES):
        store(lines, IN_VIEW * span + x, 0.0)
    for x in range(start, stop, LANES):
        pixels = at(frame, (source * width + x + dx) * channels)
        if stop - x < LANES:  # never read past the frame
            for i in range((stop - x) * channels):
                tail[i] = pixels[i]
            pixels = at(tail, 0)
        if channels == 3:
            first, green, last = load_triples(pixels, 0)
        else:
            first = green = last = load_pixels(pixels, 0)
        luma, blue, red = to_colour(first, green, last, step)
        store(lines, x, luma)
        store(lines, span + x, blue)
        store(lines, 2 * span + x, red)
        store(lines, IN_VIEW * span + x, 1.0)
    store(lines, IN_VIEW * span + stop, 0.0)


@part
def _read_light(light: Array, place: float, lines: Pointer, span: int) -> None:
    """Interpolate between two rows of `light`, which is (cell rows, 4, padded width)."""
    cells, _, width = light.shape
    place = min(max(place * cells - 0.5, 0.0), cells - 1.0)
    above = int(place)
    below = min(above + 1, cells - 1)
    for field in range(4):
        for x in range(0, width, LANES):
            top = load(light, (above * 4 + field) * width + x)
            bottom = load(light, (below * 4 + field) * width + x)
            store(lines, (LIGHT + field) * span + x, top + (bottom - top) * (place - above))


@part
def _floors(expected: Vector, unrest: Vector) -> tuple[Vector, Vector]:
    sway = (SWAY + unrest) * expected
    return LUMA_FLOOR + sway * sway, HUE_FLOOR + 0.1 * sway * sway


@part
def _evidence(odds: Vector) -> Vector:
    """From 0 to 255, and half way at the threshold."""
    squared = minimum(odds * odds, 1e6)
    return 255.5 * squared / (1.0 + squared)


@kernel
def bare_update(
    frame: Array, weights: Array, components: Array, planes: Array, step: Step, scratch: Array,
    tail: Array, top: int, bottom: int,
) -> None:  # fmt: skip
    """Mark the pixels of rows `top` to `bottom` that their mixtures do not explain, and learn."""
    stride, plane = planes.shape[2], planes.shape[1] * planes.shape[2]
    lines, span, zero = at(scratch, 0), scratch.shape[1], splat(scratch, 0.0)
    for y in range(top, bottom):
        _read_row(frame, y, step, lines, span, tail)
        for x in range(0, frame.shape[1], LANES):
            mixtures, own = mixtures_at(weights, components, y, x), at(planes, (y + 1) * stride + x)
            colour = load(lines, x), load(lines, span + x), load(lines, 2 * span + x)
            floors = _floors(load(mixtures[1], LUMA * TILE), zero)
            distance, owner, fresh = match(mixtures, colour, floors, step)
            odds = distance * (1 / step.threshold)
            store_bytes(own, SMOOTH * plane, _evidence(odds))
            store_bytes(own, MASK * plane, where(odds > 1.0, OBJECT, zero))
            rate = where(load(mixtures[0], 0) > 0.0, step.rate, 1.0)
            adapt(mixtures, colour, owner, fresh, rate * load(lines, IN_VIEW * span + x), zero)


@part
def _learn_last(
    mixtures: Mixtures,
    own: Pointer,
    floats: Pointer,
    plane: int,
    unrest: Vector,
    step: Step,
) -> Vector:
    """Learn the last frame, now that its verdict is in. Return the rate of false alarms."""
    code, verdict = load_pixels(own, OWNER * plane), load_pixels(own, VERDICT * plane)
    shaded = code >= SHADED
    code = where(shaded, code - SHADED, code)
    fresh = code > FRESH
    code = where(fresh, code - FRESH, code)
    moved = code > MOVED
    owner = where(moved, code - MOVED, code) - 1.0
    held = (verdict == OBJECT) | shaded
    pool, joined = verdict == POOL, verdict == JOINED
    ghost = pool | (verdict == GHOST)
    quiet = ~(held | ghost | joined) & (load_pixels(own, EVIDENCE * plane) < FAINT)
    # Uncovered ground keeps its colour, which a moving object that was misjudged does not.
    staying = (owner > 0.0) & ~fresh & (quiet | ((ghost | joined) & ~moved))
    pace = where(ghost, 1 / GHOST_FRAMES, 1 / JOINED_FRAMES) * (TAKEOVER / step.patience)
    pace = where(quiet, 1.0, pace)
    streak = where(staying, minimum(load_pixels(own, STREAK * plane) + pace, TAKEOVER), 0.0)
    store_bytes(own, STREAK * plane, streak)
    rate = where(held | ghost | joined, step.held_rate, step.rate)
    leading = where(quiet | pool, TAKEOVER_RATE, GHOST_RATE)
    rate = where((streak == TAKEOVER) & (rate > 0.0), leading, rate)
    rate = where(code > 0.0, where(load(mixtures[0], 0) > 0.0, rate, 1.0), 0.0)
    colour = (
        load(floats, SEEN * plane),
        load(floats, SEEN_BLUE * plane),
        load(floats, SEEN_RED * plane),
    )
    # Changing light is followed in haste, but far less across a clip's sample, where it would print
    # the rim of each object on the scene.
    haste = where(held, 0.0, minimum(10.0 * unrest, 0.7 / step.patience**2))
    adapt(mixtures, colour, owner, fresh, rate, haste)

    flicker = load(floats, FLICKER * plane)
    alarm = where(load_pixels(own, EVIDENCE * plane) > 127.0, 1.0, 1e-6)
    drift = minimum(min(2.0 * step.rate, 1.0) * (alarm - flicker), 0.01)
    flicker += where((verdict == OBJECT) | ghost | joined, 0.0, drift)
    store(floats, FLICKER * plane, flicker)
    return flicker


@kernel
def update(
    frame: Array, weights: Array, components: Array, planes: Array, floats: Array, light: Array,
    step: Step, scratch: Array, tail: Array, top: int, bottom: int,
) -> None:  # fmt: skip
    """Learn rows `top` to `bottom` of the last frame, then weigh this frame's against them.

    Learning one frame late lets each pixel's rate follow the finished mask, in a single pass.
    """
    stride, plane = planes.shape[2], planes.shape[1] * planes.shape[2]
    lines, span, zero = at(scratch, 0), scratch.shape[1], splat(scratch, 0.0)
    for y in range(top, bottom):
        _read_row(frame, y, step, lines, span, tail)
        if step.relit:
            _read_light(light, (y + 0.5) / len(frame), lines, span)
        for x in range(0, frame.shape[1], LANES):
            mixtures, i = mixtures_at(weights, components, y, x), (y + 1) * stride + x
            own, own_floats = at(planes, i), at(floats, i)
            unrest = load(lines, (LIGHT + UNREST) * span + x) if step.relit else zero
            colour = load(lines, x), load(lines, span + x), load(lines, 2 * span + x)
            flicker = _learn_last(mixtures, own, own_floats, plane, unrest, step)
            in_view = load(lines, IN_VIEW * span + x) > 0.0
            if step.relit:
                hidden = (load_pixels(own, MASK * plane) > 0.0) | ~in_view
                relight(mixtures, colour, hidden, at(lines, LIGHT * span + x), span, step)

            expected = load(mixtures[1], LUMA * TILE)
            floors = _floors(expected, unrest)
            distance, owner, fresh = match(mixtures, colour, floors, step)
            distance = where(in_view & (load_pixels(own, ROI * plane) > 0.0), distance, 0.0)
            change = _evidence(distance / (step.threshold * (1.0 + WARINESS * flicker)))
            store_bytes(own, CHANGE * plane, change)
            if any_lane(change > FAINT):
                store_bytes(
                    own, SHADE * plane, 255.0 * same_hue(mixtures[1], colour, floors[1], step)
                )
            code = owner + where(fresh, 1.0 + FRESH, 1.0)
            moved = absolute(colour[0] - load(own_floats, SEEN * plane)) > step.motion
            code += where(moved, MOVED, zero)
            store_bytes(own, OWNER * plane, where(in_view, code, 0.0))
            store(own_floats, SEEN * plane, where(in_view, colour[0], expected))
            store(own_floats, SEEN_BLUE * plane, where(in_view, colour[1], 0.0))
            store(own_floats, SEEN_RED * plane, where(in_view, colour[2], 0.0))
            store(own_floats, EXPECTED * plane, expected)
