import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import chemscribe
from chemscribe_export import build
from chemscribe_export.checkpoint import load_checkpoint
from chemscribe_export.store import ADAPTERS, Origin
from samples import EXAMPLE

BUNDLED = ADAPTERS / "transcribe"


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    path.write_bytes(content)


def test_every_graph_is_valid_and_uses_standard_operators(exported):
    paths = list(exported.glob("*/*.onnx"))
    assert len(paths) == 3 * (7 + 13)
    for path in paths:
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}


def test_merging_agrees_with_peft(torch, base):
    from peft import PeftModel

    from chemscribe_training.lora import load_untied

    merged = PeftModel.from_pretrained(load_untied(base), BUNDLED).merge_and_unload().state_dict()
    merged["lm_head.weight"] = merged["lm_head.weight"] * 512**-0.5
    merged["shared.weight"] = merged["decoder.embed_tokens.weight"]
    for name, weights in load_checkpoint(base, BUNDLED).weights.items():
        np.testing.assert_allclose(weights, merged[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_a_folder_gives_the_same_answers(exported, scribe):
    with chemscribe.ChemScribe(exported) as other:
        assert other.transcribe(EXAMPLE) == scribe.transcribe(EXAMPLE)


@pytest.mark.parametrize(
    "name", ["manifest.json", "tokenizer.json", "head.npy", "int8/decoder.3.onnx"]
)
def test_a_damaged_folder_is_refused_by_name(exported, tmp_path, name):
    copy = shutil.copytree(exported, tmp_path / "copy", copy_function=os.link)
    flip_a_byte(copy / name)
    with pytest.raises(chemscribe.ModelError, match=name):
        chemscribe.ChemScribe(copy, precision="int8-onnx")


def test_the_cache_is_built_once_works_offline_and_heals(base, scribe, tmp_path, monkeypatch):
    monkeypatch.setenv("CHEMSCRIBE_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "chemscribe", "transcribe", "--format", "chemtrans"]
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "encoding": "utf-8",
    }
    expected = scribe.transcribe(EXAMPLE).notation + "\n"
    racers = [subprocess.Popen(command, **pipes) for _ in range(2)]
    for racer in racers:
        racer.stdin.write(EXAMPLE), racer.stdin.close()
    assert [racer.stdout.read() for racer in racers] == [expected] * 2
    assert sum("Building" in racer.stderr.read() for racer in racers) == 1
    assert [racer.wait() for racer in racers] == [0, 0]

    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    assert (
        subprocess.check_output(command, input=EXAMPLE, env=offline, encoding="utf-8") == expected
    )
    flip_a_byte(next(tmp_path.glob("cache/*/embedding.npy")))
    with chemscribe.ChemScribe() as healed:
        assert healed.transcribe(EXAMPLE).notation + "\n" == expected


def test_a_failed_build_publishes_nothing(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(build, "build_graph", full)
    with pytest.raises(OSError, match="No space"):
        Origin(BUNDLED).export(tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_export_overwrites_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(chemscribe.ModelError, match="already exists"):
        Origin(BUNDLED).export(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_adapter_for_another_base_is_refused(tiny_base):
    with pytest.raises(chemscribe.ModelError, match="does not fit"):
        load_checkpoint(tiny_base(), BUNDLED)


def test_the_bundled_adapter_pins_its_base(base):
    assert json.loads((BUNDLED / "adapter_config.json").read_text())["revision"] == base.name
