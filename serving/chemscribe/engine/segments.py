"""Run a model's segments: on ONNX Runtime, or for int8 on x86, on the fused kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from safetensors import safe_open

from chemscribe.engine.device import Buffer, Device
from chemscribe_export.folder import ModelFolder
from chemscribe_kernels import dense
from chemscribe_kernels.int8_tile import INSTRUCTION_SET, LINE

# (residual stream, attention's output) -> (residual stream, projection). May overwrite the first.
Segment = Callable[[Buffer, Buffer], tuple[Buffer, Buffer]]

_PACKED = "int8/packed.safetensors"
_PARTS = ("output", "feed_gain", "up", "down", "gain", "projection")


def load_segments(
    folder: ModelFolder, precision: str, names: list[str], device: Device
) -> list[Segment]:
    if precision == "int8" and INSTRUCTION_SET != "portable" and folder.has(_PACKED):
        weights = _read_aligned(folder)
        return [_fused(folder, [weights[f"{name}.{part}"] for part in _PARTS]) for name in names]
    from chemscribe.engine.graph import Graph

    return [Graph(folder, f"{precision.removesuffix('-onnx')}/{name}", device) for name in names]


def _read_aligned(folder: ModelFolder) -> dict[str, np.ndarray]:
    """All weights in one block, which NumPy puts on huge pages, each starting on a cache line."""
    path = folder.file(_PACKED)
    weights = {}
    with safe_open(path, "np") as file:
        names = file.keys()
        block = np.empty(path.stat().st_size + LINE * (len(names) + 1), np.uint8)
        offset = -block.ctypes.data % LINE
        for name in names:
            stored = file.get_tensor(name)
            weights[name] = np.ndarray(stored.shape, stored.dtype, block, offset)
            weights[name][...] = stored
            offset += stored.nbytes + -stored.nbytes % LINE
    return weights


def _fused(folder: ModelFolder, weights: list[np.ndarray]) -> Segment:
    constants: tuple[Any, ...] = (*weights, folder.shape.gated, folder.shape.epsilon)
    return lambda x, attended: (x, dense.segment(x, attended, *constants))
