"""The label tokens that the model writes in place of the notation, and their grammar.

An operation is its label, then its reagents, then its own arguments. A reagent is its name, then
its other arguments. The order of `LABELS` is part of a trained adapter: only append to it.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chemscribe.chemistry.operations import (
    OPERATION_FIELDS,
    OPERATIONS,
    OWNERS,
    REAGENT_FIELDS,
    REAGENT_TYPES,
)
from chemscribe.tasks.tokens import WordTokenizer


class Kind(Enum):
    OPERATION = "operation"
    REAGENT_KEY = "reagent key"
    REAGENT_TYPE = "reagent type"
    OPERATION_KEY = "operation key"


class Label(NamedTuple):
    kind: Kind
    key: str

    @property
    def takes_value(self) -> bool:
        return self.kind in (Kind.REAGENT_KEY, Kind.OPERATION_KEY)


class Mark(NamedTuple):
    """A label, and the words `[first, end)` that it points at if it takes a value."""

    label: Label
    first: int = 0
    end: int = 0
    confidence: float = 1.0


NAME = Label(Kind.REAGENT_KEY, "name")
LABELS = (
    *(Label(Kind.OPERATION, key) for key in OPERATIONS),
    *(Label(Kind.REAGENT_KEY, key) for key in REAGENT_FIELDS),
    *(Label(Kind.REAGENT_TYPE, key) for key in REAGENT_TYPES),
    *(Label(Kind.OPERATION_KEY, key) for key in OPERATION_FIELDS),
)


def split_marks(marks: list[Mark]) -> list[tuple[Mark, list[list[Mark]]]]:
    """Each operation with its groups: a reagent's marks, or one argument of the operation."""
    steps: list[tuple[Mark, list[list[Mark]]]] = []
    for mark in marks:
        if mark.label.kind is Kind.OPERATION:
            steps.append((mark, []))
        elif mark.label == NAME or mark.label.kind is Kind.OPERATION_KEY:
            steps[-1][1].append([mark])
        else:
            steps[-1][1][-1].append(mark)
    return steps


def label_tokens(tokenizer: WordTokenizer) -> dict[Label, int]:
    """Labels reuse T5's sentinel tokens, so the checkpoint keeps its tokenizer and shapes."""
    return {label: tokenizer.token_id(f"<extra_id_{i}>") for i, label in enumerate(LABELS)}


def build_grammar(tokenizer: WordTokenizer) -> NDArray[np.int64]:
    """The table for `chemscribe_kernels.constraint`.

    Every operation has at least one value, every reagent has a name, and no key repeats.
    """
    bit = {label: 2 << i for i, label in enumerate(LABELS)}
    bits = {kind: sum(bit[label] for label in LABELS if label.kind is kind) for kind in Kind}
    next_step = bits[Kind.OPERATION] | 1
    reagent = bits[Kind.REAGENT_KEY] | bits[Kind.REAGENT_TYPE]
    rows = [(tokenizer.end, next_step, 0, False)]
    for label, token in label_tokens(tokenizer).items():
        if label.kind is Kind.OPERATION:
            keys = [k for k in OPERATION_FIELDS if OWNERS.get(k, label.key) == label.key]
            opens, closes = bit[NAME] | sum(bit[Label(Kind.OPERATION_KEY, k)] for k in keys), -1
        elif label == NAME:
            opens, closes = next_step | reagent, 0
        elif label.kind is Kind.REAGENT_TYPE:
            opens, closes = 0, bits[Kind.REAGENT_TYPE]
        elif label.kind is Kind.REAGENT_KEY:
            opens, closes = 0, bit[label]
        else:
            opens, closes = next_step, bit[label] | reagent
        rows.append((token, opens, closes, label.takes_value))
    return np.array(rows, np.int64)
