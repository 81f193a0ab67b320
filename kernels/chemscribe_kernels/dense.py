"""Everything between two attentions in int8, as one call: the CPU twin of a segment's ONNX graph.

Activations are quantised row by row, so no row depends on another.
"""

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels.int8_tile import CHUNK, PANEL, TILE_PANELS, TILE_ROWS, tile
from chemscribe_kernels.int8_weights import INPUT_LANE_NORM, ROUNDING_NORM, Floats, Int8s
from chemscribe_kernels.simd import (
    WIDTH,
    absolute,
    add,
    divide,
    exp,
    fma,
    inline,
    kernel,
    largest,
    load,
    lowest_bit,
    maximum,
    multiply,
    positive_bits,
    prefetch,
    splat,
    store,
    total,
)

Bytes = NDArray[np.uint8]

# Rows go through a segment in blocks, so that what lies between its layers stays in cache.
_BLOCK = 64


@kernel
def rms_norm(x: Floats, gain: Floats, epsilon: float, out: Floats) -> None:
    """x: [m, d]; gain: [d]. Overwrites the first m rows of `out`."""
    width = x.shape[1]
    for row in range(0, x.size, width):
        squares = splat(0)
        for i in range(row, row + width, WIDTH):
            squares = fma(load(x, i), load(x, i), squares)
        factor = splat(1 / np.sqrt(total(squares) / width + epsilon))
        for i in range(0, width, WIDTH):
            store(out, row + i, multiply(multiply(load(x, row + i), factor), load(gain, i)))


@kernel
def quantise_rows(x: Floats) -> tuple[Bytes, Floats]:
    """[m, k] -> bytes offset by 128 and a scale a row, within the bounds that `int8_tile` needs."""
    rows, depth = x.shape
    out, scales = np.empty((rows, depth), np.uint8), np.empty(rows, np.float32)
    squares = np.empty(WIDTH, np.float32)
    for row in range(rows):
        peak, longest, check = splat(0), np.float32(0), np.float32(0)
        for chunk in range(row * depth, (row + 1) * depth, CHUNK):
            summed = splat(0)
            for i in range(chunk, chunk + CHUNK, WIDTH):
                peak = maximum(peak, absolute(load(x, i)))
                summed = fma(load(x, i), load(x, i), summed)
            store(squares, 0, summed)
            even = odd = np.float32(0)
            for i in range(0, WIDTH, 4):
                even += squares[i] + squares[i + 1]
                odd += squares[i + 2] + squares[i + 3]
            longest = max(longest, even, odd)
            check += (even + odd) * np.float32(0)
        scale = max(
            largest(peak) / 127, np.sqrt(longest) / (INPUT_LANE_NORM - ROUNDING_NORM), 1e-20
        )
        # `check` is zero, or NaN for a row that is not finite, whose result must not be either.
        scales[row] = scale + check
        for i in range(row * depth, (row + 1) * depth, WIDTH):
            store(out, i, fma(load(x, i), splat(1 / scale), splat(128)))
    return out, scales


@kernel
def matmul(x: Floats, weights: Int8s, out: Floats, accumulate: bool) -> None:
    """Write or add `x @ weights` to `out`. x: [m, k]; weights: from `pack_panels`; out: [m, n]."""
    inputs, scales = quantise_rows(x)
    whole = len(x) - len(x) % TILE_ROWS
    for panel in range(0, len(weights), TILE_PANELS):
        for row in range(0, whole, TILE_ROWS):
            tile(TILE_ROWS, inputs, scales, row, weights, panel, out, accumulate)
        if len(x) - whole == 3:
            tile(3, inputs, scales, whole, weights, panel, out, accumulate)
        elif len(x) - whole == 2:
            tile(2, inputs, scales, whole, weights, panel, out, accumulate)
        elif len(x) - whole == 1:
            tile(1, inputs, scales, whole, weights, panel, out, accumulate)


@kernel
def add_sparse_matmul(hidden: Floats, weights: Int8s, out: Floats, relu: bool) -> None:
    """out += hidden @ weights, after a ReLU if asked. Rows of `weights` that meet a zero are not
    read, and after T5's ReLU most do. weights: from `pack_rows`.
    """
    units, width = hidden.shape[1], out.shape[1]
    scales = weights[units:].reshape(-1).view(np.float32)
    offsets, values = np.empty(units, np.int64), np.empty(units, np.float32)
    for row in range(len(hidden)):
        active = 0
        for first in range(0, units, 4 * WIDTH):
            bits = 0
            for i in range(0, 4 * WIDTH, WIDTH):
                x = load(hidden, row * units + first + i)
                bits |= positive_bits(x if relu else absolute(x)) << i
            while bits:
                unit = first + lowest_bit(bits)
                bits &= bits - 1
                offsets[active], values[active] = unit * width, hidden[row, unit]
                prefetch(weights, unit * width)
                active += 1
        for column in range(0, width, 4 * WIDTH):
            a = b = c = d = splat(0)
            for i in range(active):
                value, at = splat(values[i]), offsets[i] + column
                prefetch(weights, at + 4 * WIDTH)
                a = fma(value, load(weights, at), a)
                b = fma(value, load(weights, at + WIDTH), b)
                c = fma(value, load(weights, at + 2 * WIDTH), c)
                d = fma(value, load(weights, at + 3 * WIDTH), d)
            for i, sums in enumerate((a, b, c, d)):
                at = row * width + column + i * WIDTH
                store(out, at, fma(sums, load(scales, column + i * WIDTH), load(out, at)))


@inline
def _gated_gelu(hidden: Floats) -> Floats:
    """[m, 2f] -> [m, f]: the tanh form of GELU on the first half, times the second."""
    units = hidden.shape[1] // 2
    out = np.empty((len(hidden), units), np.float32)
    for row in range(len(hidden)):
        for i in range(0, units, WIDTH):
            x, gate = load(hidden, 2 * row * units + i), load(hidden, (2 * row + 1) * units + i)
            inner = multiply(x, fma(multiply(x, x), splat(0.0713548163), splat(1.5957691216)))
            falling = exp(multiply(maximum(splat(-60), inner), splat(-1)))
            store(out, row * units + i, divide(multiply(x, gate), add(splat(1), falling)))
    return out


@kernel
def segment(
    x: Floats,
    attended: Floats,
    output: Int8s,
    feed_gain: Floats,
    up: Int8s,
    down: Int8s,
    gain: Floats,
    projection: Int8s,
    gated: bool,
    epsilon: float,
) -> Floats:
    """Update the residual stream `x` [m, d] in place, and return its normed projection.

    The steps are those of `chemscribe_export.segments.Segment`; an empty array skips its step.
    """
    rows, width = x.shape
    out = np.empty((rows, len(projection) * PANEL if len(projection) else width), np.float32)
    blocks = -(-rows // _BLOCK)
    size = -(-rows // (blocks * TILE_ROWS)) * TILE_ROWS
    normed = np.empty((size, width), np.float32)
    hidden = np.empty((size, len(up) * PANEL), np.float32)
    for first in range(0, rows, size):
        stream = x[first : first + size]
        count = len(stream)
        if len(output):
            matmul(attended[first : first + size], output, stream, True)
        if len(up):
            rms_norm(stream, feed_gain, epsilon, normed)
            matmul(normed[:count], up, hidden, False)
            if gated:
                matmul(_gated_gelu(hidden[:count]), down, stream, True)
            else:
                add_sparse_matmul(hidden[:count], down, stream, True)
        if len(projection):
            rms_norm(stream, gain, epsilon, normed)
            matmul(normed[:count], projection, out[first : first + size], False)
        else:
            rms_norm(stream, gain, epsilon, out[first : first + size])
    return out
