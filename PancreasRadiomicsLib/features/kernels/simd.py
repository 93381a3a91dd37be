"""SIMD vectors of 16 consecutive array elements, for use inside kernels.

A region's rows are about 25 voxels long, which is too short for the compiler to vectorise a loop over them
well. With `load_vector` and `store_vector` a kernel processes 16 voxels per iteration, and LLVM maps that to
the processor's vector instructions. Arithmetic and comparisons work lane by lane, with a vector or a scalar
on the right. An array needs `LANE_COUNT` elements of padding after the last one that is used. With
`NUMBA_BOUNDSCHECK=1`, every load and store is checked.

An intrinsic's definition receives the numba types of its arguments, and its `emit_code` their LLVM values.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from ...images.geometry import Array

LANE_COUNT = 16
_LANES = range(LANE_COUNT)
_INT32 = ir.IntType(32)
#: What an intrinsic returns: its signature, and the function that emits its code.
type Lowering = tuple[Signature, Callable[..., ir.Value | None]]


def allocate_padded(size: int, dtype: DTypeLike) -> Array:
    """Allocate an uninitialised 1D array in which a vector may start at any of the first `size` elements."""
    return np.empty(size + LANE_COUNT, dtype)


class VectorType(types.Type):
    """numba's type of `lane_count` values of `dtype`."""

    def __init__(self, dtype: types.Type, lane_count: int = LANE_COUNT) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(name=f"Vector({dtype}, {lane_count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lane_count))


def _emit_broadcast(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: ir.Value,
    value_type: types.Type,
    vector_type: VectorType,
) -> ir.Value:
    """Return `value` as a vector. A scalar is cast and repeated."""
    if isinstance(value_type, VectorType):
        return value
    zeros = context.get_value_type(vector_type)(None)
    element = context.cast(builder, value, value_type, vector_type.dtype)
    first_lane = builder.insert_element(zeros, element, _INT32(0))
    return builder.shuffle_vector(first_lane, zeros, ir.VectorType(_INT32, vector_type.lane_count)(None))


def emit_address(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: Sequence[ir.Value],
    lane_count: int = LANE_COUNT,
) -> ir.Value:
    """Return a pointer to the vector that starts in the first argument at the index in the second."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for checked_index in (index, builder.add(index, index.type(lane_count - 1))):
            cgutils.do_boundscheck(context, builder, checked_index, array.nitems)
    llvm_type = context.get_value_type(VectorType(signature.args[0].dtype, lane_count))
    return builder.bitcast(builder.gep(array.data, [index]), llvm_type.as_pointer())


def _emit_comparison(
    builder: ir.Value, comparison: str, vector_type: VectorType, left: ir.Value, right: ir.Value
) -> ir.Value:
    is_float = isinstance(vector_type.dtype, types.Float)
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(comparison, left, right)


@intrinsic
def load_vector(_typing_context: object, array: types.Array, index: types.Type) -> Lowering:
    """Read `array[index : index + LANE_COUNT]` of a contiguous array."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.load(emit_address(context, builder, signature, arguments), align=1)

    return VectorType(array.dtype)(array, index), emit_code


@intrinsic
def store_vector(
    _typing_context: object, array: types.Array, index: types.Type, _vector: VectorType
) -> Lowering:
    """Write `array[index : index + LANE_COUNT]` of a contiguous array."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        builder.store(arguments[2], emit_address(context, builder, signature, arguments), align=1)

    return types.void(array, index, VectorType(array.dtype)), emit_code


@intrinsic
def broadcast_scalar(_typing_context: object, scalar: types.Type) -> Lowering:
    """Repeat `scalar` in every lane."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return _emit_broadcast(context, builder, arguments[0], scalar, signature.return_type)

    return VectorType(scalar)(scalar), emit_code


@intrinsic
def get_lane_indices(_typing_context: object) -> Lowering:
    """Return the int16 vector 0, 1, 2 and so on."""

    def emit_code(
        context: BaseContext, _builder: ir.IRBuilder, signature: Signature, _arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return context.get_value_type(signature.return_type)(list(range(LANE_COUNT)))

    return VectorType(types.int16)(), emit_code


@intrinsic
def select_lanes(
    _typing_context: object, condition: VectorType, if_true: VectorType, if_false: types.Type
) -> Lowering:
    """Take `if_true` in the lanes where `condition` holds, and `if_false`, which may be scalar, elsewhere."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        alternative = _emit_broadcast(context, builder, arguments[2], if_false, if_true)
        return builder.select(arguments[0], arguments[1], alternative)

    return if_true(condition, if_true, if_false), emit_code


def _make_selection(comparison: str, left: types.Type, right: types.Type) -> Lowering:
    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        right_vector = _emit_broadcast(context, builder, arguments[1], right, left)
        condition = _emit_comparison(builder, comparison, left, arguments[0], right_vector)
        return builder.select(condition, arguments[0], right_vector)

    return left(left, right), emit_code


@intrinsic
def select_minimum(_typing_context: object, left: types.Type, right: types.Type) -> Lowering:
    """Take the smaller value in each lane."""
    return _make_selection("<", left, right)


@intrinsic
def select_maximum(_typing_context: object, left: types.Type, right: types.Type) -> Lowering:
    """Take the larger value in each lane."""
    return _make_selection(">", left, right)


@intrinsic
def widen_lanes(_typing_context: object, vector: VectorType, array: types.Array) -> Lowering:
    """Convert integers, read as unsigned, to the integer type of `array`, which may be as wide."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.zext(arguments[0], context.get_value_type(signature.return_type))

    return VectorType(array.dtype)(vector, array), emit_code


@intrinsic
def convert_to_float64(_typing_context: object, vector: VectorType) -> Lowering:
    """Convert signed integers or floats to float64."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        convert = builder.fpext if isinstance(vector.dtype, types.Float) else builder.sitofp
        return convert(arguments[0], context.get_value_type(signature.return_type))

    return VectorType(types.float64)(vector), emit_code


@intrinsic
def accumulate_maximum(_typing_context: object, vector: VectorType) -> Lowering:
    """Give each lane the maximum of itself and all lower lanes. No value may be negative."""

    def emit_code(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        maxima = arguments[0]
        for step in range(LANE_COUNT.bit_length() - 1):
            sources = ir.VectorType(_INT32, LANE_COUNT)([LANE_COUNT + lane - 2**step for lane in _LANES])
            shifted = builder.shuffle_vector(maxima.type(None), maxima, sources)
            maxima = builder.select(_emit_comparison(builder, ">", vector, maxima, shifted), maxima, shifted)
        return maxima

    return vector(vector), emit_code


@intrinsic
def get_last_lane(_typing_context: object, vector: VectorType) -> Lowering:
    """Return the value of the highest lane."""

    def emit_code(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.extract_element(arguments[0], _INT32(LANE_COUNT - 1))

    return vector.dtype(vector), emit_code


@intrinsic
def pack_lanes(_typing_context: object, condition: VectorType) -> Lowering:
    """Return the integer whose bit n is set if `condition` holds in lane n."""

    def emit_code(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANE_COUNT)), ir.IntType(64))

    return types.int64(condition), emit_code


@intrinsic
def count_trailing_zeros(_typing_context: object, bits: types.Integer) -> Lowering:
    """Return the number of the lowest set bit of a non-zero integer."""

    def emit_code(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return bits(bits), emit_code


@intrinsic
def multiply_add(
    _typing_context: object, vector: VectorType, factor: types.Type, _total: VectorType
) -> Lowering:
    """Return `vector * factor + total` of floats, in one instruction and one rounding where there is one."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        factors = _emit_broadcast(context, builder, arguments[1], factor, vector)
        product = builder.fmul(arguments[0], factors, flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return vector(vector, factor, vector), emit_code


@intrinsic
def prefetch_element(_typing_context: object, array: types.Array, index: types.Type) -> Lowering:
    """Start loading `array[index]` into the processor's cache. The index may be out of bounds."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(data, [context.cast(builder, arguments[1], index, types.intp)])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The options are: for reading, into every cache level, data and not code.
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *map(_INT32, (0, 3, 1))])

    return types.void(array, index), emit_code


def _register_operator(function: Callable[..., object], instruction: str) -> None:
    """Define `function` on vectors. `instruction` is LLVM's integer instruction, or a comparison's symbol."""
    is_comparison = not instruction[0].isalpha()

    @type_callable(function)
    def make_typer(_typing_context: object) -> Callable[..., object]:
        def get_result_type(left: types.Type, right: types.Type) -> types.Type | None:
            if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)):
                return VectorType(types.boolean, left.lane_count) if is_comparison else left
            return None

        return get_result_type

    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.Number)
    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        vector_type = signature.args[0]
        right = _emit_broadcast(context, builder, arguments[1], signature.args[1], vector_type)
        if is_comparison:
            return _emit_comparison(builder, instruction, vector_type, arguments[0], right)
        prefix = "f" if isinstance(vector_type.dtype, types.Float) else ""
        return getattr(builder, prefix + instruction)(arguments[0], right)


for _instruction, _functions in {
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub, operator.isub),
    "mul": (operator.mul, operator.imul),
    "div": (operator.truediv,),
    "and_": (operator.and_,),
    "or_": (operator.or_,),
    "==": (operator.eq,),
    ">": (operator.gt,),
    "<": (operator.lt,),
}.items():
    for _function in _functions:
        _register_operator(_function, _instruction)
