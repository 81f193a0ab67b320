import json
from difflib import SequenceMatcher
from random import Random

import pytest
from nltk.translate.bleu_score import sentence_bleu

import chemscribe
from chemscribe.chemistry.notation import Step, write
from chemscribe.files import read_lines
from seqmatch_reference import seqmatch

VALUES = [
    "water",
    "water.",
    "sodium chloride",
    "sodium chloride solution",
    "10 mL",
    "100 mL",
    "2:1",
    "a : b",
    "α-pinene oxide",
    "β-pinene oxide",
]


def random_steps(random):
    def arguments():
        return [
            (random.choice(["name", "batch:each", "N/A"]), random.choice(VALUES))
            for _ in range(random.randrange(4))
        ]

    return [
        Step(random.choice(["add", "dry"]), [arguments()], arguments())
        for _ in range(random.randrange(5))
    ]


def test_the_authors_scores_are_reproduced(data):
    records = [json.loads(line) for line in read_lines(data / "chemtrans/seqmatch_golden.jsonl")]
    scores = chemscribe.score([r["predicted"] for r in records], [r["gold"] for r in records])
    assert len(records) == 77
    for record, pair in zip(records, scores.pairs, strict=True):
        assert (pair.seqmatch_a, pair.seqmatch_o) == pytest.approx(
            (record["seqmatch_a"], record["seqmatch_o"]), abs=0.01
        )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_pairs_match_plain_python():
    random = Random(0)
    for _ in range(150):
        gold = random_steps(random) + random_steps(random)
        predicted = gold[random.randrange(2) :] if random.random() < 0.3 else random_steps(random)
        predicted, gold = write(predicted), write(gold)
        scores = chemscribe.score(predicted, gold)
        assert (scores.seqmatch_a, scores.seqmatch_o) == pytest.approx(seqmatch(predicted, gold))
        assert scores.exact_match == 100 * (SequenceMatcher(None, predicted, gold).ratio() > 0.95)
        if predicted and gold:
            for ours, weights in ((scores.bleu2, (0, 1)), (scores.bleu4, (0, 0, 0, 1))):
                assert ours == pytest.approx(
                    100 * sentence_bleu([gold.split()], predicted.split(), weights), abs=1e-6
                )


def test_the_order_of_reagents_does_not_matter():
    random = Random(1)
    for _ in range(50):
        ours, theirs = ([[("name", value)] for value in random.sample(VALUES, 5)] for _ in range(2))
        scores = {
            chemscribe.score(
                write([Step("add", ours[::d])]), write([Step("add", theirs[::-d])])
            ).seqmatch_a
            for d in (1, -1)
        }
        assert len(scores) == 1


def test_errors_by_operation_and_the_alignment():
    predicted = (
        "[ add ] time: 1 h & [ wash ] phase: the solid & [ dry ] N/A: dried & [ dry ] N/A: kept &"
    )
    gold = "[ add ] time: 1 h & [ filter ] N/A: filtered & [ wash ] phase: organic layer & [ dry ] N/A: dried &"
    scores = chemscribe.score(predicted, gold)
    assert scores.seqmatch_a == 50
    assert [(m.predicted, m.gold, m.arguments) for m in scores.pairs[0].alignment] == [
        (0, 0, 100),
        (1, 2, 0),
        (2, 3, 100),
    ]
    table = {
        chemscribe.OperationType.Name(e.type)[15:]: (e.gold, e.duplicated, e.ignored, e.defective)
        for e in scores.errors
    }
    assert table == {
        "ADD": (1, 0, 0, 0),
        "WASH": (1, 0, 0, 1),
        "FILTER": (1, 0, 1, 0),
        "DRY": (1, 1, 0, 0),
    }


def test_the_alignment_keeps_a_first_match_that_the_published_score_loses():
    scores = chemscribe.score("[ add ] N/A: added &", "[ add ] N/A: added & [ dry ] N/A: dried &")
    assert scores.seqmatch_o == 0
    assert [(m.predicted, m.gold) for m in scores.pairs[0].alignment] == [(0, 0)]


@pytest.mark.parametrize(
    ("predicted", "gold", "message"),
    [
        ([], [], "empty"),
        (["", ""], [""], "predicted has 2"),
        (["", "prose"], ["", ""], "predicted procedure 2"),
        ("x" * 20_001, "", "limit"),
    ],
    ids=["empty", "uneven", "malformed", "long"],
)
def test_refusals(predicted, gold, message):
    with pytest.raises(chemscribe.InputError, match=message):
        chemscribe.score(predicted, gold)
