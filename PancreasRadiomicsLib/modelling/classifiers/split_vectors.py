"""The SIMD operations of the split search, mostly on quads: vectors of four float64 values.

They extend `features.kernels.simd`, whose operators and selections also apply to quads.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from ...features.kernels.simd import Lowering, VectorType, emit_address

QUAD_SIZE = 4
WORD_BITS = 64
_QUAD = VectorType(types.float64, QUAD_SIZE)


def _emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@intrinsic
def make_quad(
    _typing_context: object, _first: types.Type, _second: types.Type, _third: types.Type, _fourth: types.Type
) -> Lowering:
    """Combine four numbers."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        quad = context.get_value_type(_QUAD)(None)
        for lane, value in enumerate(arguments):
            quad = builder.insert_element(quad, value, ir.IntType(32)(lane))
        return quad

    return _QUAD(*[types.float64] * QUAD_SIZE), emit_code


@intrinsic
def load_quad(_typing_context: object, array: types.Array, index: types.Type) -> Lowering:
    """Read `array[index : index + 4]`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.load(emit_address(context, builder, signature, arguments, QUAD_SIZE), align=8)

    return _QUAD(array, index), emit_code


@intrinsic
def store_quad(_typing_context: object, array: types.Array, index: types.Type, _quad: VectorType) -> Lowering:
    """Write `array[index : index + 4]`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        builder.store(arguments[2], emit_address(context, builder, signature, arguments, QUAD_SIZE), align=8)

    return types.void(array, index, _QUAD), emit_code


@intrinsic
def load_transposed_quads(_typing_context: object, array: types.Array, index: types.Type) -> Lowering:
    """Read `array[index : index + 16]` as a 4 x 4 matrix, and return its four columns."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        matrix = builder.load(emit_address(context, builder, signature, arguments, QUAD_SIZE**2), align=8)
        columns = [
            _emit_shuffle(builder, matrix, matrix, list(range(lane, QUAD_SIZE**2, QUAD_SIZE)))
            for lane in range(QUAD_SIZE)
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_QUAD, QUAD_SIZE)(array, index), emit_code


@intrinsic
def reduce_maximum(_typing_context: object, _quad: VectorType) -> Lowering:
    """Return the largest lane."""

    def emit_code(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        quad = arguments[0]
        for lanes in ([2, 3, 0, 1], [1, 0, 3, 2]):
            swapped = _emit_shuffle(builder, quad, quad, lanes)
            quad = builder.select(builder.fcmp_ordered(">", quad, swapped), quad, swapped)
        return builder.extract_element(quad, ir.IntType(32)(0))

    return types.float64(_QUAD), emit_code


@intrinsic
def pop_flag_word(_typing_context: object, flags: types.Array, index: types.Type) -> Lowering:
    """Pack the sign bits of the int8 values `flags[index : index + 64]` into a uint64, and zero them."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        address = emit_address(context, builder, signature, arguments, WORD_BITS)
        vector = builder.load(address, align=1)
        builder.store(vector.type(None), address, align=1)
        return builder.bitcast(builder.icmp_signed("<", vector, vector.type(None)), ir.IntType(WORD_BITS))

    return types.uint64(flags, index), emit_code
