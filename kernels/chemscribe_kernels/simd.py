"""Vectors of 16 floats for Numba kernels. LLVM lowers them to whatever the processor has.

Loads and stores take a C-contiguous array and an offset into its flattened elements, and check no
bounds. Every operation has a fixed order, so a row's result never depends on other rows.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
F32, I8, I16, I32, I64 = (
    ir.FloatType(),
    ir.IntType(8),
    ir.IntType(16),
    ir.IntType(32),
    ir.IntType(64),
)
FLOATS, INTS = ir.VectorType(F32, WIDTH), ir.VectorType(I32, WIDTH)

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and release the GIL."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    return cast(Function, njit(inline="always", error_model="numpy")(function))


class _Vector(types.Type):
    pass


vector = _Vector("float32x16")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def broadcast(builder: Any, scalar: Any, count: int = WIDTH) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, count)([0] * count))


def _floats(value: float) -> Any:
    return FLOATS([value] * WIDTH)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, "llvm.fmuladd.v16f32", FLOATS, a, b, c)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _round(builder: Any, x: Any) -> Any:
    return call(builder, "llvm.rint.v16f32", FLOATS, x)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """16 float32 or int8 elements, as floats."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = address(context, builder, array, *arguments)
        if array.dtype == types.float32:
            return read(builder, pointer, FLOATS)
        return builder.sitofp(read(builder, pointer, ir.VectorType(I8, WIDTH)), FLOATS)

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store as float32, or rounded to bytes, whose range the caller must keep to."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        x = arguments[2]
        if array.dtype != types.float32:
            x = builder.trunc(builder.fptosi(_round(builder, x), INTS), ir.VectorType(I8, WIDTH))
        write(builder, address(context, builder, array, *arguments[:2]), x)

    return types.void(array, types.intp, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at `offset`, which may lie past the array's end."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        prefetch_line(builder, address(context, builder, array, *arguments))

    return types.void(array, types.intp), generate


def prefetch_line(builder: Any, pointer: Any) -> None:
    line = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


@intrinsic
def view(_: Any, location: Any, like: Any) -> Any:
    """The memory at an integer address, as a flat array of `like`'s dtype with no known length."""
    result = types.Array(like.dtype, 1, "C")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(result)(context, builder)
        size = I64(like.dtype.bitwidth // 8)
        data = builder.inttoptr(arguments[0], array.data.type)
        context.populate_array(
            array, data=data, shape=[I64(1 << 40)], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return result(types.intp, like), generate


def _operation(signature: Any, body: Callable[..., Any]) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return body(builder, *arguments)

    typers: list[Callable[..., Any]] = [
        lambda _, a: (signature, generate),
        lambda _, a, b: (signature, generate),
        lambda _, a, b, c: (signature, generate),
    ]
    return intrinsic(typers[len(signature.args) - 1])


def _reduce(builder: Any, x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := x.type.count // 2) >= 1:
        low, high = (ir.VectorType(I32, half)(list(range(i, i + half))) for i in (0, half))
        x = combine(builder.shuffle_vector(x, x, low), builder.shuffle_vector(x, x, high))
    return builder.extract_element(x, I32(0))


@intrinsic
def four_totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four vectors, in fewer shuffles than each would take alone."""
    result = types.UniTuple(types.float32, 4)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def fold(x: Any, y: Any, low: list[int], step: int) -> Any:
            masks = (ir.VectorType(I32, len(low))([i + s for i in low]) for s in (0, step))
            return builder.fadd(*(builder.shuffle_vector(x, y, mask) for mask in masks))

        w, x, y, z = (fold(v, v, list(range(8)), 8) for v in arguments)
        evens = [0, 2, 8, 10, 4, 6, 12, 14]
        both = fold(fold(w, x, evens, 1), fold(y, z, evens, 1), evens, 1)
        sums = fold(both, both, [0, 1, 2, 3], 4)
        return context.make_tuple(
            builder, result, [builder.extract_element(sums, I32(i)) for i in range(4)]
        )

    return result(vector, vector, vector, vector), generate


def _exp(builder: Any, x: Any) -> Any:
    """2**n * exp(r), with r within ln(2)/2 of zero and a Taylor series good to 2e-7."""
    x = _larger(builder, _floats(-60.0), x)
    n = _round(builder, builder.fmul(x, _floats(1.4426950408889634)))
    r = _fma(builder, n, _floats(2.12194440e-4), _fma(builder, n, _floats(-0.693359375), x))
    series = _floats(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = _fma(builder, series, r, _floats(coefficient))
    exponent = builder.add(builder.fptosi(n, INTS), INTS([127] * WIDTH))
    return builder.fmul(series, builder.bitcast(builder.shl(exponent, INTS([23] * WIDTH)), FLOATS))


def _positive(builder: Any, x: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_unordered(">", x, _floats(0.0)), I16), I64)


_unary, _binary, _scalar = vector(vector), vector(vector, vector), types.float32(vector)

splat = _operation(vector(types.float32), broadcast)
add = _operation(_binary, lambda builder, a, b: builder.fadd(a, b))
multiply = _operation(_binary, lambda builder, a, b: builder.fmul(a, b))
divide = _operation(_binary, lambda builder, a, b: builder.fdiv(a, b))
maximum = _operation(_binary, _larger)
fma = _operation(vector(vector, vector, vector), _fma)
absolute = _operation(_unary, lambda builder, x: call(builder, "llvm.fabs.v16f32", FLOATS, x))
exp = _operation(_unary, _exp)  # For arguments up to 80; those under -60 count as -60.
total = _operation(_scalar, lambda builder, x: _reduce(builder, x, builder.fadd))
largest = _operation(_scalar, lambda b, x: _reduce(b, x, lambda u, v: _larger(b, u, v)))
positive_bits = _operation(types.int64(vector), _positive)  # NaN counts as positive.
lowest_bit = _operation(
    types.int64(types.int64), lambda b, x: call(b, "llvm.cttz.i64", I64, x, ir.IntType(1)(1))
)
