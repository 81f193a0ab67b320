import numpy as np
import pytest

from chemscribe.engine.cache import Biases, HostCaches
from chemscribe_export.folder import Shape
from chemscribe_kernels.attention import attend_all

HEADS, LAYERS = 3, 2


def attend(q, k, v, bias):
    q, k, v = (x.reshape(len(x), HEADS, -1).swapaxes(0, 1).astype(float) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(1, 2) + bias)
    return (weights / weights.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(q.shape[1], -1)


@pytest.mark.parametrize(("count", "size"), [(1, 64), (3, 64), (16, 128), (17, 64), (50, 64)])
def test_attend_all(count, size):
    random = np.random.default_rng(count)
    qkv = random.normal(0, 0.6, (count, 3 * HEADS * size)).astype(np.float32)
    bias = random.normal(size=(HEADS, 21)).astype(np.float32)
    offsets = np.clip(np.arange(count) - np.arange(count)[:, None], -10, 10) + 10
    np.testing.assert_allclose(
        attend_all(qkv, bias), attend(*np.hsplit(qkv, 3), bias[:, offsets]), atol=2e-5
    )


@pytest.mark.parametrize("size", [64, 128])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.int8, 0.04)])
def test_attend_cached_follows_each_rows_own_source_and_ancestors(size, dtype, tolerance):
    random, inner, nodes = np.random.default_rng(0), HEADS * size, 40
    bias = random.normal(size=(HEADS, 6)).astype(np.float32)
    caches = HostCaches(
        4, Shape(1, LAYERS, HEADS, size, False, 1e-6, 0, 1), Biases(None, bias), dtype
    )
    sources = {3: 1, 0: 16, 2: 37}
    memory = {
        lane: random.normal(0, 0.5, (n, 2 * LAYERS * inner)).astype(np.float32)
        for lane, n in sources.items()
    }
    for lane in sources:
        caches.open(lane, memory[lane], nodes)
    parents = np.maximum(np.arange(nodes) - random.integers(1, 3, (4, nodes)), -1).astype(np.int32)
    history = random.normal(0, 0.5, (nodes, len(sources), 3 * inner)).astype(np.float32)
    for node, x in enumerate(history):
        rows = np.array([list(sources), [node] * len(sources)], np.int32)
        caches.begin_step(rows, parents)
        own, cross = caches.attend(x, 1, True), caches.attend(x[:, :inner].copy(), 1, False)
        for row, lane in enumerate(sources):
            path = [node]
            while parents[lane, path[-1]] >= 0:
                path.append(parents[lane, path[-1]])
            q, k, v = np.hsplit(history[path, row], 3)
            distances = np.minimum(np.arange(len(path)), 5)
            np.testing.assert_allclose(
                own[row], attend(q[:1], k, v, bias[:, None, distances])[0], atol=tolerance
            )
            np.testing.assert_allclose(
                cross[row], attend(q[:1], *np.hsplit(memory[lane], 4)[2:], 0)[0], atol=tolerance
            )
