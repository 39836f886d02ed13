"""Vector operations on pixels: integers in memory, float32 in registers."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from gaussmix.kernels.compile import part
from gaussmix.kernels.vector import (
    REGISTERS,
    Vector,
    VectorType,
    accessors,
    element_at,
    llvm,
    maximum,
    minimum,
    read_lanes,
    shuffle,
    write_lanes,
)

# A pixel has many values alive at once, which vectors of the usual width would spill.
_FLOATS = VectorType(types.float32, REGISTERS // 2)
load, store, prefetch, splat = accessors(REGISTERS // 2)
LANES = _FLOATS.lanes
TILE = 64  # rows are padded to a multiple of this, which every CPU's LANES divides


def _to_floats(builder: Any, integers: Any) -> Any:
    return builder.sitofp(builder.zext(integers, ir.VectorType(ir.IntType(32), LANES)), _FLOATS.ir)


@intrinsic
def load_pixels(_: Any, memory: Any, index: Any) -> Any:
    """A vector of unsigned integers, as floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _to_floats(
            builder, read_lanes(builder, element_at(context, builder, memory, *args), LANES)
        )

    return _FLOATS(memory, types.intp), emit


@intrinsic
def load_triples(_: Any, memory: Any, index: Any) -> Any:
    """Three vectors from interleaved unsigned integers, such as red, green and blue."""
    kind = types.UniTuple(_FLOATS, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mixed = read_lanes(builder, element_at(context, builder, memory, *args), 3 * LANES)
        channels = [shuffle(builder, mixed, mixed, range(c, 3 * LANES, 3)) for c in range(3)]
        return context.make_tuple(builder, kind, [_to_floats(builder, c) for c in channels])

    return kind(memory, types.intp), emit


@intrinsic
def store_bytes(_: Any, memory: Any, index: Any, value: Any) -> Any:
    """Round down and store a vector whose lanes are at least 0 and below 256."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        whole = builder.fptosi(args[2], ir.VectorType(ir.IntType(32), LANES))
        narrow = builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES))
        write_lanes(builder, element_at(context, builder, memory, *args[:2]), narrow)

    return types.void(memory, types.intp, value), emit


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = ir.IntType(LANES)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(mask), emit


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return value(value), lambda context, builder, signature, args: llvm(builder, "fabs", args[0])


@intrinsic
def positive_part(_: Any, value: Any) -> Any:
    """`maximum(value, 0)`, of a vector or a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(None)
        return builder.select(builder.fcmp_ordered(">", args[0], zero), args[0], zero)

    return value(value), emit


@part
def clip(value: Vector, low: float, high: float) -> Vector:
    return minimum(maximum(value, low), high)
