"""What goes into the engine, what comes out, and its limits."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from chemscribe.limits import MAX_BEAMS

MAX_SOURCE_TOKENS = 1024
MAX_OUTPUT_TOKENS = 1024


@dataclass(frozen=True, eq=False)
class Request:
    """`source` is int32 [2, length], as `chemscribe_kernels.constraint` describes."""

    source: NDArray[np.int32]
    max_tokens: int
    beams: int = 1
    constrained: bool = True
    # Beams that fall this many nats behind the best are dropped.
    margin: float = math.inf

    def __post_init__(self) -> None:
        # The kernels check no bounds, so nothing may reach them past these.
        for name, value, limit in (
            ("beams", self.beams, MAX_BEAMS),
            ("max_tokens", self.max_tokens, MAX_OUTPUT_TOKENS),
            ("the source's length", self.length, MAX_SOURCE_TOKENS),
        ):
            if not 1 <= value <= limit:
                raise ValueError(f"{name} must be from 1 to {limit}, not {value}")
        if self.source.min() < 0:
            raise ValueError("the source's tokens must be from 0 up")

    @property
    def length(self) -> int:
        return int(self.source.shape[1])


@dataclass(frozen=True)
class Output:
    """`complete` is false when `max_tokens` came before the end token."""

    tokens: list[int]
    log_probabilities: list[float]
    complete: bool


@dataclass(frozen=True)
class Status:
    healthy: bool
    running: int = 0
    waiting_tokens: int = 0
    output_tokens: int = 0


class Backend(Protocol):
    """An engine, in this process or in Triton. `version` names its model, device and precision."""

    version: str

    def submit(self, requests: Sequence[Request], urgent: bool = False) -> list[Future[Output]]:
        """Start one text's requests. Urgent ones go before the others."""

    def status(self) -> Status: ...


Result = TypeVar("Result")


def settle(future: Future[Result], outcome: Result | Exception) -> None:
    """Give a future its outcome, unless it has been cancelled or has failed meanwhile."""
    with suppress(InvalidStateError):
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
