"""The mixture of each pixel: Stauffer and Grimson (1999), with Zivkovic's pruning (2004).

`weights` is (rows, tiles, K, TILE) and `components` is (K, rows, tiles, FIELDS, TILE). A pixel's
heaviest component is its first, so a quiet scene streams through that one alone. A weight of 0
marks a free place. Each `any_lane` only skips work: results do not depend on the lane count.
"""

from typing import Any, TypeAlias

from gaussmix.kernels.compile import Array, part
from gaussmix.kernels.vector import Pointer, Vector, at, maximum, minimum, where
from gaussmix.video.kernels.pixels import (
    TILE,
    absolute,
    any_lane,
    clip,
    load,
    positive_part,
    prefetch,
    splat,
    store,
)
from gaussmix.video.kernels.types import (
    BLUE,
    BLUE_CAST,
    DARK,
    FIELDS,
    GAIN,
    HUE_FLOOR,
    HUE_VARIANCE,
    LUMA,
    LUMA_VARIANCE,
    RED,
    RED_CAST,
    UNREST,
    Step,
)

# A vector of mixtures: its weights, its first component, K, and the gap between components.
Mixtures: TypeAlias = tuple[Pointer, Pointer, int, int]
Colour: TypeAlias = tuple[Any, Any, Any]

MATCH = 12.0  # the squared distance within which a component takes a pixel as its own
PRUNE = 0.01  # Zivkovic's prior: a component that takes a smaller share of the frames dies
WIDEST_LUMA, WIDEST_HUE = 200.0, 30.0  # variances; a new component has a twentieth of these
FAR = 1e9
_AHEAD = 2


@part
def mixtures_at(weights: Array, components: Array, y: int, x: int) -> Mixtures:
    height, tiles, count, _ = weights.shape
    tile, lane = y * tiles + x // TILE, x % TILE
    first = at(components, tile * FIELDS * TILE + lane)
    # There are too many streams for the CPU to foresee, so ask for those of a later tile.
    ahead = tile + _AHEAD
    for k in range(count):
        prefetch(weights, (ahead * count + k) * TILE + lane)
    for field in range(FIELDS):
        prefetch(first, (_AHEAD * FIELDS + field) * TILE)
    return at(weights, tile * count * TILE + lane), first, count, height * tiles * FIELDS * TILE


@part
def _distance(own: Pointer, colour: Colour, floors: tuple[Vector, Vector], step: Step) -> Vector:
    luma = colour[0] - load(own, LUMA * TILE)
    blue, red = colour[1] - load(own, BLUE * TILE), colour[2] - load(own, RED * TILE)
    luma_variance = maximum(load(own, LUMA_VARIANCE * TILE), step.luma_noise) + floors[0]
    hue_variance = maximum(load(own, HUE_VARIANCE * TILE), step.hue_noise) + floors[1]
    scaled = luma * luma * hue_variance + (blue * blue + red * red) * luma_variance
    return scaled / (luma_variance * hue_variance)


@part
def match(
    mixtures: Mixtures, colour: Colour, floors: tuple[Vector, Vector], step: Step
) -> tuple[Vector, Vector, Vector]:
    """The squared distance to the background, the component to update, and whether it is new."""
    weights, first, count, gap = mixtures
    known = load(weights, 0) > 0.0
    best = where(known, _distance(first, colour, floors, step), FAR)
    nearest, owner, unsettled = where(known, best, 0.0), splat(weights, 0.0), best >= MATCH
    if any_lane(unsettled):
        lightest, spare = load(weights, 0), owner
        for k in range(1, count):
            weight = load(weights, k * TILE)
            lighter = weight < lightest
            lightest, spare = where(lighter, weight, lightest), where(lighter, k, spare)
            live = unsettled & (weight > 0.0)
            if any_lane(live):
                distance = where(live, _distance(at(first, k * gap), colour, floors, step), FAR)
                nearest = where(weight > step.min_weight, minimum(nearest, distance), nearest)
                owner, best = where(distance < best, k, owner), minimum(distance, best)
        owner = where(best >= MATCH, spare, owner)
    return nearest, owner, best >= MATCH


@part
def _move_mean(mean: Pointer, value: Vector, pull: Vector, fresh: Vector) -> Vector:
    error = value - load(mean, 0)
    moved = load(mean, 0) + pull * error
    store(mean, 0, where(fresh, value, where(absolute(moved) < 1e-6, 0.0, moved)))  # no denormals
    return error * error


@part
def _move_variance(at: Pointer, square: Vector, share: Vector, fresh: Vector, most: float) -> None:
    moved = load(at, 0) + minimum(share, 0.2) * (square - load(at, 0))
    store(at, 0, where(fresh, most / 20, clip(moved, 0.01, most)))


@part
def _swap(a: Pointer, b: Pointer, index: int, chosen: Vector) -> None:
    first, second = load(a, index), load(b, index)
    store(a, index, where(chosen, second, first))
    store(b, index, where(chosen, first, second))


@part
def adapt(
    mixtures: Mixtures, colour: Colour, owner: Vector, fresh: Vector, rate: Vector, haste: Vector
) -> None:
    """One step of online EM. The owner's mean moves by `haste` at least."""
    weights, first, count, gap = mixtures
    for k in range(count):
        weight, mine = load(weights, k * TILE), (owner == k) & (rate > 0.0)
        if not any_lane(mine | (weight > 0.0)):
            continue
        kept = weight - rate * weight
        weight = where(mine, where(fresh, rate, kept + rate), maximum(kept - rate * PRUNE, 0.0))
        store(weights, k * TILE, weight)
        if not any_lane(mine):
            continue
        own, new = at(first, k * gap), mine & fresh
        share = where(mine, rate / weight, 0.0)
        pull = where(mine, maximum(share, haste), 0.0)
        luma = _move_mean(at(own, LUMA * TILE), colour[0], pull, new)
        blue = _move_mean(at(own, BLUE * TILE), colour[1], pull, new)
        red = _move_mean(at(own, RED * TILE), colour[2], pull, new)
        _move_variance(at(own, LUMA_VARIANCE * TILE), luma, share, new, WIDEST_LUMA)
        _move_variance(at(own, HUE_VARIANCE * TILE), 0.5 * (blue + red), share, new, WIDEST_HUE)
        heavier = mine & (weight > load(weights, 0))
        if k and any_lane(heavier):
            _swap(weights, at(weights, k * TILE), 0, heavier)
            for field in range(FIELDS):
                _swap(first, own, field * TILE, heavier)


@part
def brightening(seen: Vector, expected: Vector) -> Vector:
    """The ratio of two lumas, as vectors or scalars."""
    return (positive_part(seen) + DARK) / (positive_part(expected) + DARK)


@part
def relight(
    mixtures: Mixtures, colour: Colour, hidden: Vector, light: Pointer, span: int, step: Step
) -> None:
    """Scale every mean by the change of light.

    The sky, deep shade and clipped highlights follow the light less than the rest. So a pixel in
    plain view, which keeps its hue and whose own ratio lies between no change and the local gain,
    takes that ratio.
    """
    weights, first, count, gap = mixtures
    gain, unrest = load(light, GAIN * span), load(light, UNREST * span)
    ratio = brightening(colour[0], load(first, LUMA * TILE))
    partly = minimum(maximum(ratio, minimum(gain, 1.0) - unrest), maximum(gain, 1.0) + unrest)
    cast = absolute(load(light, BLUE_CAST * span)) + absolute(load(light, RED_CAST * span))
    tint = (cast + 0.3 * unrest) * colour[0]
    hidden = hidden | (same_hue(first, colour, HUE_FLOOR + 0.1 * tint * tint, step) < 0.5)
    gain = where(~hidden & (absolute(ratio - partly) < 0.03 + unrest), partly, gain)
    for k in range(count):
        if any_lane(load(weights, k * TILE) > 0.0):
            own = at(first, k * gap)
            luma = load(own, LUMA * TILE) + DARK
            store(own, LUMA * TILE, clip(luma * gain - DARK, -1e6, 1e6))
            for field, cast in ((BLUE, BLUE_CAST), (RED, RED_CAST)):
                hue = (load(own, field * TILE) + load(light, cast * span) * luma) * gain
                store(own, field * TILE, clip(hue, -1e6, 1e6))


@part
def same_hue(own: Pointer, colour: Colour, hue_floor: Vector, step: Step) -> Vector:
    """From 0 to 1: how well the colour is this component's under more or less light."""
    ratio = brightening(colour[0], load(own, LUMA * TILE))
    blue = colour[1] - ratio * load(own, BLUE * TILE)
    red = colour[2] - ratio * load(own, RED * TILE)
    # Shade is lit by another source, such as the sky, so hue may move with the light lost.
    drift = 0.03 * (colour[0] - load(own, LUMA * TILE))
    variance = maximum(load(own, HUE_VARIANCE * TILE), step.hue_noise) + hue_floor + drift * drift
    return clip(2.0 - (blue * blue + red * red) / (8.0 * variance), 0.0, 1.0)
