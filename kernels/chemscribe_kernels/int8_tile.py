"""The inner loop of the int8 matrix product, written as LLVM IR for each instruction set.

Every variant computes the same exact integer dot products, so answers do not depend on which runs.

VNNI multiplies and adds bytes into 32-bit sums in one instruction. AVX2 has `vpmaddubsw`, which
gives 16-bit sums; widening each at once would take a second multiply and halve the speed. Instead
we add up a whole chunk of 64 inputs in 16 bits. Each 16-bit lane then holds a dot product of 32
terms, and `dense` scales both sides so that by Cauchy-Schwarz it fits.

Activations are bytes with 128 added. The offset's share of each sum is known beforehand and is
subtracted up front; 16-bit lanes may wrap on the way, and end on the right value.

Weights lie in panels of 16 columns, in lines of 64 bytes:

    per chunk    one line of int16 [16 columns, 2 lanes], the starting values for AVX2
                 16 lines of int8 [16 columns, 4 inputs]
    then         one line of int32 [16], the starting values for VNNI
                 one line of float32 [16], the columns' scales
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from chemscribe_kernels import simd
from chemscribe_kernels.simd import F32, I8, I16, I32, I64

LINE = 64
CHUNK = 64
PANEL = 16
CHUNK_LINES = 1 + CHUNK // 4
_PREFETCH_AHEAD = 24 * LINE


def _instruction_set() -> str:
    features = config.CPU_FEATURES
    enabled = (binding.get_host_cpu_features().flatten() if features is None else features).split(
        ","
    )
    for name in ("avx512vnni", "avxvnni", "avx2"):
        if f"+{name}" in enabled:
            return name
    return "portable"


# "portable" spells VNNI's instruction out in plain IR. It is slow, and there to test that layout.
INSTRUCTION_SET = _instruction_set()
# Columns in a register, and the rows and panels whose sums fit the register file.
_COLUMNS, TILE_ROWS, TILE_PANELS = {
    "avx512vnni": (16, 4, 4),
    "portable": (16, 4, 4),
    "avxvnni": (8, 4, 1),
    "avx2": (8, 4, 1),
}[INSTRUCTION_SET]
_SUMS, _BYTES = ir.VectorType(I32, _COLUMNS), ir.VectorType(I8, 4 * _COLUMNS)
_LANES, _FLOATS = ir.VectorType(I16, 2 * _COLUMNS), ir.VectorType(F32, _COLUMNS)


def _multiply_add(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    if INSTRUCTION_SET == "avx2":
        return builder.add(
            sums, simd.call(builder, "llvm.x86.avx2.pmadd.ub.sw", _LANES, inputs, weights)
        )
    if INSTRUCTION_SET != "portable":
        name = f"llvm.x86.avx512.vpdpbusd.{32 * _COLUMNS}"
        return simd.call(builder, name, _SUMS, sums, inputs, weights)
    wide = ir.VectorType(I32, 4 * _COLUMNS)
    products = builder.mul(builder.zext(inputs, wide), builder.sext(weights, wide))
    for i in range(4):
        every_fourth = _SUMS(list(range(i, 4 * _COLUMNS, 4)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, every_fourth))
    return sums


@intrinsic(prefer_literal=True)
def tile(
    _: Any,
    rows: Any,
    inputs: Any,
    scales: Any,
    row: Any,
    weights: Any,
    panel: Any,
    out: Any,
    add: Any,
) -> Any:
    """Write or add a tile of `inputs @ weights` to `out`: `rows` rows from `row`, which is a
    constant, by `TILE_PANELS` panels from `panel`.

    inputs: uint8 [m, k]; scales: float32 [m]; weights: int8 [panels, bytes]; out: float32 [m, n].
    """
    if not isinstance(rows, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, a_scales, w, c = (
            context.make_array(signature.args[i])(context, builder, arguments[i])
            for i in (1, 2, 4, 6)
        )
        depth, panel_bytes, width = (builder.extract_value(x.shape, 1) for x in (a, w, c))
        first_row, first_panel, accumulate = arguments[3], arguments[5], arguments[7]

        def at(pointer: Any, index: Any, stride: Any, offset: int = 0) -> Any:
            return builder.gep(pointer, [builder.add(builder.mul(index, stride), I64(offset))])

        row_numbers = [builder.add(first_row, I64(r)) for r in range(rows.literal_value)]
        a_rows = [at(a.data, r, depth) for r in row_numbers]
        columns = range(0, TILE_PANELS * PANEL, _COLUMNS)
        starts = [
            at(w.data, builder.add(first_panel, I64(j // PANEL)), panel_bytes, 4 * (j % PANEL))
            for j in columns
        ]
        ends = [at(start, panel_bytes, I64(1), -2 * LINE) for start in starts]
        narrow = INSTRUCTION_SET == "avx2"
        first = [_SUMS(None) if narrow else simd.read(builder, end, _SUMS) for end in ends]
        totals = [[cgutils.alloca_once_value(builder, value) for value in first] for _ in a_rows]
        partial = (
            [[cgutils.alloca_once(builder, _LANES) for _ in starts] for _ in a_rows]
            if narrow
            else totals
        )

        with cgutils.for_range(builder, builder.udiv(depth, I64(CHUNK))) as chunk:
            blocks = [at(start, chunk.index, I64(CHUNK_LINES * LINE)) for start in starts]
            a_chunks = [at(a_row, chunk.index, I64(CHUNK)) for a_row in a_rows]
            for cells in partial if narrow else ():
                for cell, block in zip(cells, blocks, strict=True):
                    builder.store(simd.read(builder, block, _LANES), cell)
            with cgutils.for_range(builder, I64(CHUNK // 4)) as line:
                lines = [at(block, line.index, I64(LINE), LINE) for block in blocks]
                for pointer in lines[:: PANEL // _COLUMNS]:
                    simd.prefetch_line(builder, builder.gep(pointer, [I64(_PREFETCH_AHEAD)]))
                loaded = [simd.read(builder, pointer, _BYTES) for pointer in lines]
                for a_chunk, cells in zip(a_chunks, partial, strict=True):
                    four = simd.read(builder, at(a_chunk, line.index, I64(4)), I32)
                    repeated = builder.bitcast(simd.broadcast(builder, four, _COLUMNS), _BYTES)
                    for cell, weight in zip(cells, loaded, strict=True):
                        builder.store(
                            _multiply_add(builder, builder.load(cell), repeated, weight), cell
                        )
            # Unrolled, LLVM reorders the sums and runs out of registers.
            _forbid_unrolling(builder)
            for cells, wide_cells in zip(partial, totals, strict=True) if narrow else ():
                for cell, wide in zip(cells, wide_cells, strict=True):
                    ones = _LANES([1] * _LANES.count)
                    pairs = simd.call(
                        builder, "llvm.x86.avx2.pmadd.wd", _SUMS, builder.load(cell), ones
                    )
                    builder.store(builder.add(builder.load(wide), pairs), wide)

        for r, cells in zip(row_numbers, totals, strict=True):
            row_scale = simd.broadcast(
                builder, builder.load(builder.gep(a_scales.data, [r])), _COLUMNS
            )
            for j, cell, end in zip(columns, cells, ends, strict=True):
                scale = builder.fmul(
                    row_scale, simd.read(builder, builder.gep(end, [I64(LINE)]), _FLOATS)
                )
                value = builder.fmul(builder.sitofp(builder.load(cell), _FLOATS), scale)
                target = at(at(c.data, r, width), first_panel, I64(PANEL), j)
                with builder.if_else(accumulate) as (adding, writing):
                    with adding:
                        simd.write(
                            builder,
                            target,
                            builder.fadd(value, simd.read(builder, target, _FLOATS)),
                        )
                    with writing:
                        simd.write(builder, target, value)

    return types.void(
        rows, inputs, scales, types.intp, weights, types.intp, out, types.boolean
    ), generate


def _forbid_unrolling(builder: Any) -> None:
    """Mark the loop that has just been closed, whose back edge ends the block before this one."""
    module = builder.module
    loop = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata(["llvm.loop.unroll.disable"]))
    body = builder.function.blocks[builder.function.blocks.index(builder.block) - 1]
    body.terminator.set_metadata("llvm.loop", loop)
