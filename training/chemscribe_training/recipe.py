"""Training settings. The defaults are the recipe on the model card."""

from dataclasses import dataclass

from chemscribe_export.base import DEFAULT_BASE


@dataclass(frozen=True)
class Recipe:
    base: str = DEFAULT_BASE
    epochs: float = 3.5
    rank: int = 32
    learning_rate: float = 2e-3
    batch: int = 12
    seed: int = 0
