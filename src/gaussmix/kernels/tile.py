"""A tile: a few hundred rows, copied column by column into aligned scratch.

Every per-row quantity is a "line" of `height` values, and lines are `pitch` apart.
"""

import numpy as np

from gaussmix.kernels.compile import REGISTER_BITS, Array, part
from gaussmix.kernels.vector import REGISTERS, Pointer, at, lanes, load, store, transpose

_LINE_BYTES = 2048
_VECTORS = _LINE_BYTES * 8 // (REGISTERS * REGISTER_BITS)
# One spare cache line keeps the lines from competing for the same cache sets.
PITCH_BYTES = _LINE_BYTES + 64


@part
def height(memory: Pointer) -> int:
    return _VECTORS * lanes(memory)


@part
def pitch(memory: Pointer) -> int:
    return height(memory) * PITCH_BYTES // _LINE_BYTES


@part
def aligned(work: Array) -> Pointer:
    """The first cache line of some scratch."""
    return at(work, np.intp(-work.ctypes.data % 64) // work.itemsize)


@part
def set_line(line: Pointer, n: int, value: float) -> None:
    for r in range(0, n, lanes(line)):
        store(line, r, value)


@part
def fill(tile: Pointer, table: Array, start: int, n: int, padded: int) -> None:
    """Copy `n` rows of a table of any layout. The last is repeated, up to `padded`."""
    width, step = table.shape[1], pitch(tile)
    down, across = table.strides[0] // table.itemsize, table.strides[1] // table.itemsize
    source = at(table, start * down)
    done = 0
    if down == 1:
        done = n - n % lanes(tile)
        for j in range(width):
            for r in range(0, done, lanes(tile)):
                store(tile, j * step + r, load(source, j * across + r))
    side = lanes(tile) // REGISTERS
    while across == 1 and width >= side and done + side <= n:
        for first in range(0, width, side):
            j = min(first, width - side)
            transpose(at(tile, j * step + done), step, at(source, done * down + j), down)
        done += side
    while done + 8 <= n:
        for j in range(width):
            for r in range(8):
                tile[j * step + done + r] = source[(done + r) * down + j * across]
        done += 8
    for r in range(done, padded):
        for j in range(width):
            tile[j * step + r] = source[min(r, n - 1) * down + j * across]


@part
def fill_weights(line: Pointer, weights: Array, start: int, n: int, padded: int) -> None:
    """The rows' weights, or ones if there are none, then zeros up to `padded`."""
    if len(weights):
        for r in range(n):
            line[r] = weights[start + r, 0]
    else:
        set_line(line, padded, 1.0)
    for r in range(n, padded):
        line[r] = 0.0


@part
def drain(table: Array, start: int, n: int, tile: Pointer) -> None:
    """Copy the first lines of a tile into `n` rows of a contiguous table."""
    width = table.shape[1]
    target = at(table, start * width)
    for j in range(width):
        for r in range(n):
            target[r * width + j] = tile[j * pitch(tile) + r]
