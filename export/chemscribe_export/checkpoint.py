"""Read a Hugging Face T5 checkpoint, merge a PEFT adapter into it, and write it back."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which some checkpoints use)
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from chemscribe_export.base import TOKENIZER_FILES
from chemscribe_export.errors import ModelError

Floats = NDArray[np.float32]

_EMBEDDING, _HEAD = "shared.weight", "lm_head.weight"
_TOKEN_ROWS = ".token_adapter.trainable_tokens_delta"
_UNSUPPORTED = ("use_dora", "rank_pattern", "alpha_pattern", "lora_bias", "layer_replication")


@dataclass
class Checkpoint:
    """float32 weights, with a head of its own that already holds T5's output scale."""

    folder: Path
    config: dict[str, Any]
    weights: dict[str, Floats]

    def save(self, target: Path) -> None:
        """As a plain checkpoint, which Transformers and other runtimes load."""
        (target / "config.json").write_text(json.dumps(self.config, indent=2))
        save_file(self.weights, target / "model.safetensors", {"format": "pt"})
        for name in TOKENIZER_FILES:
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, target / name)


def _read(path: Path) -> dict[str, Floats]:
    try:
        return {name: w.astype(np.float32, copy=False) for name, w in load_file(path).items()}
    except SafetensorError as error:
        raise ModelError(f"cannot read {path}: {error}") from error


def load_checkpoint(base: Path, adapter: Path | None) -> Checkpoint:
    config = json.loads((base / "config.json").read_bytes())
    if config.get("model_type") != "t5":
        raise ModelError(f"{base} holds a {config.get('model_type')} model; only T5 is supported")
    weights = {n: w for path in base.glob("model*.safetensors") for n, w in _read(path).items()}
    if _EMBEDDING not in weights:
        raise ModelError(f"{base} has no T5 weights in model.safetensors")
    for stack in ("encoder", "decoder"):
        weights.pop(f"{stack}.embed_tokens.weight", None)
    # Early checkpoints carry this table, which T5 never reads.
    weights.pop("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", None)
    weights[_HEAD] = weights.get(_HEAD, weights[_EMBEDDING]).copy()
    if adapter:
        _merge(weights, adapter)
    if config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True)):
        weights[_HEAD] *= np.float32(config["d_model"] ** -0.5)
    config |= {"tie_word_embeddings": False, "scale_decoder_outputs": False}
    config.pop("task_specific_params", None)
    return Checkpoint(base, config, weights)


def _merge(weights: dict[str, Floats], adapter: Path) -> None:
    config = json.loads((adapter / "adapter_config.json").read_bytes())
    if config["peft_type"] != "LORA" or any(config.get(option) for option in _UNSUPPORTED):
        raise ModelError(f"{adapter} must be plain LoRA, without {', '.join(_UNSUPPORTED)}")
    scale = config["lora_alpha"] / config["r"] ** (0.5 if config.get("use_rslora") else 1)
    stored = _read(adapter / "adapter_model.safetensors")
    tensors = {name.removeprefix("base_model.model."): w for name, w in stored.items()}
    for name, tensor in tensors.items():
        try:
            if name.endswith(".lora_A.weight"):
                up = tensors[name.replace(".lora_A.", ".lora_B.")]
                weights[name.replace(".lora_A.", ".")] += np.float32(scale) * (up @ tensor)
            elif name.endswith(_TOKEN_ROWS):
                module = name.removesuffix(_TOKEN_ROWS)
                rows = config["trainable_token_indices"][module]
                weights[_HEAD if module == "lm_head" else _EMBEDDING][rows] = tensor
            elif not name.endswith(".lora_B.weight"):
                weights[name][...] = tensor
        except (KeyError, ValueError, TypeError):
            raise ModelError(f"{adapter} does not fit its base checkpoint at {name}") from None
