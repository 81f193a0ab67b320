"""Checks that run under Numba's CUDA simulator, in a process that test_gpu.py starts."""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from chemscribe.engine import cuda_cache
from chemscribe.engine.cuda import CudaDevice
from chemscribe.engine.device import Device
from chemscribe.engine.engine import Engine
from chemscribe.engine.options import Options
from chemscribe.engine.request import Request
from chemscribe.engine.t5 import T5Runner
from chemscribe_export.folder import ModelFolder, Shape
from gpu_check import kernel_error


class SimulatedDevice(CudaDevice):
    """The simulator's arrays are host memory, so the CPU provider can be bound to them."""

    memory, provider, configure = Device.memory, Device.provider, Device.configure

    def pointer(self, buffer):
        return buffer._ary.ctypes.data


def answers(folder, device):
    with closing(
        Engine(
            T5Runner(folder, "fp32", device), np.zeros((1, 4), np.int64), "test", Options(threads=1)
        )
    ) as engine:
        first, second = (
            Request(np.array([s, s], np.int32), 3, beams, False)
            for s, beams in (([5, 7, 1], 2), ([9, 1], 1))
        )
        # The last reuses a lane and its slots.
        return [future.result() for future in engine.submit([first, second])] + [
            engine.submit([second])[0].result()
        ]


cuda_cache._FIRST_POOL_SLOTS = 2  # So that the pool has to grow.
device = SimulatedDevice("cuda", False, Path())
assert kernel_error(device, Shape(1, 2, 2, 64, False, 1e-6, 0, 1), [1, 6], 4) < 1e-5
assert kernel_error(device, Shape(1, 1, 1, 128, False, 1e-6, 0, 1), [66], 1) < 1e-5
folder = ModelFolder(Path(sys.argv[1]))
for ours, expected in zip(answers(folder, device), answers(folder, Device()), strict=True):
    assert ours.tokens == expected.tokens
    np.testing.assert_allclose(ours.log_probabilities, expected.log_probabilities, atol=1e-4)
print("checked")
