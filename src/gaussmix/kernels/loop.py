"""The EM loop with its acceleration, on parameters that are laid end to end in one vector.

`iterate` is written once and runs two ways: as Python around any step, and compiled around
`gaussian_step` or `level_step` when a small block would spend most of its time in the interpreter.
"""

import math
from typing import Any

from numba.extending import overload

from gaussmix.kernels.compile import Array, kernel
from gaussmix.kernels.gaussian_step import gaussian_step
from gaussmix.kernels.level_step import LevelStep, level_step

RUNNING, CONVERGED, FAILED = range(3)


def _step(step: Any, point: Array, following: Array) -> float:
    """Write the EM update of `point` into `following`. Returns the objective at `point`."""
    return step(point, following)


@overload(_step, jit_options={"_nrt": False})
def _compiled_step(step, point, following):  # type: ignore[no-untyped-def]
    if step.instance_class is LevelStep:
        return lambda step, point, following: level_step(step, point, following)
    return lambda step, point, following: gaussian_step(step, point, following)


@kernel
def _extrapolate(a: Array, b: Array, c: Array, units: Array, cap: float, out: Array) -> float:
    """SQUAREM (Varadhan and Roland 2008) from three iterates. Returns the uncapped length."""
    slope = bend = 0.0
    for i in range(len(a)):
        first, second = (b[i] - a[i]) / units[i], (c[i] - b[i]) / units[i]
        slope, bend = slope + first * first, bend + (second - first) * (second - first)
    length = math.sqrt(slope / bend) if slope > bend > 0.0 else 1.0
    t = min(length, cap)
    for i in range(len(a)):
        out[i] = a[i] + 2.0 * t * (b[i] - a[i]) + t * t * ((c[i] - b[i]) - (b[i] - a[i]))
    return length


def iterate(
    step: Any, points: Array, units: Array, trace: Array, stop: tuple[float, bool, float]
) -> tuple[int, int, int, int]:
    """Climb from `points[0]`. `trace[0]` is the objective before it, if any, and the rest of
    `trace` gets one value for each point kept. Returns the last index of `trace`, the row of
    `points` that it scores, the row one step ahead of that, and a status."""
    here, ahead, beyond, leap, landing = 0, 1, 2, 3, 4
    n, cap, quiet = 1, 4.0, 0
    tolerance, plain, leap_below = stop
    trace[1] = _step(step, points[here], points[ahead])
    while n + 1 < len(trace) and math.isfinite(trace[n]):
        before = trace[n]
        n += 1
        trace[n] = _step(step, points[ahead], points[beyond])
        if plain:
            here, ahead, beyond = ahead, beyond, here
            if abs(before - trace[n - 2]) < tolerance and math.isfinite(trace[n]):
                return n, here, ahead, CONVERGED
            continue

        # EM's steps shrink by a factor 1 - 1 / length, so about this much gain is left.
        length = _extrapolate(points[here], points[ahead], points[beyond], units, cap, points[leap])
        remaining = abs(trace[n] - before) * length
        here, ahead, beyond = ahead, beyond, here
        if remaining <= 0.001 * tolerance:
            return n, here, ahead, CONVERGED
        if length > 1.2 and trace[n] - before < leap_below and n + 1 < len(trace):
            # A leap may leave the model's constraints, so it is judged after one more step.
            reached = _step(step, points[leap], points[landing])
            if math.isfinite(reached):
                reached = _step(step, points[landing], points[leap])
            if reached >= trace[n]:
                here, ahead, leap, landing = landing, leap, here, ahead
                n += 1
                trace[n] = reached
                cap = 3.0 * cap if length > cap else cap
            else:
                cap = max(2.0, min(length, cap) / 3.0)
        quiet = quiet + 1 if max(remaining, abs(trace[n] - before)) < tolerance else 0
        if quiet == 2:
            return n, here, ahead, CONVERGED
    return n, here, ahead, RUNNING if math.isfinite(trace[n]) else FAILED


iterate_compiled = kernel(iterate)
