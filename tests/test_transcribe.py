"""The bundled model, through the Python API."""

import subprocess
import sys

import pytest

import chemscribe
from chemscribe.chemistry.notation import parse
from chemscribe.tasks.transcribe import task
from chemscribe_training.chemtrans import read_split
from samples import EXAMPLE, PROCEDURES, assert_grounded, texts, types


def test_the_example(scribe):
    result = scribe.transcribe(EXAMPLE)
    assert_grounded(EXAMPLE, result)
    assert types(result)[-6:] == ["settemp", "wash", "dry", "evaporate", "recrystallize", "yield"]
    reagents = {r.name.text: r for operation in result.operations for r in operation.reagents}
    assert (reagents["benzylamine"].mass.text, reagents["benzylamine"].amount.text) == (
        "5.35 g",
        "50 mmol",
    )
    assert (reagents["water"].volume.text, reagents["water"].batch_each.text) == ("50 mL", "2")
    assert (result.operations[-1].yield_percent.text, result.operations[-1].yield_mass.text) == (
        "92%",
        "6.9 g",
    )
    assert [step.operation for step in parse(result.notation)] == types(result)
    assert not result.incomplete


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "2-{[4-(Trifluoromethyl)benzyl]oxy}ethanol and [{RuCl2(p-cymene)}2] were added to the flask.",
            ["2-{[4-(Trifluoromethyl)benzyl]oxy}ethanol", "[{RuCl2(p-cymene)}2]"],
        ),
        (
            "Ethyl (S)-2-(4-chlorophenyl)-3-hydroxypropanoate was added to tert-butyl methyl ether.",
            ["Ethyl (S)-2-(4-chlorophenyl)-3-hydroxypropanoate", "tert-butyl methyl ether"],
        ),
        (
            "The reaction was quenched with water, and the organic layer was washed with brine and filtered through Celite.",
            ["water", "brine", "Celite"],
        ),
        (
            "α-Pinene (5 g) and β-pinene (80 μL) were added, and the mixture was cooled to −15 °C.",
            ["α-Pinene", "β-pinene", "80 μL", "−15 °C"],
        ),
        (
            "😀 The solid was washed with ethanol (Note 4) and dried over sodium sulfate.",
            ["ethanol", "sodium sulfate"],
        ),
        (
            "The solution was cooled to – 20 °C. It was then cooled to -\xa078 °C.",
            ["– 20 °C", "-\xa078 °C"],
        ),
        (
            "1. Add acetyl chloride\n2. Cool to 0 °C\n3. Stir for 2 h\n4) Wash with brine\n5) Dry over Na2SO4",
            ["acetyl chloride", "0 °C", "2 h", "brine", "Na2SO4"],
        ),
        ("THE SOLID WAS WASHED WITH ETHANOL (10 ML).", ["ETHANOL", "10 ML"]),
        (
            "NaH（60%，0.48 g）was added at 0℃。The mixture was stirred for 2h，then washed with brine（30 mL×3）。",
            ["NaH", "0.48 g", "2h", "brine", "30 mL"],
        ),
    ],
    ids=[
        "braces",
        "esters",
        "everyday-names",
        "greek",
        "notes",
        "loose-minus",
        "list",
        "capitals",
        "full-width",
    ],
)
def test_values_come_back_verbatim(scribe, text, values):
    result = scribe.transcribe(text)
    assert_grounded(text, result)
    assert set(values) <= set(texts(result))


def test_a_repeated_value_points_at_its_own_place(scribe):
    text = "The organic layer was washed with water (20 mL) and brine (20 mL), dried, and concentrated. The residue was recrystallized from water (20 mL)."
    reagents = [r for operation in scribe.transcribe(text).operations for r in operation.reagents]
    assert [r.name.text for r in reagents] == ["water", "brine", "water"]
    assert all(r.volume.start == r.name.end + 2 for r in reagents)
    assert reagents[2].name.start == text.rindex("water")


def test_wrapping_changes_nothing(scribe):
    rewrapped = "\ufeff\t" + "\r\n ".join(EXAMPLE.split())
    result = scribe.transcribe(rewrapped)
    assert_grounded(rewrapped, result)
    assert result.notation == scribe.transcribe(EXAMPLE).notation


def test_a_long_text_is_read_to_its_end(scribe):
    sentence = "The solid was washed with cold ethanol (10 mL). "
    text = sentence * 150 + "The product was recrystallized from heptane."
    result = scribe.transcribe(text)
    assert_grounded(text, result)
    assert types(result) == ["wash"] * 150 + ["recrystallize"]
    assert [op.reagents[0].name.start // len(sentence) for op in result.operations] == list(
        range(151)
    )


def test_a_long_sentence_is_answered_to_its_end(scribe):
    result = scribe.transcribe(
        "Benzoic acid, aniline, EDC, HOBt, DMAP and triethylamine were added to DMF, and the mixture was cooled to 0 °C, quenched with water, extracted with ethyl acetate, washed with brine, dried over MgSO4, filtered, evaporated and triturated with pentane."
    )
    assert types(result) == [
        "add",
        "settemp",
        "quench",
        "extract",
        "wash",
        "dry",
        "filter",
        "evaporate",
        "triturate",
    ]
    assert texts(result.operations[-1]) == ["pentane"]
    assert not result.incomplete


def test_a_window_that_hits_its_limit_is_read_again_in_halves(scribe, monkeypatch):
    monkeypatch.setattr(task, "output_limit", lambda source: 20)
    text = " ".join(f"The solid was washed with {n} mL of water." for n in range(1, 9))
    result = scribe.transcribe(text)
    assert [op.reagents[0].volume.text for op in result.operations] == [
        f"{n} mL" for n in range(1, 9)
    ]
    assert not result.incomplete


def test_what_still_hits_the_limit_is_marked_and_spoils_nothing_else(scribe, monkeypatch):
    monkeypatch.setattr(task, "output_limit", lambda source: 12)
    long = "Water (5 mL), ethanol (6 mL), methanol (7 mL) and acetone (8 mL) were added"
    text = f"{long}. The mixture was filtered."
    result = scribe.transcribe(text)
    assert [stretch.text for stretch in result.incomplete] == [long]
    assert (types(result)[0], types(result)[-1]) == ("add", "filter")
    assert_grounded(text, result)


@pytest.mark.parametrize(
    "text",
    [
        "We describe a copper-catalysed route to benzimidazoles from simple anilines. The scope is broad, and mechanistic studies point to a radical pathway.",
        "1H NMR (400 MHz, CDCl3) δ 7.30 (m, 5H), 4.41 (d, J = 5.7 Hz, 2H), 2.01 (s, 3H). 13C NMR (101 MHz, CDCl3) δ 170.1, 138.3, 128.7, 43.8, 23.3.",
        "Hello, can we move our call to 4 pm tomorrow? I still have to finish the quarterly report. Many thanks.",
        "... ( ) ;",
    ],
    ids=["abstract", "nmr", "email", "punctuation"],
)
def test_text_with_no_synthesis_gives_no_operations(scribe, text):
    assert list(scribe.transcribe(text).operations) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("x" * 500_001, "limit is 500,000"),
        ("a\0b", "binary"),
        ("\ud800", "decoded wrongly"),
        (None, "string"),
    ],
    ids=["empty", "blank", "long", "nul", "surrogate", "none"],
)
def test_bad_input_is_refused_and_spoils_no_other(scribe, text, message):
    with pytest.raises(chemscribe.InputError, match=message):
        scribe.transcribe(text)
    before, bad, after = scribe.transcribe([PROCEDURES[1], text, PROCEDURES[1]])
    assert (bad.error.code, message in bad.error.message) == (3, True)
    assert before == after == scribe.transcribe(PROCEDURES[1])


def test_the_module_level_function(scribe):
    assert chemscribe.transcribe(iter(PROCEDURES[1:3])) == scribe.transcribe(PROCEDURES[1:3])


def test_importing_loads_nothing_heavy():
    script = "import chemscribe, sys; print({'numpy', 'numba', 'grpc', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_accuracy_on_part_of_dev(scribe, data):
    paragraphs, gold = zip(*read_split(data, "dev")[:100], strict=True)
    results = scribe.transcribe(paragraphs)
    for text, result in zip(paragraphs, results, strict=True):
        assert_grounded(text, result)
    scores = chemscribe.score([result.notation for result in results], gold)
    assert scores.seqmatch_a > 71 and scores.seqmatch_o > 86
