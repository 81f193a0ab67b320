"""T5 as segments and tables. Every dimension comes from the checkpoint's config."""

from collections.abc import Iterator

import numpy as np

from chemscribe_export.checkpoint import Checkpoint, Floats
from chemscribe_export.errors import ModelError
from chemscribe_export.folder import Shape
from chemscribe_export.segments import FeedForward, Segment
from chemscribe_kernels.attention import HEAD_MULTIPLE
from chemscribe_kernels.simd import WIDTH


def shape(checkpoint: Checkpoint) -> Shape:
    config = checkpoint.config
    feed_forward = config.get("feed_forward_proj", "relu")
    if feed_forward not in ("relu", "gated-gelu"):
        raise ModelError(f"feed_forward_proj is {feed_forward}; relu and gated-gelu are supported")
    if config["d_model"] % WIDTH:
        raise ModelError(f"d_model must be a multiple of {WIDTH}")
    return Shape(
        encoder_layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        heads=config["num_heads"],
        head_size=config["d_kv"] + -config["d_kv"] % HEAD_MULTIPLE,
        gated=feed_forward != "relu",
        epsilon=config.get("layer_norm_epsilon", 1e-6),
        start_token=config.get("decoder_start_token_id", 0),
        end_token=config.get("eos_token_id", 1),
    )


def segments(checkpoint: Checkpoint) -> Iterator[tuple[str, Segment]]:
    """`encoder.N`, then `decoder.N`. The encoder's last projects every decoder layer's keys and
    values for cross-attention; the decoder's last gives the hidden state that the head takes."""
    weights, sizes = checkpoint.weights, shape(checkpoint)

    def joined(*names: str) -> Floats:
        return np.ascontiguousarray(np.concatenate([weights[f"{n}.weight"] for n in names]).T)

    def padded(matrix: Floats) -> Floats:
        """Zero columns widen each head to the size that the kernels need."""
        size = checkpoint.config["d_kv"]
        heads = matrix.reshape(len(matrix), -1, size)
        return np.pad(heads, ((0, 0), (0, 0), (0, sizes.head_size - size))).reshape(len(matrix), -1)

    def feed_forward(layer: str) -> FeedForward:
        up = [f"{layer}.DenseReluDense.{n}" for n in (("wi_0", "wi_1") if sizes.gated else ("wi",))]
        gain = weights[f"{layer}.layer_norm.weight"]
        return FeedForward(gain, joined(*up), joined(f"{layer}.DenseReluDense.wo"))

    memory = [
        f"decoder.block.{block}.layer.1.EncDecAttention.{part}"
        for block in range(sizes.decoder_layers)
        for part in "kv"
    ]
    own, cross = ("SelfAttention", "qkv"), ("EncDecAttention", "q")
    for stack, blocks, attentions, last in (
        ("encoder", sizes.encoder_layers, [own], padded(joined(*memory))),
        ("decoder", sizes.decoder_layers, [own, cross], None),
    ):
        output, feed = None, None
        for block in range(blocks):
            for i, (attention, parts) in enumerate(attentions):
                layer = f"{stack}.block.{block}.layer.{i}"
                projection = padded(joined(*(f"{layer}.{attention}.{part}" for part in parts)))
                segment = Segment(output, feed, weights[f"{layer}.layer_norm.weight"], projection)
                yield f"{stack}.{block * len(attentions) + i}", segment
                output, feed = padded(weights[f"{layer}.{attention}.o.weight"]).T.copy(), None
            feed = feed_forward(f"{stack}.block.{block}.layer.{len(attentions)}")
        segment = Segment(output, feed, weights[f"{stack}.final_layer_norm.weight"], last)
        yield f"{stack}.{blocks * len(attentions)}", segment


def tables(checkpoint: Checkpoint) -> dict[str, Floats]:
    """The embedding, the head, and the position biases as the attention kernels take them."""
    weights = checkpoint.weights
    reach = checkpoint.config.get("relative_attention_max_distance", 128)
    encoder, decoder = (
        weights[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        for stack in ("encoder", "decoder")
    )
    offsets, half = np.arange(-reach, reach + 1), len(encoder) // 2
    return {
        "embedding": weights["shared.weight"],
        "head": weights["lm_head.weight"],
        "encoder_bias": encoder[_buckets(np.abs(offsets), half, reach) + half * (offsets > 0)].T,
        "decoder_bias": decoder[_buckets(np.arange(reach + 1), len(decoder), reach)].T,
    }


def _buckets(distance: np.ndarray, count: int, reach: int) -> np.ndarray:
    """Half the buckets are exact distances, and the rest widen logarithmically up to `reach`."""
    exact = count // 2
    spread = np.log2(np.maximum(distance, 1) / exact) / np.log2(reach / exact) * (count - exact)
    far = np.minimum(exact + np.floor(spread + 1e-6).astype(int), count - 1)
    return np.where(distance < exact, distance, far)
