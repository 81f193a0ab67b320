"""Attention caches that stay on the GPU: one pool of slots, with a slot for each token."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from chemscribe.engine.cache import Biases
from chemscribe.engine.request import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS
from chemscribe.limits import MAX_BEAMS
from chemscribe_export.folder import Shape
from chemscribe_kernels.beam import ancestry
from chemscribe_kernels.cuda_attention import THREADS, attend, copy_rows

Int32s = NDArray[np.int32]

_FIRST_POOL_SLOTS = 4096


class CudaCaches:
    """The host keeps track of whose slots are whose, and sends each step the lists to attend to."""

    def __init__(
        self,
        lanes: int,
        shape: Shape,
        biases: Biases,
        stream: Any,
        empty: Callable[[int, int], Any],
    ) -> None:
        self._stream, self._empty = stream, empty
        self._heads, self._inner = shape.heads, shape.heads * shape.head_size
        self._pool = cuda.device_array(
            (_FIRST_POOL_SLOTS, 2 * shape.decoder_layers * self._inner), np.float32
        )
        self._free = list(range(_FIRST_POOL_SLOTS))
        self._sources = np.zeros((lanes, MAX_SOURCE_TOKENS), np.int32)
        self._lengths = np.zeros(lanes, np.int32)
        self._nodes = np.full((lanes, 1 + MAX_BEAMS * MAX_OUTPUT_TOKENS), -1, np.int32)
        self._everything = cuda.to_device(np.arange(MAX_SOURCE_TOKENS, dtype=np.int32)[None])
        # The kernel takes every bias by signed offset, as the encoder's is.
        backward = np.concatenate([biases.decoder[:, ::-1], biases.decoder[:, 1:]], axis=1)
        tables = (biases.encoder, backward, np.zeros((shape.heads, 1), np.float32))
        self._encoder_bias, self._own_bias, self._no_bias = (
            cuda.to_device(np.array(t)) for t in tables
        )

    def _send(self, array: Any) -> Any:
        return cuda.to_device(np.ascontiguousarray(array, np.int32), stream=self._stream)

    def _take(self, count: int) -> list[int]:
        while len(self._free) < count:
            old, size = self._pool, len(self._pool)
            self._pool = cuda.device_array((2 * size, old.shape[1]), np.float32)
            self._pool[:size].copy_to_device(old, stream=self._stream)
            self._stream.synchronize()
            self._free += range(size, 2 * size)
        return [self._free.pop() for _ in range(count)]

    def _attend(self, x: Any, memory: Any, column: int, lists: Any, plan: Any, bias: Any) -> Any:
        out = self._empty(len(x), self._inner)
        attend[(len(x), self._heads), THREADS, self._stream](
            x, memory, column, lists, plan, bias, out
        )
        return out

    def attend_all(self, qkv: Any) -> Any:
        count = len(qkv)
        plan = self._send([np.zeros(count), np.full(count, count), np.arange(count)])
        return self._attend(qkv, qkv, self._inner, self._everything, plan, self._encoder_bias)

    def open(self, lane: int, memory: Any, nodes: int) -> None:
        slots = self._take(len(memory))
        self._sources[lane, : len(slots)], self._lengths[lane] = slots, len(slots)
        copy_rows[len(slots), THREADS, self._stream](memory, 0, self._pool, 0, self._send(slots))

    def begin_step(self, rows: Int32s, parents: Int32s) -> None:
        lanes, order = rows[0], np.arange(rows.shape[1])
        self._nodes[lanes, rows[1]] = slots = self._take(len(lanes))
        paths, depths = ancestry(rows, parents)
        lengths = self._lengths[lanes]
        self._written = self._send(slots)
        self._own = (
            self._send(self._nodes[lanes[:, None], paths]),
            self._send([order, depths, depths - 1]),
        )
        self._cross = (
            self._send(self._sources[lanes, : lengths.max()]),
            self._send([order, lengths, order]),
        )

    def attend(self, x: Any, layer: int, own: bool) -> Any:
        column = 2 * layer * self._inner
        if not own:
            return self._attend(x, self._pool, column, *self._cross, self._no_bias)
        copy_rows[len(x), THREADS, self._stream](x, self._inner, self._pool, column, self._written)
        return self._attend(x, self._pool, column, *self._own, self._own_bias)

    def release(self, lane: int) -> None:
        nodes = self._nodes[lane]
        self._free += (
            self._sources[lane, : self._lengths[lane]].tolist() + nodes[nodes >= 0].tolist()
        )
        nodes[:], self._lengths[lane] = -1, 0
