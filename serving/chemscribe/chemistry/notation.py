"""Read and write ChemTrans's text notation.

    [ wash ] reagent: ( name: water & type: pure & volume: 2 l. & ) & phase: organic layer &

The published data leaves out brackets and `reagent:` openers, and adds stray ones. So a reagent
starts at either sign of one, and ends at `)`, at the next reagent or with its operation.
"""

import re
from dataclasses import dataclass, field

from chemscribe.chemistry.operations import OPERATIONS
from chemscribe.errors import InputError

Argument = tuple[str, str]

_BRACKETED = re.compile(r"\[\s*([A-Za-z]+)\s*\]")
_SEPARATOR = re.compile(r"&(?=\s|$|\)|[^\s&]+:)")
_FIELD = re.compile(
    r"(?P<close>\)\s*)?(?P<open>reagent:\s*\(?\s*|\(\s*)?"
    r"(?:(?P<key>batch:\w+|[^\s:]+):\s*(?P<value>.*))?",
    re.DOTALL | re.IGNORECASE,
)


@dataclass
class Step:
    """One operation as the notation has it: any keys, in the order given."""

    operation: str
    reagents: list[list[Argument]] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)

    def all_arguments(self) -> list[Argument]:
        return [argument for group in (*self.reagents, self.arguments) for argument in group]


def split_steps(notation: str) -> list[tuple[str, str]]:
    """Each step's operation, and the text of its arguments. A blank string has no steps."""
    names, bodies, position = [], [], 0
    for match in _BRACKETED.finditer(notation):
        name, before = match[1].lower(), notation[position : match.start()]
        # Elsewhere than after `&`, brackets belong to a value, as in "[BMIM]PF6".
        if before.rstrip()[-1:] in ("", "&") or (match[0] == f"[ {name} ]" and name in OPERATIONS):
            if name not in OPERATIONS:
                known = ", ".join(OPERATIONS)
                raise InputError(f"unknown operation {name!r}; the operations are {known}")
            names.append(name)
            bodies.append(before)
            position = match.end()
    preamble, *bodies = *bodies, notation[position:]
    if preamble.strip():
        raise InputError(f"expected an operation such as '[ add ]', found {preamble[:40]!r}")
    return list(zip(names, bodies, strict=True))


def parse(notation: str) -> list[Step]:
    return [_parse_step(name, body) for name, body in split_steps(notation)]


def _parse_step(name: str, body: str) -> Step:
    step = Step(name)
    group = step.arguments
    for piece in _SEPARATOR.split(body):
        text = " ".join(piece.split())
        match = _FIELD.fullmatch(text)
        if match is None:
            # An ampersand inside a value, as in "Johnson & Matthey".
            if not group:
                raise InputError(f"expected 'key: value' in [ {name} ], found {text[:40]!r}")
            group[-1] = (group[-1][0], f"{group[-1][1]} & {text}")
            continue
        if match["close"]:
            group = step.arguments
        if match["open"]:
            step.reagents.append(group := [])
        if match["value"]:
            key = match["key"].lower()
            group.append(("N/A" if key == "n/a" else key, match["value"]))
    step.reagents = [reagent for reagent in step.reagents if reagent]
    return step


def write(steps: list[Step]) -> str:
    """Write steps on one line."""

    def fields(arguments: list[Argument]) -> list[str]:
        return [f"{key}: {' '.join(value.split())} &" for key, value in arguments]

    pieces = []
    for step in steps:
        pieces.append(f"[ {step.operation} ]")
        for reagent in step.reagents:
            pieces += ["reagent: (", *fields(reagent), ") &"]
        pieces += fields(step.arguments)
    return " ".join(pieces)
