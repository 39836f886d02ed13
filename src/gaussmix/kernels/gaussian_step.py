"""A whole EM step for Gaussians on one block, so that a small fit never returns to Python.

It calls the same kernels as `Model` with a `Gaussian` part, in the same order.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from gaussmix.kernels import covariance, em_pass, parameters
from gaussmix.kernels.compile import Array, address, call, part
from gaussmix.kernels.linalg import clear
from gaussmix.kernels.regularise import regularise
from gaussmix.kernels.vector import at


class StepArguments(NamedTuple):
    """The kernels' addresses, then a block, a model and scratch."""

    kernels: Array
    columns: Array
    weights: Array
    offsets: Array
    runs: Array  # without rows if no cell is missing
    task: int
    equal_weights: bool
    rule: Array
    floor: Array
    ridge: float
    factors: Array
    bias: Array
    sums: Array
    tile_work: Array
    work: Array
    integers: Array


@cache
def addresses(solver: Any) -> Array:
    """Where the kernels are, with a structure's solver."""
    vector, matrix = np.empty(1), np.empty((1, 1))
    rule, integers = np.empty(1, np.intp), np.empty(1, np.int32)
    return np.array(
        [
            address(parameters.factorise, vector, matrix, 0, matrix, vector),
            address(em_pass.em_pass, *em_pass.signature(np.float64, False)),
            address(parameters.centre, matrix, matrix, vector, matrix, matrix),
            address(regularise, matrix, vector, 0.0, rule, matrix, 0.0, vector, integers),
            address(solver, matrix, vector, matrix, rule, 0, vector, integers) if solver else 0,
        ]
    )


def _plain(table: Array) -> Array:
    """The one kind of array that the step is compiled for."""
    return table if table.flags.carray else np.array(table, order="C")


def arguments(
    kernels: Array, tables: tuple[Array, ...], gaps: bool, k: int, size: int, model: tuple
) -> StepArguments:
    """Gather `(rows, weights, offsets)` and `(task, equal_weights, rule, floor, ridge)`."""
    rows, weights, offsets = tables
    d = rows.shape[1]
    fields: tuple[Any, ...] = (
        kernels,
        *(_plain(rows.T), _plain(weights), _plain(offsets)),
        em_pass.run_table(d, gaps),
        *model,
        *(np.empty((k, size)), np.empty(k), np.empty((k, em_pass.FIRST + d + size))),
        em_pass.workspace(k, d, np.float64, False, gaps, size == d),
        *covariance.workspace(k, d, size),
    )
    return StepArguments(*fields)


@intrinsic
def view(_: Any, pointer: Any, shape: Any) -> Any:
    """A contiguous float64 array at a pointer. `numba.carray` needs the allocator."""
    kind = types.Array(types.float64, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sizes = [builder.extract_value(args[1], i) for i in range(kind.ndim)]
        item = context.get_constant(types.intp, 8)
        strides = [builder.mul(size, item) for size in sizes[1:]] + [item]
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array, data=args[0], shape=sizes, strides=strides, itemsize=item, meminfo=None
        )
        return array._getvalue()  # noqa: SLF001 (as Numba's own extensions do)

    return kind(pointer, shape), emit


@part
def gaussian_step(step: StepArguments, point: Array, following: Array) -> float:
    """Write the parameters after `point` into `following`, and return its log-likelihood.

    A point is the weights, means and covariances end to end, and then the penalty of the point
    before it.
    """
    (k, size), d = step.factors.shape, len(step.columns)
    factorise, expect, centre, regularise, solve = step.kernels
    weights, counts = view(at(point, 0), (k,)), view(at(following, 0), (k,))
    origins, means = view(at(point, k), (k, d)), view(at(following, k), (k, d))
    previous = view(at(point, k + k * d), (k, size))
    scatter = view(at(following, k + k * d), (k, size))

    if math.isnan(call(factorise, (weights, previous, d, step.factors, step.bias))):
        return np.nan
    clear(at(step.sums, 0), step.sums.size)
    given = step.columns.T, step.weights, step.offsets, origins, step.factors, step.bias, None
    wanted = step.task, step.sums, step.sums, step.tile_work
    log_likelihood = call(expect, (*given, step.runs, *wanted))
    total = call(centre, (step.sums, origins, counts, means, scatter))
    for c in range(k):
        counts[c] /= total
    rule, scratch = step.rule, (step.work, step.integers)
    following[-1] = call(
        regularise, (scatter, counts, total, rule, step.floor, step.ridge, *scratch)
    )
    if solve:
        call(solve, (scatter, counts, previous, rule, 2, *scratch))
    for c in range(k if step.equal_weights else 0):
        counts[c] = 1.0 / k
    return log_likelihood
