"""Put a trainable adapter on a Transformers T5 with PEFT, and save it in PEFT's format."""

from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import Linear as LoraLinear
from safetensors.torch import load_file, save_file
from transformers import T5ForConditionalGeneration


def load_untied(base: Path) -> T5ForConditionalGeneration:
    """A T5 whose output head is its own matrix, so that labels have an input and an output row."""
    model = T5ForConditionalGeneration.from_pretrained(base)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    model.config.tie_word_embeddings = False
    return model


def attach(model: T5ForConditionalGeneration, rank: int, labels: dict[int, list[int]]) -> PeftModel:
    """LoRA on every linear layer, trainable layer norms, and trainable rows for the labels.

    `labels` maps each label token to the tokens of its words, whose mean row it starts from.
    """
    with torch.no_grad():
        for table in (model.decoder.embed_tokens.weight, model.lm_head.weight):
            for token, words in labels.items():
                table[token] = table[words].sum(0) / len(words) ** 0.5
    config = LoraConfig(
        task_type="SEQ_2_SEQ_LM",
        r=rank,
        lora_alpha=rank,
        target_modules=r".*\.(q|k|v|o|wi|wi_0|wi_1|wo)",
        modules_to_save=["layer_norm"],
        trainable_token_indices={"decoder.embed_tokens": list(labels), "lm_head": list(labels)},
    )
    adapted = get_peft_model(model, config)
    assert isinstance(adapted, PeftModel)
    return adapted


def step_sizes(model: PeftModel) -> dict[torch.nn.Parameter, torch.Tensor]:
    """The unit in which each parameter moves. T5's weights differ a hundredfold in scale, so one
    learning rate suits them only when it is relative to the weights that it changes."""
    sizes = {}
    for module in model.modules():
        if isinstance(module, LoraLinear):
            down, up = module.lora_A["default"].weight, module.lora_B["default"].weight
            sizes[down] = torch.ones((), device=down.device)
            sizes[up] = module.weight.std() * (down.shape[1] / down.shape[0]) ** 0.5
    for name, parameter in model.named_parameters():
        if parameter.requires_grad and parameter not in sizes:
            weights = parameter.detach()
            sizes[parameter] = weights.abs() if "layer_norm" in name else 4 * weights.std()
    return sizes


def save(model: PeftModel, folder: Path, base: str, revision: str | None) -> None:
    """Weights are stored in float16, which halves the wheel."""
    config = model.peft_config["default"]
    config.base_model_name_or_path, config.revision = base, revision
    model.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink()
    path = folder / "adapter_model.safetensors"
    save_file({name: w.half() for name, w in load_file(path).items()}, path, {"format": "pt"})
