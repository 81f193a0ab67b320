"""How to run a model. Nothing heavy is imported here."""

import os
from dataclasses import dataclass
from pathlib import Path

from chemscribe.errors import InputError

# For each device, its default comes first.
PRECISIONS = {
    "cpu": ("int8", "int8-onnx", "fp32"),
    "cuda": ("fp32", "bf16"),
    "tensorrt": ("fp32", "bf16"),
}


@dataclass(frozen=True)
class Options:
    """`model` is a folder from `chemscribe export`, or an adapter from `chemscribe train`."""

    model: Path | None = None
    device: str = "cpu"
    precision: str | None = None
    threads: int | None = None
    # How long one step may take before the engine counts as hung. The first compiles kernels.
    stall_seconds: float = 120.0

    def __post_init__(self) -> None:
        if self.device not in PRECISIONS:
            raise InputError(f"device must be one of {', '.join(PRECISIONS)}")
        if self.precision not in (None, *PRECISIONS[self.device]):
            raise InputError(
                f"precision on {self.device} must be one of {', '.join(PRECISIONS[self.device])}"
            )
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be at least 1, not {self.threads}")

    @property
    def chosen_precision(self) -> str:
        return self.precision or PRECISIONS[self.device][0]

    @property
    def model_path(self) -> Path:
        from chemscribe_export.store import ADAPTERS

        return Path(self.model or os.environ.get("CHEMSCRIBE_MODEL") or ADAPTERS / "transcribe")
