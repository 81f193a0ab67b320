"""Marks on a text's words, as the response message."""

from chemscribe.chemistry import notation
from chemscribe.chemistry.operations import OPERATION_FIELDS, REAGENT_FIELDS
from chemscribe.tasks.transcribe.labels import NAME, Kind, Mark, split_marks
from chemscribe.tasks.transcribe.spans import clean_span, raw_text
from chemscribe.tasks.words import Word
from chemscribe.v1.operations_pb2 import Operation, OperationType, ReagentType, Value

_KEY_ORDER = ("name", "type", *REAGENT_FIELDS), tuple(OPERATION_FIELDS)


def to_operations(text: str, words: list[Word], marks: list[Mark]) -> list[Operation]:
    operations = []
    for head, groups in split_marks(marks):
        kind = OperationType.Value(f"OPERATION_TYPE_{head.label.key.upper()}")
        operations.append(operation := Operation(type=kind, confidence=round(head.confidence, 4)))
        for group in groups:
            if group[0].label != NAME:
                _fill(
                    getattr(operation, OPERATION_FIELDS[group[0].label.key]), text, words, group[0]
                )
                continue
            reagent = operation.reagents.add()
            for mark in group:
                if mark.label.takes_value:
                    _fill(getattr(reagent, REAGENT_FIELDS[mark.label.key]), text, words, mark)
                else:
                    reagent.type = ReagentType.Value(f"REAGENT_TYPE_{mark.label.key.upper()}")
    return operations


def _fill(value: Value, text: str, words: list[Word], mark: Mark) -> None:
    value.start, value.end = clean_span(text, words[mark.first].start, words[mark.end - 1].end)
    value.text = text[value.start : value.end]
    value.confidence = round(mark.confidence, 4)


def to_steps(words: list[Word], marks: list[Mark]) -> list[notation.Step]:
    def arguments(group: list[Mark], order: tuple[str, ...]) -> list[notation.Argument]:
        pairs = [
            ("type", mark.label.key)
            if mark.label.kind is Kind.REAGENT_TYPE
            else (mark.label.key, raw_text(words[mark.first : mark.end]))
            for mark in group
        ]
        return sorted(pairs, key=lambda pair: order.index(pair[0]))

    return [
        notation.Step(
            head.label.key,
            [arguments(group, _KEY_ORDER[0]) for group in groups if group[0].label == NAME],
            arguments([group[0] for group in groups if group[0].label != NAME], _KEY_ORDER[1]),
        )
        for head, groups in split_marks(marks)
    ]
