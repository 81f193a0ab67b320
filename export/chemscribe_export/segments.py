"""A model cut at its attentions: the one definition that every graph and kernel follows."""

from dataclasses import dataclass

import numpy as np

from chemscribe_export.checkpoint import Floats
from chemscribe_kernels import int8_weights
from chemscribe_kernels.int8_tile import CHUNK


@dataclass
class FeedForward:
    """`down(relu(up(x)))`, or when gated, `down(gelu(a) * b)` where `up(x)` is `[a, b]`."""

    gain: Floats
    up: Floats
    down: Floats


@dataclass
class Segment:
    """Everything between two attentions. Matrices are [inputs, outputs]; None skips a step.

    x += attended @ output
    x += feed_forward(rms_norm(x))
    out = (rms_norm(x) * gain) @ projection
    """

    output: Floats | None
    feed_forward: FeedForward | None
    gain: Floats
    projection: Floats | None


def pack(segment: Segment, gated: bool) -> dict[str, np.ndarray] | None:
    """The arguments of `chemscribe_kernels.dense.segment`, or None if the sizes do not suit it."""
    feed = segment.feed_forward
    matrices = {"output": segment.output, "projection": segment.projection}
    matrices |= {"up": feed.up if feed else None, "down": feed.down if feed else None}
    packed: dict[str, np.ndarray] = {"gain": segment.gain}
    packed["feed_gain"] = feed.gain if feed else np.empty(0, np.float32)
    for name, matrix in matrices.items():
        if matrix is None:
            packed[name] = np.empty((0, CHUNK), np.int8)
        elif int8_weights.packable(*matrix.shape):
            sparse = name == "down" and not gated
            layout = int8_weights.pack_rows if sparse else int8_weights.pack_panels
            packed[name] = layout(*int8_weights.quantise(matrix))
        else:
            return None
    return packed
