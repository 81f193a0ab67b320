"""Where a model's activations and caches live, and what runs its graphs."""

from typing import Any

import numpy as np
from numba import config
from numpy.typing import NDArray

from chemscribe.engine.cache import Biases, Caches, HostCaches
from chemscribe_export.folder import Shape

# float32 [rows, width]: a NumPy array on the host, and a Numba device array on a GPU.
Buffer = Any


class Device:
    """The CPU. `cuda.CudaDevice` overrides what differs on a GPU."""

    # As ONNX Runtime names it when a buffer is bound.
    memory = "cpu"
    # Requests in a worker's batch. Beyond this the weights are read for enough rows at once.
    lanes = 32

    def workers(self, threads: int | None) -> int:
        return int(threads or config.NUMBA_DEFAULT_NUM_THREADS)

    def empty(self, rows: int, width: int) -> Buffer:
        return np.empty((rows, width), np.float32)

    def upload(self, array: NDArray[np.float32]) -> Buffer:
        return array

    def download(self, buffer: Buffer) -> NDArray[np.float32]:
        return np.asarray(buffer)

    def pointer(self, buffer: Buffer) -> int:
        return int(buffer.ctypes.data)

    def provider(self, graph: str, inputs: dict[str, int]) -> tuple[str, dict[str, str]]:
        """ONNX Runtime's provider and its options, for a graph with inputs of these widths."""
        return "CPUExecutionProvider", {}

    def configure(self, session_options: Any, run_options: Any) -> None:
        # The engine has a worker on each core, so a session needs no threads of its own.
        session_options.intra_op_num_threads = 1
        session_options.enable_mem_pattern = session_options.enable_cpu_mem_arena = False

    def new_caches(self, shape: Shape, biases: Biases, int8: bool) -> Caches:
        return HostCaches(self.lanes, shape, biases, np.int8 if int8 else np.float32)
