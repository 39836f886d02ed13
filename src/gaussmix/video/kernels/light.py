"""How the light changed, and how noisy the frame is, from a sample of pixels."""

import math

import numpy as np

from gaussmix.kernels.compile import Array, kernel, part
from gaussmix.video.kernels.pixels import TILE
from gaussmix.video.kernels.types import (
    BLUE,
    BLUE_CAST,
    DARK,
    GAIN,
    LUMA,
    LUMA_FLOOR,
    LUMA_VARIANCE,
    MASK,
    RED,
    RED_CAST,
    ROI,
    VERDICT,
    Step,
)
from gaussmix.video.kernels.update import to_colour

BINS = 512
LOG_RANGE = 2.5  # gains are sought between exp(-LOG_RANGE) and exp(LOG_RANGE)
# What is sampled at each point. The shifts are of hue, as a share of the luma.
LOG_GAIN, BLUE_SHIFT, RED_SHIFT, TRUST = range(4)
SEEN_LUMA, EXPECTED_LUMA = 4, 7  # each is followed by its blue and its red
SAMPLE_FIELDS = 10


@part
def colour_at(frame: Array, y: int, x: int, step: Step) -> tuple[float, float, float]:
    """The frame's colour over a pixel of the model, or the nearest one in view."""
    height, width, channels = frame.shape
    y = min(max(y + int(step.shift_y), 0), height - 1)
    x = min(max(x + int(step.shift_x), 0), width - 1)
    first, green = float(frame[y, x, 0]), float(frame[y, x, channels // 2])
    return to_colour(first, green, float(frame[y, x, channels - 1]), step)


@part
def mean_at(components: Array, y: int, x: int) -> tuple[float, float, float]:
    """The mean of a pixel's heaviest component."""
    tile, lane = x // TILE, x % TILE
    return (
        float(components[0, y, tile, LUMA, lane]),
        float(components[0, y, tile, BLUE, lane]),
        float(components[0, y, tile, RED, lane]),
    )


@part
def _median(values: Array, weights: Array, low: float, high: float, counts: Array) -> float:
    """A weighted median, to within a bin of the range."""
    counts[:] = 0.0
    total, width = 0.0, (high - low) / BINS
    for i in range(len(values)):
        counts[int(min(max((values[i] - low) * (1 / width) + 0.5, 0.0), BINS - 1.0))] += weights[i]
        total += weights[i]
    below = 0.0
    for b in range(BINS):
        if below + counts[b] > total / 2:
            return low + (b - 0.5 + (total / 2 - below) / counts[b]) * width
        below += counts[b]
    return 0.0


@kernel
def sample_light(
    frame: Array, weights: Array, components: Array, planes: Array, step: Step, points: Array,
    samples: Array,
) -> float:  # fmt: skip
    """Fill `samples` at each point, and return the share of them that plainly changed."""
    changed = 0.0
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        luma, blue, red = colour_at(frame, y, x, step)
        was, was_blue, was_red = mean_at(components, y, x)
        now, before = 1 / (max(luma, 0.0) + DARK), 1 / (max(was, 0.0) + DARK)
        samples[LOG_GAIN, i] = math.log(np.float32(before / now))
        samples[BLUE_SHIFT, i] = blue * now - was_blue * before
        samples[RED_SHIFT, i] = red * now - was_red * before
        variance = components[0, y, x // TILE, LUMA_VARIANCE, x % TILE]
        steady = weights[y, x // TILE, 0, x % TILE] ** 2  # low where colours take turns
        trust = steady / (1 + 2500 * variance * before * before)
        if planes[VERDICT, y + 1, x] or planes[MASK, y + 1, x] or not planes[ROI, y + 1, x]:
            trust *= 0.05
        if max(luma, was) > 250 or min(luma, was) < 3:  # clipped values hide the gain
            trust *= 0.05
        samples[TRUST, i] = trust
        samples[SEEN_LUMA, i], samples[EXPECTED_LUMA, i] = max(luma, 0.0), max(was, 0.0)
        samples[SEEN_LUMA + BLUE, i], samples[EXPECTED_LUMA + BLUE, i] = blue, was_blue
        samples[SEEN_LUMA + RED, i], samples[EXPECTED_LUMA + RED, i] = red, was_red
        distance = (luma - was) ** 2 + (blue - was_blue) ** 2 + (red - was_red) ** 2
        changed += steady * (distance > step.threshold * (variance + LUMA_FLOOR))
    return changed / len(points)


@part
def _settle(
    samples: Array, start: int, stop: int, gain: float, reach: float
) -> tuple[float, float, float, float, float]:
    """The mean gain and casts of the samples near `gain`, its error, and their share of trust."""
    count, total, squares, blue, red, everything = 1e-9, 0.0, 0.0, 0.0, 0.0, 1e-9
    for i in range(start, stop):
        error = samples[LOG_GAIN, i] - gain
        trust = samples[TRUST, i] * max(1 - error * error * (1 / reach**2), 0.0)
        count, total, squares = count + trust, total + trust * error, squares + trust * error**2
        blue, red = blue + trust * samples[BLUE_SHIFT, i], red + trust * samples[RED_SHIFT, i]
        everything += samples[TRUST, i]
    standard_error = math.sqrt((squares + reach**2 / 16) / count / count)
    return gain + total / count, blue / count, red / count, standard_error, count / everything


@kernel
def measure_light(samples: Array, counts: Array, cells: Array) -> tuple[float, float]:
    """Fill `cells` with the light's change against the model; return the noise of luma and hue.

    The scene's gain is a median, of any size. A cell departs from it only by a little, when most
    of its points agree, so an object that fills a cell is not taken for light.
    """
    n, each = samples.shape[1], samples.shape[1] // len(cells)
    gain = _median(samples[LOG_GAIN], samples[TRUST], -LOG_RANGE, LOG_RANGE, counts)
    gain, blue, red, standard_error, _ = _settle(samples, 0, n, gain, 0.1)
    if abs(gain) < 0.004 + 3 * standard_error:
        gain = 0.0
    if abs(blue) + abs(red) < 0.004 + 3 * standard_error:
        blue = red = 0.0
    for c in range(len(cells)):
        own = _settle(samples, c * each, (c + 1) * each, gain, 0.2 + abs(gain))
        own = _settle(samples, c * each, (c + 1) * each, own[0], 0.12 + abs(gain))
        moved = own[4] > 0.6 and abs(own[0] - gain) > 0.01 + 3 * own[3]
        cells[c, GAIN] = own[0] if moved else gain
        cells[c, BLUE_CAST], cells[c, RED_CAST] = blue, red
    # The samples are spent, so two of their rows can hold the errors that the light leaves.
    lumas, hues, trust = samples[LOG_GAIN], samples[BLUE_SHIFT], samples[TRUST]
    for i in range(n):
        luma = samples[SEEN_LUMA, i] + DARK
        lumas[i] = abs(samples[LOG_GAIN, i] - cells[i // each, GAIN]) * luma
        hues[i] = (abs(samples[BLUE_SHIFT, i] - blue) + abs(samples[RED_SHIFT, i] - red)) * luma / 2
    luma_noise = _median(lumas, trust, 0.0, 64.0, counts)
    return 1.48 * luma_noise, 1.35 * _median(hues, trust, 0.0, 64.0, counts)
