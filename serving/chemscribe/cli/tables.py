"""Results for people. Users' words go in as `Text`, so they are never read as markup."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from chemscribe.v1.operations_pb2 import Operation, OperationType, Reagent, Value
from chemscribe.v1.score_pb2 import ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeResponse

_SELF_EXPLANATORY = (
    "volume",
    "amount",
    "mass",
    "concentration",
    "note",
    "speed",
    "equivalents",
    "cue",
)
_LABELS = {
    "batch_each": "portions",
    "batch_total": "divided",
    "yield_percent": "yield",
    "yield_mass": "mass",
}
_MEASURES = {
    "seqmatch_a": "SeqMatch-A",
    "seqmatch_o": "SeqMatch-O",
    "bleu2": "BLEU-2",
    "bleu4": "BLEU-4",
    "exact_match": "Exact match",
}


def _name(kind: OperationType.ValueType) -> str:
    return OperationType.Name(kind).removeprefix("OPERATION_TYPE_").lower()


def _shown(value: Value, style: str) -> Text:
    """On one line, and without the control characters that a terminal would obey."""
    return Text("".join(filter(str.isprintable, " ".join(value.text.split()))), style)


def _values(message: Operation | Reagent) -> list[Text]:
    return [
        Text.assemble((_label(field.name), "dim"), _shown(value, "yellow"))
        for field, value in message.ListFields()
        if isinstance(value, Value) and field.name != "name"
    ]


def _label(field: str) -> str:
    return "" if field in _SELF_EXPLANATORY else f"{_LABELS.get(field, field)}: "


def print_operations(result: TranscribeResponse, title: str | None) -> None:
    console = Console()
    if title:
        console.print(title, style="bold", highlight=False)
    if not result.operations:
        console.print("No operations found.")
        return
    table = Table(
        Column("#", justify="right", style="dim", no_wrap=True),
        Column("Operation", style="bold cyan", no_wrap=True),
        Column("Reagent", overflow="fold"),
        Column("Details", overflow="fold"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for number, operation in enumerate(result.operations, 1):
        rows = [(_shown(r.name, "green"), Text(", ").join(_values(r))) for r in operation.reagents]
        own = _values(operation)
        if len(rows) == 1 and not rows[0][1] and own:
            rows = [(rows[0][0], own.pop(0))]
        rows += [(Text(), value) for value in own]
        for i, row in enumerate(rows):
            table.add_row(*(("", "") if i else (str(number), _name(operation.type))), *row)
    console.print(table)


def print_scores(scores: ScoreResponse, checks: Mapping[str, int] | None = None) -> None:
    summary = Table(Column(style="cyan"), Column(justify="right"), box=None, show_header=False)
    for field, label in _MEASURES.items():
        summary.add_row(label, f"{getattr(scores, field):.2f}")
    for label, count in (checks or {}).items():
        summary.add_row(label.replace("_", " ").capitalize(), str(count))
    columns = ("gold", "duplicated", "ignored", "defective")
    errors = Table(
        Column("Operation", style="cyan"),
        *(Column(column.capitalize(), justify="right") for column in columns),
        box=box.SIMPLE_HEAD,
    )
    for row in scores.errors:
        errors.add_row(_name(row.type), *(str(getattr(row, column)) for column in columns))
    Console().print(summary, errors)
