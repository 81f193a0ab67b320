"""Turn gold steps into marks on the paragraph's words."""

import re
from dataclasses import dataclass

from chemscribe.chemistry.notation import Step
from chemscribe.chemistry.operations import OWNERS
from chemscribe.tasks.transcribe.labels import LABELS, NAME, Kind, Label, Mark, split_marks
from chemscribe.tasks.transcribe.locate import Span, locate
from chemscribe.tasks.words import Word, sentence_starts, split_words

# The gold drops spaces, brackets and some punctuation.
_IGNORED = re.compile(r"[\s().,;:\[\]/\"]")


@dataclass
class Passage:
    """Words, and the marks that the model should give them."""

    words: list[Word]
    marks: list[Mark]


def ground(text: str, steps: list[Step]) -> Passage:
    """Values that are not in the text, and keys that have no label, are left out."""
    words = split_words(text)
    bare = [_IGNORED.sub("", word.core) for word in words]
    letters = "".join(bare)
    word_at = [i for i, piece in enumerate(bare) for _ in piece]
    marks: list[Mark] = []
    options: list[list[Span]] = []
    for step in steps:
        found = [
            entry
            for label_values in _labelled(step)
            for entry in _find_group(label_values, letters, word_at)
        ]
        if found:
            marks += [Mark(Label(Kind.OPERATION, step.operation)), *(Mark(f[0]) for f in found)]
            options += [[], *(f[1] for f in found)]
    return Passage(words, in_reading_order(locate(marks, options, sentence_starts(words))))


def _labelled(step: Step) -> list[list[tuple[Label, str]]]:
    """One group a reagent, name first, then one group an argument of the operation."""
    groups = []
    for reagent in step.reagents:
        values = dict(reversed(reagent))
        group = [
            (NAME, values.pop("name", "")),
            (Label(Kind.REAGENT_TYPE, values.pop("type", "")), ""),
        ]
        groups.append(group + [(Label(Kind.REAGENT_KEY, k), v) for k, v in values.items()])
    for key, value in dict(step.arguments).items():
        if OWNERS.get(key, step.operation) == step.operation:
            groups.append([(Label(Kind.OPERATION_KEY, key), value)])
    return groups


def _find_group(
    group: list[tuple[Label, str]], letters: str, word_at: list[int]
) -> list[tuple[Label, list[Span]]]:
    found = []
    for label, value in group:
        spans = _occurrences(_IGNORED.sub("", value), letters, word_at)
        if label in LABELS and (spans or not label.takes_value):
            found.append((label, spans))
        elif not found:
            break
    return found


def _occurrences(value: str, letters: str, word_at: list[int]) -> list[Span]:
    """Whole-word matches, or failing those, the words that hold a partial match."""
    whole: list[Span] = []
    partial: list[Span] = []
    for match in re.finditer(f"(?={re.escape(value)})", letters) if value else ():
        first, last = match.start(), match.start() + len(value) - 1
        span = (word_at[first], word_at[last] + 1)
        starts = first == 0 or word_at[first - 1] != word_at[first]
        ends = last + 1 == len(letters) or word_at[last + 1] != word_at[last]
        (whole if starts and ends else partial).append(span)
    return whole or partial


def in_reading_order(marks: list[Mark]) -> list[Mark]:
    """Sort within each step, so that the model can write arguments as it meets them."""
    ordered = []
    for operation, groups in split_marks(marks):
        ordered.append(operation)
        for head, *rest in sorted(groups, key=lambda g: (g[0].label != NAME, g[0].first)):
            ordered += [head, *sorted(rest, key=lambda m: (m.label.takes_value, m.first))]
    return ordered


def cut(passage: Passage, first: int, end: int) -> Passage:
    """The part of a passage in words `[first, end)`. A step that crosses the edge is split."""

    def inside(mark: Mark) -> bool:
        return not mark.label.takes_value or (first <= mark.first and mark.end <= end)

    marks = []
    for operation, groups in split_marks(passage.marks):
        kept = [mark for group in groups if inside(group[0]) for mark in group if inside(mark)]
        if kept:
            marks += [
                operation,
                *(m._replace(first=m.first - first, end=m.end - first) for m in kept),
            ]
    return Passage(passage.words[first:end], marks)
