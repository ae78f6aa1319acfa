"""Sixteen float32 values as one Numba value.

LLVM will not keep a loop's accumulators in vector registers when their number is known only at run time.
Writing the vectors out does, and LLVM lowers them to whatever the processor has (AVX-512, AVX2, NEON).
Numba's disk cache does not see edits to this file: delete `__pycache__` after changing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class LanesType(types.Type):
    """A vector of floats, or of the truth values that comparing two of them gives."""


_lanes, _mask = LanesType("Lanes"), LanesType("Mask")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        is_mask = kind.name == "Mask"
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1), WIDTH) if is_mask else _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The lanes from `offset` on, in a contiguous float32 array of any shape."""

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

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return _lanes(types.float32), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _lanes(_mask, _lanes, _lanes), lambda context, builder, signature, given: builder.select(*given)


@intrinsic
def first_true(typing: Any, mask: Any) -> Any:
    """The lowest lane that is set, or WIDTH."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lowest = builder.cttz(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(1)(0))
        return builder.zext(lowest, cgutils.intp_t)

    return types.intp(_mask), emit


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The maximum of lanes that hold no NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [_VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmax.v{WIDTH}f32")
        return builder.call(reduce, arguments, fastmath=("nnan",))

    return types.float32(_lanes), emit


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
