"""A GPU: graphs on ONNX Runtime's CUDA or TensorRT provider, and attention in Numba CUDA.

All of it runs on one stream, from one worker, and waits only when a step's result is downloaded.
"""

from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numba import cuda
from numpy.typing import NDArray

from chemscribe.engine.cache import Biases, Caches
from chemscribe.engine.cuda_cache import CudaCaches
from chemscribe.engine.device import Buffer, Device
from chemscribe.engine.request import MAX_SOURCE_TOKENS
from chemscribe.errors import ChemScribeError, InputError
from chemscribe.limits import MAX_BEAMS
from chemscribe_export.folder import Shape

_PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
# No more than four activations are alive at once, so buffers are handed out in turn.
_BUFFERS = 6


def require_gpu(name: str) -> None:
    """Raise an error that says what is missing, unless the device can be used."""
    if _PROVIDERS[name] not in onnxruntime.get_available_providers():
        raise ChemScribeError(
            f"cannot use {name}: this ONNX Runtime has no {_PROVIDERS[name]}. "
            "Replace the onnxruntime package with onnxruntime-gpu, as docs/gpu.md shows."
        )
    if not cuda.is_available():
        raise ChemScribeError(
            f"cannot use {name}: Numba finds no GPU ({cuda.cuda_error() or 'no CUDA compiler'}). "
            "It needs an NVIDIA driver, and ChemScribe's 'gpu' extra."
        )
    _share_one_arena()


@cache
def _share_one_arena() -> None:
    onnxruntime.preload_dlls()
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cuda", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator_v2(
        _PROVIDERS["cuda"], memory, {}, onnxruntime.OrtArenaCfg({})
    )


class CudaDevice(Device):
    memory = "cuda"
    lanes = MAX_SOURCE_TOKENS // MAX_BEAMS

    def __init__(self, name: str, bf16: bool, engine_cache: Path) -> None:
        self._name, self._bf16, self._engine_cache = name, bf16, engine_cache
        self.stream = cuda.stream()
        self._buffers = [cuda.device_array(1, np.float32) for _ in range(_BUFFERS)]
        self._turn = cycle(range(_BUFFERS))

    def workers(self, threads: int | None) -> int:
        if threads not in (None, 1):
            raise InputError("a GPU has one worker; leave threads out")
        return 1

    def empty(self, rows: int, width: int) -> Buffer:
        turn = next(self._turn)
        if len(self._buffers[turn]) < rows * width:
            self.stream.synchronize()  # Work in the stream may still read the old one.
            self._buffers[turn] = cuda.device_array(MAX_SOURCE_TOKENS * width, np.float32)
        return self._buffers[turn][: rows * width].reshape(rows, width)

    def upload(self, array: NDArray[np.float32]) -> Buffer:
        buffer = self.empty(*array.shape)
        buffer.copy_to_device(array, stream=self.stream)
        return buffer

    def download(self, buffer: Buffer) -> NDArray[np.float32]:
        array = buffer.copy_to_host(stream=self.stream)
        self.stream.synchronize()
        return np.asarray(array)

    def pointer(self, buffer: Buffer) -> int:
        return int(buffer.__cuda_array_interface__["data"][0])

    def provider(self, graph: str, inputs: dict[str, int]) -> tuple[str, dict[str, str]]:
        options = {"has_user_compute_stream": "1", "user_compute_stream": str(int(self.stream))}
        if self._name == "cuda":
            return _PROVIDERS["cuda"], options | {"use_tf32": "0"}
        # TensorRT does not notice changed weights, so each graph of each model has its own folder.
        folder = self._engine_cache / graph
        folder.mkdir(parents=True, exist_ok=True)
        for bound, rows in (("min", 1), ("opt", self.lanes), ("max", MAX_SOURCE_TOKENS)):
            shapes = (f"{name}:{rows}x{width}" for name, width in inputs.items())
            options[f"trt_profile_{bound}_shapes"] = ",".join(shapes)
        return _PROVIDERS["tensorrt"], options | {
            "trt_bf16_enable": str(self._bf16),
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(folder),
        }

    def configure(self, session_options: Any, run_options: Any) -> None:
        session_options.intra_op_num_threads = 1
        session_options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session_options.add_session_config_entry("session.use_env_allocators", "1")
        run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def new_caches(self, shape: Shape, biases: Biases, int8: bool) -> Caches:
        return CudaCaches(self.lanes, shape, biases, self.stream, self.empty)
