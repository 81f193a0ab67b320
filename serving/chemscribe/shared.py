"""The model behind `chemscribe.transcribe`, loaded by the first call."""

import os
import threading
from collections.abc import Iterable, Iterator
from typing import overload

from chemscribe.local import ChemScribe
from chemscribe.v1.service_pb2 import TranscribeResponse

_lock = threading.Lock()
# By process, because a forked child does not inherit the engine's threads.
_models: dict[int, ChemScribe] = {}


def _model() -> ChemScribe:
    with _lock:
        if os.getpid() not in _models:
            _models[os.getpid()] = ChemScribe()
        return _models[os.getpid()]


@overload
def transcribe(text: str, *, beams: int | None = None) -> TranscribeResponse: ...  # type: ignore[overload-overlap]
@overload
def transcribe(text: Iterable[str], *, beams: int | None = None) -> list[TranscribeResponse]: ...
def transcribe(
    text: str | Iterable[str], *, beams: int | None = None
) -> TranscribeResponse | list[TranscribeResponse]:
    """`ChemScribe.transcribe` on the default model."""
    return _model().transcribe(text, beams=beams)


def transcribe_stream(
    texts: Iterable[str], *, beams: int | None = None
) -> Iterator[TranscribeResponse]:
    """`ChemScribe.transcribe_stream` on the default model."""
    return _model().transcribe_stream(texts, beams=beams)
