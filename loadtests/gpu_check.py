"""On a machine with a GPU: check the CUDA kernels and whole answers against the CPU, and time both.

    python loadtests/gpu_check.py --input dev_inp.txt [--device tensorrt] [--precision bf16]

Without --input it checks only the kernels, on random weights, and needs no model.
"""

import argparse
import json
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda

import chemscribe
from chemscribe.engine.cache import Biases, HostCaches
from chemscribe.engine.cuda import CudaDevice
from chemscribe.files import read_lines
from chemscribe_export.folder import Shape

_T5_SMALL = Shape(6, 6, 8, 64, False, 1e-6, 0, 1)
_KERNEL_TOLERANCE = 1e-4
# SeqMatch-A between the GPU's answers and those of fp32 on the CPU.
_AGREEMENT = {"fp32": 99.5, "bf16": 96.0}


def kernel_error(device: CudaDevice, shape: Shape, lengths: list[int], steps: int) -> float:
    """The largest difference between the CUDA kernels and their CPU twins, over a random search."""
    random, inner = np.random.default_rng(0), shape.heads * shape.head_size

    def normal(*size: int) -> Any:
        return random.normal(0, 0.5, size).astype(np.float32)

    biases = Biases(normal(shape.heads, 9), normal(shape.heads, 3))
    host, gpu = (
        HostCaches(device.lanes, shape, biases, np.float32),
        device.new_caches(shape, biases, False),
    )
    qkv = normal(max(lengths), 3 * inner)
    errors = [host.attend_all(qkv) - device.download(gpu.attend_all(device.upload(qkv)))]
    for lane, length in enumerate(lengths):
        memory = normal(length, 2 * shape.decoder_layers * inner)
        host.open(lane, memory, steps)
        gpu.open(lane, device.upload(memory), steps)
    parents = np.maximum(
        np.arange(steps) - random.integers(1, 3, (len(lengths), steps)), -1
    ).astype(np.int32)
    for node in range(steps):
        rows = np.array([range(len(lengths)), [node] * len(lengths)], np.int32)
        host.begin_step(rows, parents)
        gpu.begin_step(rows, parents)
        for layer in range(shape.decoder_layers):
            for own in (True, False):
                x = normal(len(lengths), 3 * inner if own else inner)
                errors.append(
                    host.attend(x, layer, own)
                    - device.download(gpu.attend(device.upload(x), layer, own))
                )
    return float(np.max([np.abs(error).max() for error in errors]))


def _microseconds(launch: Callable[[], object], repeats: int = 200) -> float:
    launch()
    cuda.synchronize()
    started = time.perf_counter()
    for _ in range(repeats):
        launch()
    cuda.synchronize()
    return 1e6 * (time.perf_counter() - started) / repeats


def time_attention(device: CudaDevice, length: int = 128) -> dict[str, float]:
    """One layer's cross-attention for a full batch, beside PyTorch's if a CUDA build is here."""
    shape, lanes = _T5_SMALL, device.lanes
    inner, table = shape.heads * shape.head_size, np.zeros((shape.heads, 1), np.float32)
    caches = device.new_caches(shape, Biases(table, table), False)
    for lane in range(lanes):
        caches.open(
            lane, device.upload(np.ones((length, 2 * shape.decoder_layers * inner), np.float32)), 1
        )
    caches.begin_step(
        np.array([range(lanes), [0] * lanes], np.int32), np.full((lanes, 1), -1, np.int32)
    )
    x = cuda.to_device(np.ones((lanes, inner), np.float32))
    ours = _microseconds(lambda: caches.attend(x, 0, False))
    report = {"attention_us": ours, "attention_gb_per_s": 8 * lanes * length * inner / ours / 1000}
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            q, k, v = (
                torch.ones(lanes, shape.heads, n, shape.head_size, device="cuda")
                for n in (1, length, length)
            )
            report["sdpa_us"] = _microseconds(
                lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v)
            )
    return report


def _transcribe(texts: list[str], device: str, precision: str) -> tuple[list[str], float]:
    with chemscribe.ChemScribe(device=device, precision=precision) as scribe:
        scribe.transcribe(texts[:2])
        started = time.perf_counter()
        notations = [result.notation for result in scribe.transcribe(texts)]
        return notations, len(texts) / (time.perf_counter() - started)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--input", type=Path, help="one procedure a line")
    parser.add_argument("--device", choices=("cuda", "tensorrt"), default="cuda")
    parser.add_argument("--precision", choices=list(_AGREEMENT), default="fp32")
    arguments = parser.parse_args()
    if not cuda.is_available():
        parser.exit(1, "Numba finds no GPU; docs/gpu.md says what to install.\n")
    device = CudaDevice("cuda", False, Path())
    report = {"kernel_error": kernel_error(device, _T5_SMALL, [1, 63, 64, 200, 1024] * 4, 40)}
    passed = report["kernel_error"] < _KERNEL_TOLERANCE
    report |= time_attention(device)
    if arguments.input:
        texts = [line for line in read_lines(arguments.input) if line.strip()]
        ours, report["paragraphs_per_s"] = _transcribe(texts, arguments.device, arguments.precision)
        exact, report["cpu_fp32_paragraphs_per_s"] = _transcribe(texts, "cpu", "fp32")
        report["cpu_int8_paragraphs_per_s"] = _transcribe(texts, "cpu", "int8")[1]
        report["agreement"] = chemscribe.score(ours, exact).seqmatch_a
        passed = passed and report["agreement"] >= _AGREEMENT[arguments.precision]
    print(json.dumps(report | {"passed": passed}))
    return int(not passed)


if __name__ == "__main__":
    raise SystemExit(main())
