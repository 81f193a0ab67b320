"""What passes between the gateway and Triton. Tensors are numeric: strings abort the backend.

A request has the parameters `version`, which must be the engine's own, and `urgent`, and:

    sources     int32 [2, total]    each window's tokens and copy flags, end to end
    settings    float64 [n, 5]      each window's length, output limit, beams, constraint, margin

Each response has `outcome` (the window's index, and one of the states below) and, unless the
window failed, `tokens` and `log_probabilities`. A request with no `sources` is a probe, and gets
`status`: JSON as bytes.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np

from chemscribe.engine.options import Options
from chemscribe.engine.request import Output, Request, Status
from chemscribe.errors import ServerError

MODEL = "transcribe"
COMPLETE, CUT_SHORT, FAILED = range(3)
# Triton has no RESOURCE_EXHAUSTED, and a stream's errors carry only a message.
QUEUE_FULL = "the queue is full"

Tensors = dict[str, np.ndarray]
Reader = Callable[[str], np.ndarray]

PROBE: Tensors = {"settings": np.zeros((1, 5))}
_VARIABLES: dict[str, type] = {
    "device": str,
    "precision": str,
    "threads": int,
    "stall_seconds": float,
}


def to_environment(options: Options) -> dict[str, str]:
    values = {name: getattr(options, name) for name in _VARIABLES}
    values["model"] = options.model_path.resolve()
    return {f"CHEMSCRIBE_{name.upper()}": str(value) for name, value in values.items() if value}


def from_environment(environment: dict[str, str]) -> Options:
    values = {name: environment.get(f"CHEMSCRIBE_{name.upper()}") for name in _VARIABLES}
    return Options(**{name: _VARIABLES[name](value) for name, value in values.items() if value})


def write_requests(requests: Sequence[Request]) -> Tensors:
    settings = [(r.length, r.max_tokens, r.beams, r.constrained, r.margin) for r in requests]
    return {
        "sources": np.concatenate([r.source for r in requests], 1),
        "settings": np.array(settings, np.float64),
    }


def read_requests(read: Reader) -> list[Request]:
    sources, settings = read("sources"), read("settings")
    ends = settings[:, 0].astype(int).cumsum()
    if ends[-1] != sources.shape[1]:
        raise ValueError("the lengths in settings do not add up to those of sources")
    return [
        Request(source, int(max_tokens), int(beams), bool(constrained), margin)
        for source, (_, max_tokens, beams, constrained, margin) in zip(
            np.hsplit(sources, ends[:-1]), settings.tolist(), strict=True
        )
    ]


def write_output(index: int, output: Output | None) -> Tensors:
    if output is None:
        return {"outcome": np.array([index, FAILED], np.int32)}
    return {
        "outcome": np.array([index, COMPLETE if output.complete else CUT_SHORT], np.int32),
        "tokens": np.array(output.tokens, np.int32),
        "log_probabilities": np.array(output.log_probabilities, np.float32),
    }


def read_output(read: Reader) -> tuple[int, Output | Exception]:
    index, state = read("outcome").tolist()
    if state == FAILED:
        return index, ServerError("the model failed on this input", "INTERNAL")
    return index, Output(
        read("tokens").tolist(), read("log_probabilities").tolist(), state == COMPLETE
    )


def write_status(version: str, status: Status) -> Tensors:
    return {"status": np.array(list(json.dumps([version, asdict(status)]).encode()), np.uint8)}


def read_status(read: Reader) -> tuple[str, Status]:
    version, fields = json.loads(read("status").tobytes())
    return version, Status(**fields)
