"""Which occurrence a value points at."""

import pytest

from chemscribe.chemistry.notation import parse
from chemscribe.engine.request import Output
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.decode import read_marks
from chemscribe.tasks.transcribe.labels import Kind, label_tokens
from chemscribe.tasks.words import split_words
from chemscribe_training.grounding import cut, ground


def places(text, notation):
    return [mark.first for mark in ground(text, parse(notation)).marks if mark.label.takes_value]


@pytest.mark.parametrize(
    ("text", "notation", "expected"),
    [
        (
            "It is filtered and then filtered again.",
            "[ filter ] N/A: filtered & [ filter ] N/A: filtered &",
            [2, 5],
        ),
        (
            "Wash with water (5 mL) and brine (5 mL).",
            "[ wash ] reagent: ( name: water & volume: 5 mL & reagent: ( name: brine & volume: 5 mL &",
            [2, 3, 6, 7],
        ),
        (
            "Wash with 5 mL of water and 5 mL of brine.",
            "[ wash ] reagent: ( name: water & volume: 5 mL & reagent: ( name: brine & volume: 5 mL &",
            [5, 2, 10, 7],
        ),
        (
            "The ether boils. It is cooled. Then 9 mL of ether is added.",
            "[ add ] reagent: ( name: ether & volume: 9 mL &",
            [10, 7],
        ),
    ],
    ids=["in-order", "amount-after", "amount-before", "beside-its-amount"],
)
def test_repeated_words(text, notation, expected):
    assert places(text, notation) == expected


def test_a_quantity_in_one_reagents_brackets_is_not_lent_to_the_next(base):
    tokenizer = WordTokenizer(base / "tokenizer.json")
    tokens = {(label.kind, label.key): token for label, token in label_tokens(tokenizer).items()}
    add, name, mass = (
        tokens[Kind.OPERATION, "add"],
        tokens[Kind.REAGENT_KEY, "name"],
        tokens[Kind.REAGENT_KEY, "mass"],
    )
    words = split_words("Add sodium (5 g) and sulfur.")
    source = tokenizer.encode(words)
    sodium, five, grams, sulfur = (source.tokens[slice(*source.cores[i])] for i in (1, 2, 3, 5))
    written = [
        add,
        name,
        *sodium,
        mass,
        *five,
        *grams,
        name,
        *sulfur,
        mass,
        *five,
        *grams,
        tokenizer.end,
    ]
    labels = {token: label for label, token in label_tokens(tokenizer).items()}
    marks = read_marks(Output(written, [0.0] * len(written), True), source, words, labels)
    assert [mark.label.key for mark in marks] == ["add", "name", "mass", "name"]


def test_gold_that_is_not_in_the_text_is_left_out():
    assert (
        places(
            "Add water.", "[ add ] reagent: ( name: ether & volume: water & [ dry ] N/A: dried &"
        )
        == []
    )


def test_a_step_that_crosses_a_windows_edge_is_split():
    passage = ground(
        "Add water. Add ether.", parse("[ add ] reagent: ( name: water & reagent: ( name: ether &")
    )
    for window in (cut(passage, 0, 2), cut(passage, 2, 4)):
        assert [(m.label.key, m.first) for m in window.marks if m.label.takes_value] == [
            ("name", 1)
        ]
        assert window.marks[0].label.key == "add"
