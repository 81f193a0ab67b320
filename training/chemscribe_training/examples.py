"""The stream of training examples: fresh windows of each paragraph, negatives and templates."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from chemscribe.chemistry.notation import parse
from chemscribe.tasks.copying import copy_table
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.labels import LABELS, Kind, build_grammar, label_tokens
from chemscribe.tasks.windows import plan_windows
from chemscribe.tasks.words import Word, split_words
from chemscribe_kernels import constraint
from chemscribe_training.chemtrans import read_split
from chemscribe_training.grounding import Passage, cut, ground
from chemscribe_training.negatives import read_negatives, records
from chemscribe_training.synthetic import Writer

WINDOW_TOKENS = (64, 176)
# Extra examples in an epoch, for each paragraph of the corpus.
NEGATIVES, TEMPLATES = 0.15, 0.15
# The share of windows that are respelled in today's style.
RESTYLED = 0.25
_TODAY = {
    "is": "was", "are": "were", "has": "had", "ml": "mL", "cc": "mL", "l": "L", "g": "g",
    "hr": "h", "hours": "h", "minutes": "min", "mole": "mol", "moles": "mol",
}  # fmt: skip


@dataclass
class Example:
    """`tags` is [3, source]: each token's key, its operation, and whether it starts a value."""

    source: list[int]
    target: list[int]
    allowed: list[NDArray[np.int32]]
    tags: NDArray[np.int64]


class TranscribeExamples:
    def __init__(self, data: Path, tokenizer: WordTokenizer) -> None:
        self._tokenizer = tokenizer
        self._grammar = build_grammar(tokenizer)
        self._labels = label_tokens(tokenizer)
        self._data = data
        self._passages = self._read("train")
        self._negatives = list(read_negatives(data, "train").values())
        compounds = {n for r in records(data / "procedures.jsonl") for n in r.get("compounds", ())}
        self._names = sorted(n for n in compounds if 8 < len(n) < 60) or ["benzyl bromide"]

    def _read(self, split: str) -> list[Passage]:
        return [ground(text, parse(notation)) for text, notation in read_split(self._data, split)]

    def epoch(self, seed: int) -> list[Passage]:
        random = Random(seed)
        windows = [
            _restyle(window) if random.random() < RESTYLED else window
            for passage in self._passages
            for window in self._windows(passage, random.randint(*WINDOW_TOKENS))
        ]
        for _ in range(int(NEGATIVES * len(self._passages))):
            words = split_words(random.choice(random.choice(self._negatives)))
            window = random.choice(self._windows(Passage(words, []), WINDOW_TOKENS[0]))
            windows.append(Passage(window.words[: random.randint(20, 50)], []))
        writer = Writer(self._names, random)
        windows += [
            ground(*writer.procedure()) for _ in range(int(TEMPLATES * len(self._passages)))
        ]
        random.shuffle(windows)
        return windows

    def dev(self, paragraphs: int) -> list[Passage]:
        size = sum(WINDOW_TOKENS) // 2
        return [
            w for passage in self._read("dev")[:paragraphs] for w in self._windows(passage, size)
        ]

    def _windows(self, passage: Passage, size: int) -> list[Passage]:
        sizes = [self._tokenizer.count(word) for word in passage.words]
        return [cut(passage, *window) for window in plan_windows(passage.words, sizes, size)]

    def encode(self, passage: Passage) -> Example:
        source = self._tokenizer.encode(passage.words)
        tags = np.zeros((3, len(source.tokens)), np.int64)
        target = []
        operation = 0
        for mark in passage.marks:
            target.append(self._labels[mark.label])
            if mark.label.kind is Kind.OPERATION:
                operation = 1 + LABELS.index(mark.label)
            elif mark.label.takes_value:
                start, end = source.cores[mark.first][0], source.cores[mark.end - 1][1]
                target += source.tokens[start:end]
                tags[:2, start:end] = [[1 + LABELS.index(mark.label)], [operation]]
                tags[2, start] = 1
        target.append(self._tokenizer.end)

        table = copy_table(source)
        state = np.empty(constraint.STATE_SIZE, np.int64)
        buffer = np.empty(table.shape[1] + len(self._grammar), np.int32)
        constraint.start(self._grammar, state)
        allowed = []
        for token in target:
            allowed.append(buffer[: constraint.allowed(self._grammar, table, state, buffer)].copy())
            if token not in allowed[-1]:
                raise ValueError(f"the grammar refuses a gold target: {passage}")
            constraint.advance(self._grammar, table, state, token)
        return Example(source.tokens, target, allowed, tags)


def _restyle(passage: Passage) -> Passage:
    """Past tense and SI symbols. Words are swapped one for one, so the marks still hold."""
    words: list[Word] = []
    for word, following in zip(passage.words, [*passage.words[1:], None], strict=True):
        core = _TODAY.get(word.core, word.core) + "C" * word.core.endswith("°")
        if words and len(core) < len(word.core) and not words[-1].core[-1:].isdigit():
            core = word.core
        inside = following is not None and not following.core[:1].isupper()
        drops_stop = word.core in _TODAY and word.trail.startswith(".") and inside
        words.append(word._replace(core=core, trail=word.trail[drops_stop:]))
    return Passage(words, passage.marks)
