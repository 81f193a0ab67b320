"""A run of words as text: clean for users, or raw as the ChemTrans corpus writes it."""

import re
from collections.abc import Sequence

from chemscribe.tasks.words import Word

_NOTE = re.compile(r"[\s,;.]*[(\[]?\bNotes?\s+\d+(?:(?:,\s*|\s+and\s+)\d+)*[)\]]?[\s,;.]*$")
_NUMBER = re.compile(r"[\d\s.,~<>−–-]*\d")
_UNIT = re.compile(r"\s{1,2}(?:%|°\s?[CF]?|℃|(?:[mμµuk]?(?:g|[lL]|mol)|h|min|equiv|eq)\b(?!-))")
_OPENERS = {")": "(", "]": "[", "}": "{"}
# How far a bracket inside a name may lie beyond the words that the model chose.
_REACH = 80


def raw_text(words: Sequence[Word]) -> str:
    """The corpus drops the parentheses round each word, and keeps a final full stop."""
    typed = [(word.lead + word.core + word.trail).lstrip("(").replace("\xad", "") for word in words]
    last = re.sub(r"[,)]*(?:\)[.;])?$", "", typed[-1])
    return " ".join(filter(None, [*(word.rstrip(")") for word in typed[:-1]), last]))


def clean_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Trim references to notes, keep a number with its unit, and balance brackets.

    The result is never empty.
    """
    while (note := _NOTE.search(text, start, end)) and note.start() > start:
        end = note.start()
    if _NUMBER.fullmatch(text, start, end) and (unit := _UNIT.match(text, end)):
        end = unit.end()
    opened, closed = _unmatched(text, start, end)
    for position in reversed(opened):
        closer = _partner(text, position, end + _REACH)
        in_name = position == start or not text[position - 1].isspace()
        if closer is not None and (in_name or not text[end:closer].strip(".,)]}")):
            end = closer + 1
        elif not in_name:
            end = start + len(text[start:position].rstrip().rstrip(",;") or text[start])
    for position in closed:
        if start > 0 and text[start - 1] == _OPENERS[text[position]]:
            start -= 1
    return start, end


def _unmatched(text: str, start: int, end: int) -> tuple[list[int], list[int]]:
    """The positions of the opening, and of the closing, brackets that have no partner."""
    opened: list[int] = []
    closed = []
    for bracket in re.compile(r"[()\[\]{}]").finditer(text, start, end):
        if bracket[0] not in _OPENERS:
            opened.append(bracket.start())
        elif opened:
            opened.pop()
        else:
            closed.append(bracket.start())
    return opened, closed


def _partner(text: str, opener: int, limit: int) -> int | None:
    closed = _unmatched(text, opener + 1, limit)[1]
    return closed[0] if closed else None
