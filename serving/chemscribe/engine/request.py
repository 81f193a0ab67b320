"""What goes into the engine, what comes out, and its limits."""

import math
from dataclasses import dataclass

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

    @property
    def length(self) -> int:
        return int(self.source.shape[1])


@dataclass(frozen=True)
class Output:
    """`complete` is false when `max_tokens` came before the end token."""

    tokens: list[int]
    log_probabilities: list[float]
    complete: bool
