"""Attention caches: one allocation a request, which the kernels reach by address."""

import math
import mmap

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chemscribe_export.folder import Shape
from chemscribe_kernels import attention


class Caches:
    """A worker's caches, by lane. Memory is reserved for the longest answer, but the system only
    provides the pages that are written."""

    def __init__(self, lanes: int, shape: Shape, dtype: DTypeLike) -> None:
        self.table = np.zeros((lanes, 4), np.int64)
        self.like = np.empty(0, dtype)
        self._shape = shape
        self._held: dict[int, tuple[NDArray[np.generic], NDArray[np.float32]]] = {}

    def open(self, lane: int, memory: NDArray[np.float32], nodes: int) -> None:
        """Store a source's keys and values, with room after them for `nodes` search nodes."""
        shape, slots = self._shape, len(memory) + nodes
        entries = _reserve(
            (shape.decoder_layers, 2, slots, shape.heads * shape.head_size), self.like.dtype
        )
        scales = np.empty((shape.decoder_layers, 2, slots, shape.heads), np.float32)
        attention.fill_source(memory, entries, scales)
        self._held[lane] = (entries, scales)
        self.table[lane] = (entries.ctypes.data, scales.ctypes.data, slots, len(memory))

    def release(self, lane: int) -> None:
        self.table[lane] = 0
        self._held.pop(lane, None)


def _reserve(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> NDArray[np.generic]:
    """Straight from the system and back to it. NumPy would ask for huge pages, which fill up
    whole, and the C allocator would keep what is freed."""
    return np.ndarray(
        shape, dtype, mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    )
