"""Model-written procedures, and ways to look at results."""

import time
from pathlib import Path

from chemscribe import OperationType
from chemscribe.results import values_of

EXAMPLE_FILE = Path(__file__).parents[1] / "examples" / "benzylacetamide.txt"
EXAMPLE = EXAMPLE_FILE.read_text("utf-8")
PROCEDURES = [
    EXAMPLE,
    "The solid is washed with 50 ml. of cold water and dried over phosphorus pentoxide.",
    "α-Pinene (13.6 g, 0.10 mol) was added to borane in THF at −5 °C. The mixture was stirred for 3 h.",
    "The ether is removed by distillation, and the residue is distilled at 80–82°/12 mm. The yield is 41 g. (73%).",
    "The aqueous layer was extracted with ethyl acetate (3 × 20 mL). The extracts were dried over Na2SO4.",
]


def types(result):
    return [
        OperationType.Name(op.type).removeprefix("OPERATION_TYPE_").lower()
        for op in result.operations
    ]


def texts(message):
    return [value.text for value in values_of(message)]


def assert_grounded(text, result):
    for value in values_of(result):
        assert value.text and text[value.start : value.end] == value.text


def eventually(condition):
    """The limit only keeps a failure from hanging the run."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.002)
