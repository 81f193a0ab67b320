"""As much of the GPU path as runs without a GPU."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

import chemscribe
from chemscribe_export.build import build
from chemscribe_export.checkpoint import load_checkpoint
from conftest import missing

# Each is marked as supported in docs/operators.md of onnx/onnx-tensorrt, and MatMul also in BF16.
TENSORRT_OPERATORS = {
    "Add",
    "Cast",
    "Div",
    "Identity",
    "MatMul",
    "Mul",
    "ReduceMean",
    "Relu",
    "Sigmoid",
    "Sqrt",
}


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tiny_gated(tiny_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    changes = {"feed_forward_proj": "gated-gelu", "num_heads": 1, "num_layers": 1, "vocab_size": 64}
    build(load_checkpoint(tiny_base(**changes), None), "test", folder)
    return folder


def test_the_kernels_and_the_whole_path_in_the_simulator(tiny_gated):
    here = Path(__file__).parent
    settings = {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(here.parent / "loadtests")}
    assert python(here / "simulated_gpu.py", tiny_gated, **settings) == "checked\n"


def test_the_kernels_compile_to_ptx_without_doubles():
    if not find_spec("numba_cuda"):
        missing("the 'gpu' extra")
    script = """
from numba import cuda, float32, int32, int64
from chemscribe_kernels.cuda_attention import attend, copy_rows
f, i = float32[:, ::1], int32[:, ::1]
for kernel, types in ((attend, (f, f, int64, i, i, f, f)), (copy_rows, (f, int64, f, int64, int32[::1]))):
    print(cuda.compile_ptx(kernel.py_func, types, cc=(8, 0))[0])
"""
    ptx = python("-c", script)
    assert ptx.count(".entry") == 2 and "bar.sync" in ptx and ".f64" not in ptx


def test_float_graphs_use_only_what_tensorrt_supports(exported, tiny_gated):
    paths = [
        path
        for folder in (exported, tiny_gated)
        for kind in ("fp32", "bf16")
        for path in folder.glob(f"{kind}/*.onnx")
    ]
    assert {
        node.op_type for path in paths for node in onnx.load(path).graph.node
    } == TENSORRT_OPERATORS


def test_bf16_graphs_stay_near_fp32(tiny_gated):
    """On ONNX's reference evaluator: the CPU provider has no bf16 product."""
    inputs = dict(
        zip(
            ("x", "attended"),
            np.random.default_rng(0).normal(size=(2, 5, 64)).astype(np.float32),
            strict=True,
        )
    )
    exact, rounded = (
        ReferenceEvaluator(str(tiny_gated / kind / "decoder.2.onnx")).run(["out"], inputs)[0]
        for kind in ("fp32", "bf16")
    )
    assert 0 < np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact)


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has GPU providers"
)
class TestWithoutAGpu:
    @pytest.mark.parametrize("device", ["cuda", "tensorrt"])
    def test_asking_for_one_says_what_is_missing(self, device):
        with pytest.raises(
            chemscribe.ChemScribeError, match=f"cannot use {device}.*onnxruntime-gpu"
        ):
            chemscribe.ChemScribe(device=device)

    @pytest.mark.filterwarnings("ignore:Specified provider")
    def test_a_provider_that_does_not_load_is_no_silent_fall_back(self, tiny_gated):
        from chemscribe.engine.device import Device
        from chemscribe.engine.graph import Graph
        from chemscribe_export.folder import ModelFolder

        device = Device()
        device.provider = lambda *_: ("CUDAExecutionProvider", {})
        with pytest.raises(chemscribe.ChemScribeError, match="CUDAExecutionProvider"):
            Graph(ModelFolder(tiny_gated), "fp32/encoder.0", device)
