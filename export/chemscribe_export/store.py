"""Turn an adapter into a model folder: where asked, or in the cache on first use."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

from chemscribe_export.base import fetch_base
from chemscribe_export.errors import DamagedModelError, ModelError
from chemscribe_export.folder import FORMAT, MANIFEST, ModelFolder, checksum, publishing

ADAPTERS = Path(__file__).parent / "adapters"
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Origin:
    """What a model is built from. `base` defaults to the one that the adapter names."""

    adapter: Path
    base: str | None = None

    def __post_init__(self) -> None:
        if not all((self.adapter / name).is_file() for name in _ADAPTER_FILES):
            raise ModelError(
                f"{self.adapter} is neither an adapter ({', '.join(_ADAPTER_FILES)}) "
                f"nor a model folder ({MANIFEST})"
            )

    def _base(self) -> tuple[str, str | None]:
        config = json.loads((self.adapter / _ADAPTER_FILES[0]).read_bytes())
        named = config["base_model_name_or_path"]
        return (
            (named, config.get("revision"))
            if self.base in (None, named)
            else (str(self.base), None)
        )

    def version(self) -> str:
        """Changes with the adapter, the base's name and revision, or a base folder's weights."""
        base, revision = self._base()
        files = [
            *(self.adapter / n for n in _ADAPTER_FILES),
            *sorted(Path(base).glob("model*.safetensors")),
        ]
        parts = [base, str(revision), *map(checksum, files)]
        return f"{Path(base).name}-{hashlib.sha256(' '.join(parts).encode()).hexdigest()[:12]}"

    def export(self, target: Path, with_checkpoint: bool = False) -> None:
        """Write the model folder; `with_checkpoint` adds the merged one, as `huggingface`."""
        # Imported here because a warm start has no need of ONNX.
        from chemscribe_export.build import build
        from chemscribe_export.checkpoint import load_checkpoint

        with publishing(target) as draft:
            checkpoint = load_checkpoint(fetch_base(*self._base()), self.adapter)
            build(checkpoint, self.version(), draft)
            if with_checkpoint:
                (draft / "huggingface").mkdir()
                checkpoint.save(draft / "huggingface")


def cache_folder() -> Path:
    return Path(os.environ.get("CHEMSCRIBE_CACHE") or user_cache_path("chemscribe"))


def open_model(path: Path, load: Callable[[ModelFolder], Loaded]) -> Loaded:
    """Call `load` on the model folder at `path`, or on the cached one for the adapter there.

    A cached folder that is missing or damaged is built, by one process at a time.
    """
    if (path / MANIFEST).exists():
        return load(ModelFolder(path))
    origin = Origin(path)
    target = cache_folder() / f"{origin.version()}.format{FORMAT}"
    try:
        return load(ModelFolder(target))
    except DamagedModelError:
        from filelock import FileLock

        target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        try:
            # Another process may have built it while this one waited.
            return load(ModelFolder(target))
        except DamagedModelError:
            for stale in (target, *target.parent.glob(f".{target.name}.*.draft")):
                shutil.rmtree(stale, ignore_errors=True)
        origin.export(target)
    return load(ModelFolder(target))
