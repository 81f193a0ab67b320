"""The model folder: its manifest, checked reads, and atomic publication."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from chemscribe_export.errors import DamagedModelError, ModelError

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Shape:
    """What a runner needs to know of the architecture."""

    encoder_layers: int
    decoder_layers: int
    heads: int
    head_size: int
    gated: bool
    epsilon: float
    start_token: int
    end_token: int


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(description: object) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def write_manifest(folder: Path, version: str, shape: Shape) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = {path.relative_to(folder).as_posix(): checksum(path) for path in paths}
    body = {"format": FORMAT, "version": version, "shape": asdict(shape), "files": files}
    (folder / MANIFEST).write_text(json.dumps(body | {"checksum": _digest(body)}, indent=2))


class ModelFolder:
    """A built model. Each file is checked against the manifest when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            intact = manifest.pop("checksum") == _digest(manifest)
        except (FileNotFoundError, ValueError, KeyError):
            intact = False
        if not intact:
            raise DamagedModelError(f"{path / MANIFEST} is missing or damaged")
        if manifest["format"] != FORMAT:
            raise ModelError(f"{path} has format {manifest['format']}; this release reads {FORMAT}")
        self.version: str = manifest["version"]
        self.shape = Shape(**manifest["shape"])
        self._checksums: dict[str, str] = manifest["files"]

    def has(self, name: str) -> bool:
        return name in self._checksums

    def file(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or checksum(path) != self._checksums[name]:
            raise DamagedModelError(f"{path} is missing or does not match its checksum")
        return path


@contextmanager
def publishing(target: Path) -> Iterator[Path]:
    """Yield a draft folder, which becomes `target` only once it is whole and on disk."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ModelError(f"{target} already exists; name a new or empty folder")
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in filter(Path.is_file, draft.rglob("*")):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        if target.exists():
            target.rmdir()
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
