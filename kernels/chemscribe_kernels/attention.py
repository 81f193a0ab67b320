"""Attention over one whole sequence, and over ragged per-request caches.

Head sizes are multiples of 64. Scores are not scaled: T5 does not, and a model that does can fold
the factor into its query weights.

A request's cache is two arrays that kernels reach by address, so that a batch is never gathered
or padded: entries [layers, 2, slots, heads * size], int8 or float32, with keys before values; and
scales, float32 [layers, 2, slots, heads]. `caches` is int64 [lanes, 4], with the columns below.
The source's tokens fill the first slots, and search node `n` has the slot `SOURCE + n`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels.simd import (
    WIDTH,
    absolute,
    add,
    exp,
    fma,
    four_totals,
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
    view,
)

ENTRIES, SCALES, SLOTS, SOURCE = range(4)
Floats = NDArray[np.float32]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

HEAD_MULTIPLE = 4 * WIDTH
_ROWS = 4
_NEGLIGIBLE = 5e-4


@inline
def _padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


@inline
def _exponentiate(scores: Floats, start: int, count: int) -> Any:
    """Softmax's numerators in place, padded to a whole vector. Returns 1 over their sum."""
    end = start + _padded(count)
    for i in range(start + count, end):
        scores[i] = -np.inf
    peak = splat(-np.inf)
    for i in range(start, end, WIDTH):
        peak = maximum(peak, load(scores, i))
    shift, summed = splat(-largest(peak)), splat(0)
    for i in range(start, end, WIDTH):
        weights = exp(add(load(scores, i), shift))
        store(scores, i, weights)
        summed = add(summed, weights)
    return np.float32(1) / total(summed)


@inline
def _four_rows(a: Floats, row: int, stride: int, b: Floats, column: int, depth: int) -> Any:
    """Four rows of `a` from offset `row`, times a [depth, 16] block of `b` at offset `column`."""
    w = x = y = z = splat(0)
    for i in range(depth):
        right, left = load(b, column + i * WIDTH), np.uint64(row + i)
        w = fma(splat(a[left]), right, w)
        x = fma(splat(a[left + np.uint64(stride)]), right, x)
        y = fma(splat(a[left + np.uint64(2 * stride)]), right, y)
        z = fma(splat(a[left + np.uint64(3 * stride)]), right, z)
    return w, x, y, z


@kernel
def attend_all(qkv: Floats, bias: Floats) -> Floats:
    """Every token attends to every token. qkv: [n, 3 * heads * size] -> [n, heads * size].

    bias: [heads, 2 * reach + 1], by the key's position less the query's, clipped to the reach.
    """
    count, heads, inner = len(qkv), len(bias), qkv.shape[1] // 3
    size, padded, reach = inner // heads, _padded(count), bias.shape[1] // 2
    out = np.empty((padded, inner), np.float32)
    queries, keys, values = np.zeros((3, padded * size), np.float32)
    scores, offsets = np.empty(_ROWS * padded, np.float32), np.empty(2 * padded, np.float32)
    factors = np.empty(_ROWS, np.float32)
    for head in range(heads):
        for t in range(count):
            for i in range(0, size, WIDTH):
                at = t * 3 * inner + head * size + i
                store(queries, t * size + i, load(qkv, at))
                store(values, i * padded + t * WIDTH, load(qkv, at + 2 * inner))
            for i in range(size):
                keys[(t // WIDTH * size + i) * WIDTH + t % WIDTH] = qkv[t, inner + head * size + i]
        for i in range(2 * padded):
            offsets[i] = bias[head, min(max(i - padded, -reach), reach) + reach]
        for first in range(0, count, _ROWS):
            for t in range(0, padded, WIDTH):
                for r, dots in enumerate(
                    _four_rows(queries, first * size, size, keys, t * size, size)
                ):
                    store(scores, r * padded + t, add(dots, load(offsets, padded + t - first - r)))
            for r in range(_ROWS):
                factors[r] = _exponentiate(scores, r * padded, count)
            for i in range(0, size, WIDTH):
                for r, sums in enumerate(_four_rows(scores, 0, padded, values, i * padded, count)):
                    store(
                        out,
                        (first + r) * inner + head * size + i,
                        multiply(sums, splat(factors[r])),
                    )
    return out[:count]


@inline
def _write_entry(
    x: Floats, start: int, entries: Any, scales: Floats, entry: int, heads: int, size: int
) -> None:
    for head in range(heads):
        first, scale = start + head * size, np.float32(1)
        if entries.itemsize == 1:
            peak = splat(1e-20)
            for i in range(first, first + size, WIDTH):
                peak = maximum(peak, absolute(load(x, i)))
            scale = largest(peak) / np.float32(127)
        scales[entry * heads + head] = scale
        for i in range(0, size, WIDTH):
            store(
                entries,
                (entry * heads + head) * size + i,
                multiply(load(x, first + i), splat(1 / scale)),
            )


@kernel
def fill_source(memory: Floats, entries: NDArray[Any], scales: Floats) -> None:
    """Overwrite a cache's first n slots from memory [n, layers * 2 * heads * size]."""
    layers, _, slots, inner = entries.shape
    heads, flat = scales.shape[3], scales.reshape(-1)
    for t in range(len(memory)):
        for part in range(2 * layers):
            start = (t * 2 * layers + part) * inner
            _write_entry(memory, start, entries, flat, part * slots + t, heads, inner // heads)


@inline
def _add_scores(
    x: Floats,
    query: int,
    entries: Any,
    scales: Floats,
    seen: Int64s,
    heads: int,
    size: int,
    scores: Floats,
) -> None:
    """Add each head's query times each key in `seen` to scores [heads, padded keys]."""
    count = len(seen)
    for t in range(0, count, 4):
        # Four keys at a time; past the end, the last is repeated into the padding.
        k0, k1 = seen[t] * heads, seen[min(t + 1, count - 1)] * heads
        k2, k3 = seen[min(t + 2, count - 1)] * heads, seen[min(t + 3, count - 1)] * heads
        ahead = (seen[min(t + 8, count - 1)] - 3 * (seen[0] > seen[-1])) * heads * size
        for head in range(heads):
            a = b = c = d = splat(0)
            for first in range(head * size, (head + 1) * size, HEAD_MULTIPLE):
                for line in range(4):
                    prefetch(entries, ahead + 4 * first + line * HEAD_MULTIPLE)
                for part in range(4):
                    i = first + part * WIDTH
                    q = load(x, query + i)
                    a = fma(q, load(entries, k0 * size + i), a)
                    b = fma(q, load(entries, k1 * size + i), b)
                    c = fma(q, load(entries, k2 * size + i), c)
                    d = fma(q, load(entries, k3 * size + i), d)
            at = head * _padded(count) + t
            dots, keys = four_totals(a, b, c, d), (k0, k1, k2, k3)
            for j in range(4):
                scores[np.uint64(at + j)] += dots[j] * scales[np.uint64(keys[j] + head)]


@kernel
def attend_cached(
    x: Floats,
    layer: int,
    rows: Int32s,
    parents: Int32s,
    caches: Int64s,
    like: NDArray[Any],
    bias: Floats,
    own: bool,
) -> Floats:
    """One query a row, against its request's cache. Returns [m, heads * size].

    rows: [2, m], each row's lane and node; parents: [lanes, nodes], -1 at the root; `like` has the
    caches' dtype. With `own`, x is [m, 3 * heads * size]: each row's key and value are written to
    its node's slot, and it attends to that node and its ancestors, with bias [heads, reach] by
    distance. Otherwise x is [m, heads * size], and rows attend to their source with no bias.
    """
    heads, inner = len(bias), x.shape[1] // 3 if own else x.shape[1]
    size = inner // heads
    out = np.empty((len(x), inner), np.float32)
    room = _padded(max(caches[:, SLOTS].max(), 1))
    seen, scores = np.empty(room, np.int64), np.empty(heads * room, np.float32)
    picked, weights = np.empty(heads * room, np.int64), np.empty(heads * room, np.float32)
    ends = np.zeros(heads + 1, np.int64)
    for row in range(len(x)):
        lane, node, query = rows[0, row], rows[1, row], row * x.shape[1]
        entries, scales = view(caches[lane, ENTRIES], like), view(caches[lane, SCALES], scores)
        slots, source = caches[lane, SLOTS], caches[lane, SOURCE]
        keys = 2 * layer * slots
        count = 0
        if own:
            for part in range(2):
                entry = keys + part * slots + source + node
                _write_entry(x, query + (1 + part) * inner, entries, scales, entry, heads, size)
            while node >= 0:
                seen[count] = keys + source + node
                count, node = count + 1, parents[lane, node]
        else:
            for count in range(1, source + 1):
                seen[count - 1] = keys + count - 1
        stride = _padded(count)
        for head in range(heads):
            for t in range(count):
                scores[np.uint64(head * stride + t)] = (
                    bias[head, min(t, bias.shape[1] - 1)] if own else 0
                )
        _add_scores(x, query, entries, scales, seen[:count], heads, size, scores)
        # Most weights are far below what an int8 value can resolve. Their values are never read.
        least, kept = np.float32(_NEGLIGIBLE if entries.itemsize == 1 else 0), 0
        for head in range(heads):
            factor = splat(_exponentiate(scores, head * stride, count))
            for first in range(0, count, WIDTH):
                shares = multiply(load(scores, head * stride + first), factor)
                store(scores, head * stride + first, shares)
                bits = (
                    positive_bits(add(shares, splat(-least))) & (1 << min(WIDTH, count - first)) - 1
                )
                while bits:
                    t = first + lowest_bit(bits)
                    bits &= bits - 1
                    entry = (seen[t] + slots) * heads + head
                    prefetch(entries, entry * size)
                    picked[kept], weights[kept] = entry, scores[head * stride + t]
                    kept += 1
            ends[head + 1] = kept
        for head in range(heads):
            for i in range(0, size, HEAD_MULTIPLE):
                a = b = c = d = splat(0)
                for j in range(np.uint64(ends[head]), np.uint64(ends[head + 1])):
                    weight, at = (
                        splat(weights[j] * scales[np.uint64(picked[j])]),
                        picked[j] * size + i,
                    )
                    a = fma(weight, load(entries, at), a)
                    b = fma(weight, load(entries, at + WIDTH), b)
                    c = fma(weight, load(entries, at + 2 * WIDTH), c)
                    d = fma(weight, load(entries, at + 3 * WIDTH), d)
                for part, sums in enumerate((a, b, c, d)):
                    store(out, row * inner + head * size + i + part * WIDTH, sums)
    return out
