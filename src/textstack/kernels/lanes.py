"""Sixteen float32 values as one Numba value, so that kernels keep them in vector registers.

Numba's own loops over a short axis go through memory and run several times slower. LLVM maps these
operations to whatever vector instructions the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from textstack.kernels.internals import array_data

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_POINTER = ir.IntType(8).as_pointer()


def lane_array(rows: int) -> np.ndarray:
    """Zeros of shape `[rows, LANES]`, with each row on one cache line."""
    raw = np.zeros((rows + 1) * LANES, np.float32)
    skip = -raw.ctypes.data % (4 * LANES) // 4
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


def lane_copy(values: np.ndarray) -> np.ndarray:
    """The values of an array, in C order, as a `lane_array`."""
    copy = lane_array(values.size // LANES)
    copy.reshape(values.shape)[:] = values
    return copy


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = array_data(context, builder, signature.args[0], arguments[0])
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """`array[row]`, for a C-ordered float32 `[rows, LANES]`."""
    return _LANES(array, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def load_bytes(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + LANES]`, for a flat int8 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = array_data(context, builder, signature.args[0], arguments[0])
        place = builder.bitcast(
            builder.gep(data, [arguments[1]]), ir.VectorType(ir.IntType(8), LANES).as_pointer()
        )
        return builder.sitofp(builder.load(place, align=1), _VECTOR)

    return _LANES(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """`array[row] = value`"""

    def build(*call: Any) -> None:
        call[1].store(call[3][2], _address(*call), align=4)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Start to fetch `array[row]` from memory."""

    def build(*call: Any) -> None:
        builder = call[1]
        kind = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
        fetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(fetch, [builder.bitcast(_address(*call), _POINTER), _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))

    return _LANES(types.float32), build


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _LANES(_LANES, _LANES), build


@intrinsic
def where_above(_: Any, left: Any, right: Any, value: Any) -> Any:
    """`value` in each lane where `left > right`, and 0 in the others."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), arguments[2], _VECTOR(None))

    return _LANES(_LANES, _LANES, _LANES), build


@intrinsic
def above(_: Any, left: Any, right: Any) -> Any:
    """An integer with a bit for each lane where `left > right`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES, _LANES), build


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda *call: getattr(call[1], instruction)(*call[3])

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """The number of ones in an integer."""
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The position of the lowest one in an integer."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return bits(bits), build
