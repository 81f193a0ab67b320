"""Read a window's output tokens as marks on its words."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import exp

from chemscribe.engine.request import Output
from chemscribe.tasks.tokens import Source
from chemscribe.tasks.transcribe.labels import NAME, Label, Mark, split_marks
from chemscribe.tasks.transcribe.locate import Span, locate
from chemscribe.tasks.words import Word, sentence_starts

_QUANTITIES = ("mass", "volume", "mole")


@dataclass
class _Run:
    label: Label
    log_probability: float
    tokens: list[int] = field(default_factory=list)


def read_marks(
    output: Output, source: Source, words: list[Word], labels: dict[int, Label]
) -> list[Mark]:
    runs: list[_Run] = []
    for token, log_probability in zip(output.tokens[:-1], output.log_probabilities, strict=False):
        if token in labels:
            runs.append(_Run(labels[token], log_probability))
        else:
            runs[-1].tokens.append(token)
            runs[-1].log_probability += log_probability
    if not output.complete:
        del runs[-1:]

    starts = defaultdict(list)
    ends = {}
    for i, (start, end) in enumerate(source.cores):
        if start < end:
            starts[source.tokens[start]].append((i, start))
            ends[end] = i + 1

    def occurrences(tokens: list[int]) -> list[Span]:
        return [
            (first, ends[start + len(tokens)])
            for first, start in (starts[tokens[0]] if tokens else ())
            if start + len(tokens) in ends and source.tokens[start : start + len(tokens)] == tokens
        ]

    marks = [Mark(run.label, confidence=min(1.0, exp(run.log_probability))) for run in runs]
    options = [occurrences(run.tokens) for run in runs]
    placed = _without_repeats(locate(marks, options, sentence_starts(words)))
    return _without_borrowed_quantities(placed, words)


def _without_borrowed_quantities(marks: list[Mark], words: list[Word]) -> list[Mark]:
    """In "A (5 g) and B", the mass is A's alone, even if the model gives it to B as well."""
    reagents = [g for _, groups in split_marks(marks) for g in groups if g[0].label == NAME]
    owners = {
        mark[:3]: name
        for name, *rest in reagents
        for mark in rest
        if mark.label.key in _QUANTITIES
        and mark.first == name.end
        and "(" in words[mark.first].lead
    }
    borrowed = {
        id(mark)
        for name, *rest in reagents
        for mark in rest
        if (owner := owners.get(mark[:3])) and owner.end < name.first
    }
    return [mark for mark in marks if id(mark) not in borrowed]


def _without_repeats(marks: list[Mark]) -> list[Mark]:
    """Drop each step or reagent that says nothing new: the same labels on the very same words."""
    steps: dict[object, list[Mark]] = {}
    for operation, groups in split_marks(marks):
        distinct: dict[object, list[Mark]] = {}
        for group in groups:
            distinct.setdefault(tuple(mark[:3] for mark in group), group)
        if distinct:
            kept = [mark for group in distinct.values() for mark in group]
            steps.setdefault((operation.label, *distinct), [operation, *kept])
    return [mark for step in steps.values() for mark in step]
