"""Short vectors for kernels: eight numbers that the processor works on with one instruction.

Numba turns some loops into vector code by itself, but it compiles them slowly, and checks at every
call whether their arrays overlap. A kernel that uses this module says itself what is a vector:

    for start in range(0, len(values), VECTOR_SIZE):
        store(values, start, min(load(values, start) * 2, 1))

Vectors support `+`, `-`, `*`, `/`, `min` and `max`, with each other and with plain numbers. Each
entry is rounded exactly as a plain number would be, so results are the same on every processor.
The functions here can be called only from kernels, and do not check their offsets.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

VECTOR_SIZE = 8
# Numba's stubs count an intrinsic's first argument, which callers do not pass.
_intrinsic: Callable[[Any], Any] = extending.intrinsic


class _Vector(types.Type):
    """Numba's type for a vector of float32 or float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    """The form of a vector in machine code."""

    def __init__(self, manager: Any, vector: _Vector) -> None:
        layout = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), VECTOR_SIZE)
        super().__init__(manager, vector, layout)  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit a pointer to the vector that starts `offset` entries into an array's memory."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return the vector `array.ravel()[offset : offset + VECTOR_SIZE]` of a C-ordered array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        """Emit the load."""
        return builder.load(_address(context, builder, array, *values), align=4)

    return (_Vector(array.dtype)(array, types.intp), emit) if array.is_c_contig else None


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        """Emit the store."""
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return (types.none(array, types.intp, vector), emit) if array.is_c_contig else None


def _as_vector(context: Any, builder: Any, value: Any, source: Any, target: _Vector) -> Any:
    """Emit a number as a vector of its copies, or a float32 vector as a float64 one."""
    layout = context.get_value_type(target)
    if isinstance(source, _Vector):
        return builder.fpext(value, layout)
    vector = layout(ir.Undefined)
    number = context.cast(builder, value, source, target.dtype)
    for index in range(VECTOR_SIZE):
        vector = builder.insert_element(vector, number, ir.IntType(32)(index))
    return vector


def _result_type(left: Any, right: Any) -> Any:
    """Return the wider of the operands' vector types, or None if neither is a vector."""
    vectors = [operand for operand in (left, right) if isinstance(operand, _Vector)]
    return max(vectors, key=lambda vector: vector.dtype.bitwidth, default=None)


def _emit(instruction: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit an arithmetic instruction, or for "<" and ">" the choice of the smaller or larger."""
    left, right = (
        _as_vector(context, builder, value, source, signature.return_type)
        for value, source in zip(values, signature.args, strict=True)
    )
    if instruction in ("<", ">"):
        return builder.select(builder.fcmp_ordered(instruction, left, right), left, right)
    return getattr(builder, instruction)(left, right)


_INSTRUCTIONS: dict[Any, str] = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
    min: "<",
    max: ">",
}
for _function, _instruction in _INSTRUCTIONS.items():
    type_callable(_function)(lambda _: _result_type)
    for _operands in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(_function, *_operands)(partial(_emit, _instruction))
