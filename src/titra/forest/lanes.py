"""Sixteen float32 values as one Numba value.

LLVM will not keep a loop's accumulators in vector registers when their number is known only at run time.
Writing the vectors out does, and LLVM lowers them to whatever the processor has (AVX-512, AVX2, NEON).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16

_INDEX, _BITS = ir.IntType(32), ir.IntType(WIDTH)
_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INDEX, WIDTH)


class LanesType(types.Type):
    """A vector of floats, or of the truth values that comparing two of them gives."""


_lanes, _mask = LanesType("Lanes"), LanesType("Mask")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        is_mask = kind.name == "Mask"
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1), WIDTH) if is_mask else _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any = _VECTOR) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    lanes = builder.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(lanes, lanes, _INTEGERS(None))


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The lanes from `offset` on, in a contiguous array of any shape with 32-bit items."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), lambda context, builder, signature, given: _repeat(builder, *given)


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _lanes(_mask, _lanes, _lanes), lambda context, builder, signature, given: builder.select(*given)


@intrinsic
def pick(typing: Any, value: Any, lane: Any) -> Any:
    return types.float32(_lanes, types.intp), lambda context, builder, signature, given: builder.extract_element(*given)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A mask as a number, with lane 0 as its lowest bit."""
    return types.uint16(_mask), lambda context, builder, signature, given: builder.bitcast(*given, _BITS)


@intrinsic
def has_bit(typing: Any, array: Any, offset: Any, bit: Any) -> Any:
    """Which of the uint16 from `offset` on have their bit number `bit` set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(_BITS, WIDTH)
        words = builder.load(_address(context, builder, signature, arguments, kind), align=2)
        wanted = _repeat(builder, builder.shl(_BITS(1), arguments[2]))
        return builder.icmp_unsigned("!=", builder.and_(words, wanted), kind(None))

    return _mask(array, types.intp, types.uint16), emit


@intrinsic
def first(typing: Any, count: Any) -> Any:
    """The mask of the first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_signed("<", _INTEGERS(list(range(WIDTH))), _repeat(builder, arguments[0]))

    return _mask(types.int32), emit


@intrinsic
def differ(typing: Any, left: Any, right: Any) -> Any:
    """Which lanes differ in their bits, for integers that travel as floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("!=", *(builder.bitcast(lanes, _INTEGERS) for lanes in arguments))

    return _mask(_lanes, _lanes), emit


@intrinsic
def count_true(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.ctpop(builder.bitcast(arguments[0], _BITS)), cgutils.intp_t)

    return types.intp(_mask), emit


@intrinsic
def first_true(typing: Any, mask: Any) -> Any:
    """The lowest lane that is set, or WIDTH."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.cttz(builder.bitcast(arguments[0], _BITS), ir.IntType(1)(0)), cgutils.intp_t)

    return types.intp(_mask), emit


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """An LLVM intrinsic whose result is of its first argument's type."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _halves(builder: Any, lanes: Any) -> list[Any]:
    half = lanes.type.count // 2
    parts = (ir.VectorType(_INDEX, half)(list(range(start, start + half))) for start in (0, half))
    return [builder.shuffle_vector(lanes, lanes, part) for part in parts]


def _packed_pieces(context: Any, builder: Any, lanes: Any, mask: Any) -> list[Any]:
    """The lanes in equal pieces, as long as the processor can pack, each with its masked lanes at the front."""
    features = context.codegen().magic_tuple()[2].split(",")
    if "+avx512f" in features:
        return [_call(builder, "llvm.x86.avx512.mask.compress.v16f32", lanes, lanes, mask)]
    if "+avx2" not in features:
        return [builder.extract_element(lanes, _INDEX(lane)) for lane in range(WIDTH)]
    # For each mask of eight lanes, the numbers of those that are set, and then of the others.
    orders = bytes(lane for kept in range(256) for lane in sorted(range(8), key=lambda at: ~kept >> at & 1))
    table = context.insert_const_bytes(builder.module, orders, "packing_orders")
    table, pieces = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer()), []
    for index, half in enumerate(_halves(builder, lanes)):
        kept = builder.and_(builder.lshr(builder.bitcast(mask, _BITS), _BITS(8 * index)), _BITS(255))
        order = builder.zext(builder.load(builder.gep(table, [kept]), align=1), ir.VectorType(_INDEX, 8))
        pieces.append(_call(builder, "llvm.x86.avx2.permps", half, order))
    return pieces


@intrinsic
def pack(typing: Any, array: Any, offset: Any, value: Any, mask: Any) -> Any:
    """Store the masked lanes side by side from `offset` on. The rest of WIDTH places may be overwritten.

    LLVM has an operation for this, but without AVX-512 it branches on every lane.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pieces, kept = _packed_pieces(context, builder, *arguments[2:]), builder.bitcast(arguments[3], _BITS)
        to, length = _address(context, builder, signature, arguments, ir.FloatType()), WIDTH // len(pieces)
        for index, piece in enumerate(pieces):
            builder.store(piece, builder.bitcast(to, piece.type.as_pointer()), align=4)
            own = builder.and_(builder.lshr(kept, _BITS(index * length)), _BITS((1 << length) - 1))
            to = builder.gep(to, [builder.ctpop(own)])

    return types.void(array, types.intp, _lanes, _mask), emit


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Fold the lanes in halves: a fixed order, so that every processor gives the same number."""

    @intrinsic
    def reduce(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lanes = arguments[0]
            while lanes.type.count > 1:
                lanes = combine(builder, *_halves(builder, lanes))
            return builder.extract_element(lanes, _INDEX(0))

        return types.float32(_lanes), emit

    return reduce


summed = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
smallest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define(symbol: Callable[..., Any], given: LanesType, gives: LanesType, method: str, *test: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return gives(given, given), lambda context, builder, _, pair: getattr(builder, method)(*test, *pair)

    # Numba compares the two signatures, annotations included, so these are lambdas.
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == given else None)


_define(operator.add, _lanes, _lanes, "fadd")
_define(operator.sub, _lanes, _lanes, "fsub")
_define(operator.mul, _lanes, _lanes, "fmul")
_define(operator.truediv, _lanes, _lanes, "fdiv")
_define(operator.lt, _lanes, _mask, "fcmp_ordered", "<")
_define(operator.le, _lanes, _mask, "fcmp_ordered", "<=")
_define(operator.eq, _lanes, _mask, "fcmp_ordered", "==")
_define(operator.ne, _lanes, _mask, "fcmp_unordered", "!=")
_define(operator.and_, _mask, _mask, "and_")
_define(operator.or_, _mask, _mask, "or_")
_define(operator.xor, _mask, _mask, "xor")
