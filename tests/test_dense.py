import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from chemscribe_export.segments import FeedForward, Segment, pack
from chemscribe_kernels import dense
from chemscribe_kernels.int8_weights import pack_panels, pack_rows, quantise


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(12))
def test_matmul_is_the_exact_integer_product(seed):
    random = np.random.default_rng(seed)
    rows, depth, width = seed + 1, 64 * random.integers(1, 4), 64 * random.integers(1, 4)
    x, weights = normal(random, rows, depth), normal(random, depth, width)
    if seed % 3 == 1:  # The worst case for 16-bit sums: every product large and of one sign.
        weights = np.sign(weights)
        x = weights.T[:rows] * np.float32((-1) ** seed)
    elif seed % 3 == 2:
        x, weights = x**7, weights**7
    integers, scales = quantise(weights)
    inputs, row_scales = dense.quantise_rows(x := np.ascontiguousarray(x))
    out = np.ones((rows, width), np.float32)
    dense.matmul(x, pack_panels(integers, scales), out, seed < 6)
    exact = (inputs.astype(np.int64) - 128) @ integers
    assert np.array_equal(
        out, exact.astype(np.float32) * (row_scales[:, None] * scales) + (seed < 6)
    )
    assert np.all(np.abs((inputs - 128.0) * row_scales[:, None] - x) <= 0.501 * row_scales[:, None])


@pytest.mark.parametrize("relu", [True, False])
def test_sparse_matmul(relu):
    random = np.random.default_rng(0)
    hidden = normal(random, 5, 128) * (random.random((5, 128)) < 0.3)
    integers, scales = quantise(normal(random, 128, 192))
    out = np.ones((5, 192), np.float32)
    dense.add_sparse_matmul(hidden, pack_rows(integers, scales), out, relu)
    expected = 1 + (np.maximum(hidden, 0) if relu else hidden) @ (integers * scales)
    np.testing.assert_allclose(out, expected, atol=1e-4)


def run_segment(x, attended, segment, gated):
    x = x.copy()
    return dense.segment(x, attended, **pack(segment, gated), gated=gated, epsilon=1e-6), x


@pytest.fixture(params=[False, True], ids=["relu", "gated"])
def case(request):
    random, gated = np.random.default_rng(1), request.param
    feed = FeedForward(
        normal(random, 64), normal(random, 64, 128 * (1 + gated)) / 8, normal(random, 128, 64) / 8
    )
    segment = Segment(
        normal(random, 128, 64) / 8, feed, normal(random, 64), normal(random, 64, 192)
    )
    return normal(random, 70, 64), normal(random, 70, 128), segment, gated


def test_segment_follows_its_definition(case):
    x, attended, segment, gated = case

    def norm(x, gain):
        return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 1e-6) * gain

    x = x + attended @ segment.output
    hidden = norm(x, segment.feed_forward.gain) @ segment.feed_forward.up
    if gated:
        a, b = np.hsplit(hidden, 2)
        hidden = 0.5 * a * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3))) * b
    x += (hidden if gated else np.maximum(hidden, 0)) @ segment.feed_forward.down
    for ours, exact in zip(
        run_segment(*case), (norm(x, segment.gain) @ segment.projection, x), strict=True
    ):
        assert np.linalg.norm(ours - exact) < 0.04 * np.linalg.norm(exact)


def test_a_row_does_not_depend_on_its_neighbours(case):
    x, attended, segment, gated = case
    x[3, 5] = np.nan
    together = run_segment(*case)[0]
    assert np.isnan(together[3]).all()
    for row in (0, 2, 4, 69):
        alone = run_segment(x[row : row + 1], attended[row : row + 1], segment, gated)[0]
        assert np.array_equal(alone[0], together[row])


def python_on(tmp_path, processor, features, *arguments):
    settings = {
        "NUMBA_CPU_NAME": processor,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_vnni_layout_is_exact_when_emulated(tmp_path):
    assert "12 passed" in python_on(
        tmp_path, "generic", "", "-m", "pytest", __file__, "-k", "exact_integer"
    )


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="compiles for x86")
@pytest.mark.parametrize(
    ("processor", "features", "register"),
    [("icelake-server", "+avx2,+avx512vnni", "zmm"), ("alderlake", "+avx2,+avxvnni", "ymm")],
)
def test_vnni_compiles_to_its_instruction(tmp_path, processor, features, register):
    script = (
        "from chemscribe_kernels.dense import matmul;"
        "matmul.compile('(f4[:, ::1], i1[:, ::1], f4[:, ::1], b1)');"
        "print(*matmul.inspect_asm().values())"
    )
    lines = [
        line
        for line in python_on(tmp_path, processor, features, "-c", script).splitlines()
        if "vpdpbusd" in line
    ]
    assert lines and all(register in line and "rsp" not in line for line in lines)
