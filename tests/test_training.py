import json
from dataclasses import replace
from random import Random

import pytest

import chemscribe
from chemscribe.chemistry import notation
from chemscribe.cli.main import main
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.result import to_steps
from chemscribe_training.chemtrans import read_split
from chemscribe_training.examples import TranscribeExamples
from chemscribe_training.grounding import ground
from chemscribe_training.recipe import Recipe
from chemscribe_training.synthetic import Writer
from samples import assert_grounded, types


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for split in ("train", "dev"):
        (folder / f"{split}_inp.txt").write_text(
            "The mixture is filtered.\nIt is washed with water.\n" * 12
        )
        (folder / f"{split}_out.txt").write_text(
            "[ filter ] N/A: filtered. &\n[ wash ] reagent: ( name: water. & ) &\n" * 12
        )
    return folder


def test_targets_keep_nearly_all_of_the_gold(data):
    pairs = read_split(data, "dev")
    passages = [ground(text, notation.parse(gold)) for text, gold in pairs]
    kept = [notation.write(to_steps(passage.words, passage.marks)) for passage in passages]
    assert chemscribe.score(kept, [gold for _, gold in pairs]).seqmatch_a > 98


def test_every_template_value_is_in_its_text():
    writer = Writer(["benzyl bromide", "4-(trifluoromethyl)aniline"], Random(0))
    for _ in range(300):
        text, steps = writer.procedure()
        assert len(ground(text, steps).marks) == sum(
            1 + len(step.all_arguments()) for step in steps
        ), text


@pytest.mark.parametrize(
    "changes", [{}, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}]
)
def test_the_packed_pass_is_transformers_own_and_int8_stays_near_it(
    torch, tiny_base, corpus, changes
):
    from chemscribe_training import lora
    from chemscribe_training.frozen import freeze_in_int8
    from chemscribe_training.packed import PackedLoss

    base = tiny_base(**changes)
    source = TranscribeExamples(corpus, WordTokenizer(base / "tokenizer.json"))
    examples = [source.encode(passage) for passage in source.epoch(0)[:8]]
    model = lora.attach(lora.load_untied(base), 4, {token: [5] for token in range(32050, 32100)})
    parameters = list(lora.step_sizes(model))
    for parameter in parameters:
        parameter.data += 0.02 * torch.randn_like(parameter)
    loss = PackedLoss(model)
    expected = [
        model(input_ids=torch.tensor([e.source]), labels=torch.tensor([e.target])).logits[0]
        for e in examples
    ]
    torch.testing.assert_close(
        loss.t5.lm_head(loss.hidden_states(examples)[1]), torch.cat(expected), atol=1e-3, rtol=1e-3
    )

    def gradient():
        return torch.cat(
            [g.flatten() for g in torch.autograd.grad(loss(examples).sum(), parameters)]
        )

    exact = gradient()
    freeze_in_int8(model)
    assert torch.cosine_similarity(exact, gradient(), 0) > 0.98


def test_a_resumed_run_ends_where_an_unbroken_one_does(
    torch, tiny_base, corpus, tmp_path, monkeypatch
):
    from chemscribe_training import trainer

    recipe = Recipe(base=str(tiny_base()), epochs=1.5, rank=4, batch=8)

    def start(name, recipe=recipe):
        return trainer.Trainer(corpus, tmp_path / name, recipe, "cpu", 2)

    start("whole").run()
    save = trainer.Trainer._save

    def save_and_stop(self):
        save(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_SAVE_EVERY", 3)
        patch.setattr(trainer.Trainer, "_save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            start("broken").run()
    whole, broken = (
        tmp_path / name / "adapter/adapter_model.safetensors" for name in ("whole", "broken")
    )
    assert whole.read_bytes() != broken.read_bytes()
    start("broken").run()
    assert whole.read_bytes() == broken.read_bytes()
    with pytest.raises(chemscribe.InputError, match="rank 4, not 8"):
        start("broken", replace(recipe, rank=8))


def test_train_then_evaluate(torch, tiny_base, corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CHEMSCRIBE_CACHE", str(tmp_path / "cache"))
    common, adapter = ["transcribe", "--data", str(corpus)], tmp_path / "adapter"
    options = [
        "--base",
        str(tiny_base()),
        "--epochs",
        "12",
        "--batch",
        "4",
        "--learning-rate",
        "0.01",
        "--rank",
        "8",
    ]
    assert main(["train", *common, "--output", str(tmp_path), *options]) == 0
    capsys.readouterr()
    assert main(["evaluate", *common, "--model", str(adapter), "--format", "json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["seqmatch_a"], report["paragraphs"], report["values_not_in_the_input"]) == (
        100,
        24,
        0,
    )
    with chemscribe.ChemScribe(adapter) as scribe:
        result = scribe.transcribe("It is washed with water.")
    assert types(result) == ["wash"]
    assert_grounded("It is washed with water.", result)
