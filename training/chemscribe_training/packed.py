"""The loss of a PEFT T5 on examples laid end to end.

Transformers' own forward pass pads a batch to its longest example, which doubles the work on a
CPU. This walks the same modules without padding; a test holds the two equal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from torch.nn import functional

from chemscribe.tasks.transcribe.labels import LABELS
from chemscribe_training.examples import Example

# The unconstrained half of the loss runs over the batch's tokens and this many of T5's commonest.
_COMMON_TOKENS = 1024
_TAG_CLASSES = (1 + len(LABELS), 1 + len(LABELS), 2)
_TAG_WEIGHT = 0.5


class PackedLoss(torch.nn.Module):
    """Three terms: the softmax over the tokens that the constraint allows; an unconstrained one,
    so that the result also runs as a plain checkpoint; and a tag for each source token, which
    teaches the encoder directly and is thrown away afterwards."""

    def __init__(self, model: PeftModel) -> None:
        super().__init__()
        self.t5: Any = model.get_base_model()
        self.tagger = torch.nn.Linear(self.t5.config.d_model, sum(_TAG_CLASSES))
        torch.nn.init.zeros_(self.tagger.weight)

    def forward(self, examples: list[Example]) -> Tensor:
        """The three terms, each summed over tokens."""
        encoded, decoded = self.hidden_states(examples)
        targets = np.concatenate([example.target for example in examples])
        allowed = [tokens for example in examples for tokens in example.allowed]
        sources = [example.source for example in examples]
        vocabulary = np.unique(np.concatenate([np.arange(_COMMON_TOKENS), *sources, *allowed]))
        mask = np.full((len(targets), len(vocabulary)), -np.inf, np.float32)
        rows = np.repeat(np.arange(len(targets)), [len(tokens) for tokens in allowed])
        mask[rows, np.searchsorted(vocabulary, np.concatenate(allowed))] = 0
        logits = decoded @ _rows(self.t5.lm_head, self._tensor(vocabulary)).T
        gold = self._tensor(np.searchsorted(vocabulary, targets))
        tags = self._tensor(np.concatenate([example.tags for example in examples], axis=1))
        guesses = self.tagger(functional.rms_norm(encoded, encoded.shape[1:])).split(
            _TAG_CLASSES, 1
        )
        tagging = torch.stack([_cross_entropy(*pair) for pair in zip(guesses, tags, strict=True)])
        return torch.stack(
            [
                _cross_entropy(logits + self._tensor(mask), gold),
                _cross_entropy(logits, gold),
                _TAG_WEIGHT * tagging.sum(),
            ]
        )

    def hidden_states(self, examples: list[Example]) -> tuple[Tensor, Tensor]:
        """The encoder's output, and the decoder's as the head takes it."""
        config = self.t5.config
        sources = [example.source for example in examples]
        inputs = [[config.decoder_start_token_id, *example.target[:-1]] for example in examples]
        encoded = self._stack(self.t5.encoder, sources, None)
        decoded = self._stack(self.t5.decoder, inputs, (encoded, [len(s) for s in sources]))
        return encoded, decoded * (config.d_model**-0.5 if config.scale_decoder_outputs else 1)

    def _tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.tagger.weight.device)

    def _stack(
        self, stack: Any, tokens: list[list[int]], memory: tuple[Tensor, list[int]] | None
    ) -> Tensor:
        lengths = [len(sequence) for sequence in tokens]
        longest = max(lengths)
        bias = stack.block[0].layer[0].SelfAttention.compute_bias(longest, longest)[0].contiguous()
        if memory:
            bias = bias + torch.full_like(bias[0], -torch.inf).triu(1)
        x = _rows(stack.embed_tokens, self._tensor(np.concatenate(tokens)))
        for block in stack.block:
            first, *cross, last = block.layer
            normed = first.layer_norm(x)
            x = x + _attention(first.SelfAttention, (normed, lengths), (normed, lengths), bias)
            if memory:
                queries = (cross[0].layer_norm(x), lengths)
                x = x + _attention(cross[0].EncDecAttention, queries, memory, None)
            x = x + _feed_forward(last.DenseReluDense, last.layer_norm(x))
        return stack.final_layer_norm(x)  # type: ignore[no-any-return]


def _cross_entropy(logits: Tensor, gold: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), gold, reduction="sum")


def _rows(table: Any, tokens: Tensor) -> Tensor:
    """Rows of an embedding or the head, without the copy of the whole table that PEFT makes."""
    if not hasattr(table, "token_adapter"):
        return table.weight[tokens]  # type: ignore[no-any-return]
    adapter = table.token_adapter
    chosen = tokens[:, None] == torch.tensor(adapter.token_indices["default"], device=tokens.device)
    frozen = adapter.base_layer.weight[tokens] * ~chosen.any(1, keepdim=True)
    return frozen + chosen.float() @ adapter.trainable_tokens_delta["default"]  # type: ignore[no-any-return]


def _linear(layer: Any, x: Tensor) -> Tensor:
    low = x @ layer.lora_A["default"].weight.T
    frozen: Tensor = layer.base_layer(x)
    return frozen.addmm_(low, layer.lora_B["default"].weight.T)


def _feed_forward(dense: Any, x: Tensor) -> Tensor:
    activation: Callable[[Tensor], Tensor] = dense.act
    if hasattr(dense, "wi"):
        return _linear(dense.wo, activation(_linear(dense.wi, x)))
    return _linear(dense.wo, activation(_linear(dense.wi_0, x)) * _linear(dense.wi_1, x))


def _attention(
    layer: Any,
    queries: tuple[Tensor, list[int]],
    memory: tuple[Tensor, list[int]],
    bias: Tensor | None,
) -> Tensor:
    def heads(projection: Any, x: Tensor, lengths: list[int]) -> list[Tensor]:
        rows = _linear(projection, x).view(len(x), layer.n_heads, -1)
        return [part.transpose(0, 1) for part in rows.split(lengths)]

    mixed = []
    for q, k, v in zip(
        heads(layer.q, *queries), heads(layer.k, *memory), heads(layer.v, *memory), strict=True
    ):
        scores = q @ k.mT
        if bias is not None:
            scores += bias[:, : q.shape[1], : k.shape[1]]
        mixed.append((scores.softmax(-1) @ v).transpose(0, 1))
    return _linear(layer.o, torch.cat(mixed).flatten(1))
