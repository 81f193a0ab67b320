"""Words, sentences, tokens, windows and spans."""

from itertools import pairwise
from random import Random

import pytest

from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.spans import clean_span, raw_text
from chemscribe.tasks.windows import MAX_SENTENCE_TOKENS, plan_windows
from chemscribe.tasks.words import sentence_starts, split_words

PIECES = [
    *'()[]{},.;:"/',
    " ",
    " ",
    " ",
    "\r\n",
    "\xa0",
    "The",
    "g",
    "5",
    "mL",
    "α",
    "−",
    "😀",
    "</s>",
    "Note 1",
    "°",
    "水",
]


def random_texts(count, length):
    random = Random(0)
    return ["".join(random.choices(PIECES, k=random.randint(1, length))) for _ in range(count)]


@pytest.fixture(scope="module")
def tokenizer(base):
    return WordTokenizer(base / "tokenizer.json")


@pytest.mark.parametrize(
    ("text", "cores"),
    [
        ("(S)-proline (0.73 mole), (THF).", ["(S)-proline", "0.73", "mole", "THF"]),
        ("Pd(OAc)2, [{RuCl2(p-cymene)}2].", ["Pd(OAc)2", "[{RuCl2(p-cymene)}2]"]),
        ("NaH(2.0 g,50 mmol)", ["NaH", "2.0", "g", "50", "mmol"]),
        (
            "Water(10 mL)was added,and kept at−78 °C",
            ["Water", "10", "mL", "was", "added", "and", "kept", "at", "−78", "°C"],
        ),
        ("(3×20 mL) or 30 mL×3", ["3", "×", "20", "mL", "or", "30", "mL", "×", "3"]),
        (
            "DMF（20 mL）was added，then（S）-proline。",
            ["DMF", "20", "mL", "was", "added", "then(S)-proline"],
        ),
        (
            "sulfate.[12] hexane.¹³ ether.4 **K2CO3** Cp* 1,2",
            ["sulfate", "hexane", "ether", "K2CO3", "Cp*", "1,2"],
        ),
        ("1. Add it\n2) Dry", ["", "Add", "it", "", "Dry"]),
        ("gave compound\n3. It melts", ["gave", "compound", "3", "It", "melts"]),
        ("at 0 – 20 °C", ["at", "0", "–", "20", "°C"]),
        ("140–143°/5 mm.", ["140–143°", "5", "mm"]),
    ],
)
def test_word_cores(text, cores):
    assert [word.core for word in split_words(text)] == cores


def test_words_lose_no_character():
    for text in random_texts(500, 40):
        words = split_words(text)
        assert "".join(w.lead + w.core + w.trail for w in words) == "".join(text.split())
        assert all(text[w.start : w.end] == w.core for w in words)


def test_abbreviations_do_not_end_sentences():
    words = split_words(
        "Add 5 g. (0.1 mole) of it and 2 g. NaOH, m.p. 80°. The yield is 3 g. It melts. p-Xylene is added."
    )
    assert [words[i].core for i in sentence_starts(words)] == ["Add", "The", "It", "p-Xylene"]


def test_no_text_becomes_an_unknown_or_special_token(tokenizer):
    for text in [*random_texts(200, 20), "<extra_id_3> <pad> <unk>"]:
        assert all(2 < token < 32000 for token in tokenizer.encode(split_words(text)).tokens[:-1])


def test_greek_letters_stay_apart(tokenizer):
    alpha, beta = (tokenizer.encode(split_words(name)) for name in ("α-pinene", "β-pinene"))
    assert alpha.tokens != beta.tokens


def test_windows_cover_the_text_within_the_limit(tokenizer):
    for text in [*random_texts(40, 3000), "word " * 2000, "x" * 9000]:
        words = split_words(text)
        sizes = [tokenizer.count(word) for word in words]
        windows = plan_windows(words, sizes, 128)
        assert (windows[0][0], windows[-1][1]) == (0, len(words))
        assert all(a[1] == b[0] for a, b in pairwise(windows))
        assert all(
            first < end and sum(sizes[first:end]) <= MAX_SENTENCE_TOKENS for first, end in windows
        )


def test_windows_end_with_sentences(tokenizer):
    words = split_words(" ".join(f"The solid was washed with {n} mL of water." for n in range(99)))
    windows = plan_windows(words, [tokenizer.count(word) for word in words], 128)
    assert 5 < len(windows) < 20
    assert all(words[first].core == "The" for first, _ in windows)


@pytest.mark.parametrize(
    ("marked", "clean"),
    [
        ("with |indene (Note 1|) and", "indene"),
        ("|ether (Notes 2 and 3|).", "ether"),
        ("in |dichloromethane (CH2Cl2|, dry)", "dichloromethane"),
        ("in |dichloromethane (CH2Cl2|).", "dichloromethane (CH2Cl2)"),
        ("|bis(2-chloro| ethyl) ether", "bis(2-chloro ethyl)"),
        ("a (|50 mL) portion|", "(50 mL) portion"),
        ("|Note 1|", "Note 1"),
        ("(12 g, |79| %).", "79 %"),
        ("|3.5| g), then", "3.5 g"),
        ("with |2| ml-portions", "2"),
    ],
)
def test_clean_spans(marked, clean):
    before, inside, _ = marked.split("|")
    text = marked.replace("|", "")
    assert text[slice(*clean_span(text, len(before), len(before + inside)))] == clean


def test_clean_spans_are_never_empty():
    for text in random_texts(500, 12):
        if words := [word for word in split_words(text) if word.core]:
            start, end = clean_span(text, words[0].start, words[-1].end)
            assert 0 <= start < end <= len(text)


@pytest.mark.parametrize(
    ("text", "raw"),
    [
        ("ether.", "ether."),
        ("(74–76%).", "74–76%"),
        ("5 g.,", "5 g."),
        ("Rh2 (5R-MEPY)4 (i-PrOH),", "Rh2 5R-MEPY)4 i-PrOH"),
    ],
)
def test_raw_text_follows_the_corpus(text, raw):
    assert raw_text(split_words(text)) == raw
