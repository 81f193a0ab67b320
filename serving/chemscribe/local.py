"""The models, in this process."""

import atexit
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

from chemscribe.engine.options import Options
from chemscribe.interface import Interface, Progress, each
from chemscribe.limits import READ_AHEAD, check_beams, weight
from chemscribe.results import failure
from chemscribe.tasks.transcribe.loading import load_embedded
from chemscribe.v1.score_pb2 import ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeResponse


class ChemScribe(Interface):
    """Safe to share between threads, whose inputs are batched together.

    `model` is a folder from `chemscribe export`, or an adapter from `chemscribe train`; it defaults
    to `CHEMSCRIBE_MODEL`, then to the bundled adapter. `threads` defaults to one a core.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        device: str = "cpu",
        precision: str | None = None,
        threads: int | None = None,
    ) -> None:
        options = Options(Path(model) if model else None, device, precision, threads)
        self.task, self._engine = load_embedded(options)
        atexit.register(self.close)

    def _transcribe_one(self, text: str, beams: int | None) -> TranscribeResponse:
        future = self.task.submit(text, beams, interactive=True)
        try:
            return future.result()
        finally:
            future.cancel()

    def transcribe_stream(
        self, texts: Iterable[str], *, beams: int | None = None, progress: Progress | None = None
    ) -> Iterator[TranscribeResponse]:
        check_beams(beams)
        started: deque[tuple[Future[TranscribeResponse], int]] = deque()
        ahead = 0

        def oldest() -> TranscribeResponse:
            nonlocal ahead
            error = started[0][0].exception()
            future, size = started.popleft()
            ahead -= size
            return failure(error) if error else future.result()

        try:
            for text in each(texts):
                started.append((self.task.submit(text, beams, progress=progress), weight(text)))
                ahead += weight(text)
                while started and (ahead >= READ_AHEAD or started[0][0].done()):
                    yield oldest()
            while started:
                yield oldest()
        finally:
            for future, _ in started:
                future.cancel()

    def score(self, predicted: str | Iterable[str], gold: str | Iterable[str]) -> ScoreResponse:
        from chemscribe.tasks.score import score

        return score(predicted, gold)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._engine.close()
