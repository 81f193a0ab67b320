"""Training settings. The defaults made the bundled adapter."""

from dataclasses import dataclass

from chemscribe_export.base import DEFAULT_BASE


@dataclass(frozen=True)
class Recipe:
    base: str = DEFAULT_BASE
    epochs: float = 4.0
    rank: int = 32
    learning_rate: float = 2e-3
    batch: int = 12
    seed: int = 0
