"""Attention, with the caches that it reads."""

import math
import mmap
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chemscribe_export.folder import Shape
from chemscribe_kernels import attention

Floats = NDArray[np.float32]
Int32s = NDArray[np.int32]


class Biases(NamedTuple):
    """Position biases, as `attention.attend_all` and `attention.attend_cached` take them."""

    encoder: Floats
    decoder: Floats


class Caches(Protocol):
    """One worker's caches, by lane. Activations are buffers of the worker's device."""

    def attend_all(self, qkv: Any) -> Any: ...

    def open(self, lane: int, memory: Any, nodes: int) -> None:
        """Store a source's keys and values, for a search of up to `nodes` nodes."""

    def begin_step(self, rows: Int32s, parents: Int32s) -> None: ...

    def attend(self, x: Any, layer: int, own: bool) -> Any:
        """Attend to each row's own ancestors, adding it to them, or to its source."""

    def release(self, lane: int) -> None: ...


class HostCaches:
    """One allocation a request, which the kernels reach by address. It has room for the longest
    answer, but the system only provides the pages that are written."""

    def __init__(self, lanes: int, shape: Shape, biases: Biases, dtype: DTypeLike) -> None:
        self._table = np.zeros((lanes, 4), np.int64)
        self._like = np.empty(0, dtype)
        self._shape, self._biases = shape, biases
        self._held: dict[int, tuple[NDArray[np.generic], Floats]] = {}

    def attend_all(self, qkv: Floats) -> Floats:
        return attention.attend_all(qkv, self._biases.encoder)

    def begin_step(self, rows: Int32s, parents: Int32s) -> None:
        self._step = (rows, parents, self._table, self._like, self._biases.decoder)

    def attend(self, x: Floats, layer: int, own: bool) -> Floats:
        return attention.attend_cached(x, layer, *self._step, own)

    def open(self, lane: int, memory: NDArray[np.float32], nodes: int) -> None:
        shape, slots = self._shape, len(memory) + nodes
        entries = _reserve(
            (shape.decoder_layers, 2, slots, shape.heads * shape.head_size), self._like.dtype
        )
        scales = np.empty((shape.decoder_layers, 2, slots, shape.heads), np.float32)
        attention.fill_source(memory, entries, scales)
        self._held[lane] = (entries, scales)
        self._table[lane] = (entries.ctypes.data, scales.ctypes.data, slots, len(memory))

    def release(self, lane: int) -> None:
        self._table[lane] = 0
        self._held.pop(lane, None)


def _reserve(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> NDArray[np.generic]:
    """Straight from the system and back to it. NumPy would ask for huge pages, which fill up
    whole, and the C allocator would keep what is freed."""
    return np.ndarray(
        shape, dtype, mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    )
