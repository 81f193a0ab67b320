"""With constraints off, in fp32, the engine gives the tokens that Transformers gives."""

from contextlib import closing

import numpy as np
import pytest

from chemscribe.engine.device import Device
from chemscribe.engine.engine import Engine
from chemscribe.engine.options import Options
from chemscribe.engine.request import Request
from chemscribe.engine.t5 import T5Runner
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.words import split_words
from chemscribe_export.build import build
from chemscribe_export.checkpoint import load_checkpoint
from chemscribe_export.folder import ModelFolder
from samples import PROCEDURES


def run(folder, precision, sources, beams, max_tokens):
    runner = T5Runner(ModelFolder(folder), precision, Device())
    with closing(Engine(runner, np.zeros((1, 4), np.int64), "test", Options())) as engine:
        requests = [
            Request(np.array([s, s], np.int32), max_tokens, beams, constrained=False)
            for s in sources
        ]
        return [future.result() for future in engine.submit(requests)]


def assert_parity(torch, checkpoint, folder, sources, widths, max_tokens):
    from transformers import T5ForConditionalGeneration

    model = T5ForConditionalGeneration.from_pretrained(checkpoint)
    outputs = []
    for beams in widths:
        for source, ours in zip(
            sources, run(folder, "fp32", sources, beams, max_tokens), strict=True
        ):
            inputs = torch.tensor([source])
            theirs = model.generate(
                inputs,
                attention_mask=torch.ones_like(inputs),
                num_beams=beams,
                max_new_tokens=max_tokens,
            )
            assert ours.tokens == theirs[0, 1:].tolist()
            with torch.no_grad():
                logits = model(inputs, decoder_input_ids=theirs[:, :-1]).logits[0]
            expected = logits.log_softmax(1).gather(1, theirs[0, 1:, None])[:, 0]
            np.testing.assert_allclose(ours.log_probabilities, expected, atol=2e-3)
            outputs.append(ours)
    return outputs


def test_the_trained_model(torch, exported):
    tokenizer = WordTokenizer(exported / "tokenizer.json")
    sources = [tokenizer.encode(split_words(text)).tokens for text in PROCEDURES[:4]]
    outputs = assert_parity(torch, exported / "huggingface", exported, sources, (1, 3), 150)
    assert all(output.complete for output in outputs)


@pytest.mark.parametrize(
    "changes",
    [
        {"num_layers": 3, "num_decoder_layers": 2},
        {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_heads": 3},
        {
            "d_model": 32,
            "d_kv": 8,
            "d_ff": 40,
            "relative_attention_num_buckets": 8,
            "relative_attention_max_distance": 20,
        },
    ],
    ids=["relu", "gated", "odd-sizes"],
)
def test_other_shapes(torch, tiny_base, tmp_path, changes):
    """A tiny vocabulary with a flat head makes beams end, tie up and overtake one another."""
    checkpoint = load_checkpoint(tiny_base(vocab_size=12, **changes), None)
    random = np.random.default_rng(0)
    checkpoint.weights["lm_head.weight"] = random.normal(
        0, 0.2, checkpoint.weights["lm_head.weight"].shape
    ).astype(np.float32)
    plain, folder = tmp_path / "plain", tmp_path / "model"
    plain.mkdir(), folder.mkdir()
    checkpoint.save(plain)
    build(checkpoint, "test", folder)
    sources = [random.integers(2, 12, length).tolist() for length in (1, 5, 17, 33, 150)]
    outputs = assert_parity(torch, plain, folder, sources, (1, 2, 5), 16)
    assert len({tuple(output.tokens) for output in outputs}) > 3
    exact = [o.log_probabilities for o in run(folder, "fp32", sources, 1, 1)]
    for precision in ("int8", "int8-onnx"):
        np.testing.assert_allclose(
            [o.log_probabilities for o in run(folder, precision, sources, 1, 1)], exact, atol=0.1
        )
