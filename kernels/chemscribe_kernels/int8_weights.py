"""Quantise weights, and lay them out for `int8_tile`. Plain NumPy, run once at export."""

import numpy as np
from numpy.typing import NDArray

from chemscribe_kernels.int8_tile import CHUNK, PANEL

Floats = NDArray[np.float32]
Int8s = NDArray[np.int8]

# Bounds on the Euclidean length of one lane's 32 values; their product is under 2**15.
WEIGHT_LANE_NORM = 196.0
INPUT_LANE_NORM = 167.0
# Rounding adds at most 0.5 * sqrt(32) to such a length.
ROUNDING_NORM = 2.85
# `vpmaddubsw` saturates unless 255 * (|w0| + |w1|) fits 16 bits; rounding adds up to 1.
_PAIR_SUM = 127.0


def packable(*sizes: int) -> bool:
    return all(size % CHUNK == 0 for size in sizes)


def quantise(weights: Floats) -> tuple[Int8s, Floats]:
    """[inputs, columns] -> int8 of that shape, and a scale for each column."""
    padded = np.pad(weights, ((0, -len(weights) % CHUNK), (0, 0)))
    lanes = padded.reshape(-1, CHUNK // 4, 2, 2, weights.shape[1])
    pairs = np.abs(lanes).sum(3).max((0, 1, 2)) / _PAIR_SUM
    norms = np.sqrt(np.square(lanes).sum((1, 3)).max((0, 1))) / (WEIGHT_LANE_NORM - ROUNDING_NORM)
    scales = np.maximum(np.maximum(pairs, norms), np.float32(1e-20))
    return np.rint(weights / scales).astype(np.int8), scales


def pack_panels(weights: Int8s, scales: Floats) -> Int8s:
    """[panels, bytes], as `int8_tile` describes."""
    inputs, columns = weights.shape
    shape = (inputs // CHUNK, CHUNK // 4, 4, columns // PANEL, PANEL)
    lines = np.ascontiguousarray(weights.reshape(shape).transpose(3, 0, 1, 4, 2))
    panels, chunks = lines.shape[:2]
    offsets = -128 * lines.reshape(panels, chunks, -1, PANEL, 2, 2).sum((2, 5), dtype=np.int32)
    heads = offsets.astype(np.int16).view(np.int8)
    body = np.concatenate([part.reshape(panels, chunks, -1) for part in (heads, lines)], axis=2)
    tails = (offsets.sum((1, 3), dtype=np.int32).view(np.int8), scales.view(np.int8))
    return np.concatenate([part.reshape(panels, -1) for part in (body, *tails)], axis=1)


def pack_rows(weights: Int8s, scales: Floats) -> Int8s:
    """For sparse inputs: the rows as they are, then the scales as four more rows of bytes."""
    return np.concatenate([weights, scales.view(np.int8).reshape(4, -1)])
