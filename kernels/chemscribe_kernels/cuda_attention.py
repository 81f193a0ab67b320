"""The CUDA twins of `attention`. All arrays are float32 or int32, and on the device.

They use no warp shuffles, which Numba's simulator lacks.
"""

import math
from typing import Any

from numba import cuda, float32

THREADS = 64
MAX_KEYS = 1024
MAX_HEAD_SIZE = 256


@cuda.jit
def copy_rows(source: Any, first: int, target: Any, column: int, slots: Any) -> None:
    """Overwrite `target[slots[r], column:]` with `source[r, first:]`. One block a row."""
    row = cuda.blockIdx.x
    for i in range(cuda.threadIdx.x, source.shape[1] - first, THREADS):
        target[slots[row], column + i] = source[row, first + i]


@cuda.jit
def attend(x: Any, memory: Any, column: int, lists: Any, plan: Any, bias: Any, out: Any) -> None:
    """Overwrite out [rows, heads * size]. One block for each row and head.

    Queries are x's first columns. A row of `memory` holds keys from `column`, then values.
    plan: [3, rows], with the row of `lists` that names each query's rows of `memory`, how many
    those are, and the query's own position among them.
    bias: [heads, 2 * reach + 1], by the key's position less the query's, clipped to the reach.
    """
    query = cuda.shared.array(MAX_HEAD_SIZE, float32)
    scores = cuda.shared.array(MAX_KEYS, float32)
    peaks = cuda.shared.array(THREADS, float32)
    row, head, thread = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x
    size, reach = out.shape[1] // bias.shape[0], bias.shape[1] // 2
    seen, count, first = plan[0, row], plan[1, row], head * size

    for i in range(thread, size, THREADS):
        query[i] = x[row, first + i]
    cuda.syncthreads()

    peak = float32(-3e38)
    for t in range(thread, count, THREADS):
        slot = lists[seen, t]
        score = bias[head, min(max(t - plan[2, row], -reach), reach) + reach]
        for i in range(size):
            score += query[i] * memory[slot, column + first + i]
        scores[t] = score
        peak = max(peak, score)
    peaks[thread] = peak
    cuda.syncthreads()

    for other in range(THREADS):
        peak = max(peak, peaks[other])
    for t in range(thread, count, THREADS):
        scores[t] = math.exp(scores[t] - peak)
    cuda.syncthreads()

    # Neighbouring threads read neighbouring values.
    for i in range(thread, size, THREADS):
        mixed = total = float32(0)
        for t in range(count):
            mixed += scores[t] * memory[lists[seen, t], column + out.shape[1] + first + i]
            total += scores[t]
        out[row, first + i] = mixed / total
