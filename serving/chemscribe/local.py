"""The models, in this process."""

import atexit
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import numpy as np

from chemscribe.engine.engine import Engine
from chemscribe.engine.segments import Precision
from chemscribe.engine.t5 import T5Runner
from chemscribe.errors import InputError
from chemscribe.interface import Interface, Progress
from chemscribe.limits import READ_AHEAD, check_beams, weight
from chemscribe.results import failure
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.labels import build_grammar
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe.v1.score_pb2 import ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeResponse
from chemscribe_export.folder import ModelFolder
from chemscribe_export.store import ADAPTERS, open_model
from chemscribe_kernels import constraint


class ChemScribe(Interface):
    """Safe to share between threads, whose inputs are batched together.

    `model` is a folder from `chemscribe export`, or an adapter from `chemscribe train`; it defaults
    to `CHEMSCRIBE_MODEL`, then to the bundled adapter. `threads` defaults to one a core.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        *,
        precision: Precision = "int8",
        threads: int | None = None,
    ) -> None:
        if precision not in get_args(Precision):
            raise InputError(f"precision must be one of {', '.join(get_args(Precision))}")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")

        def load(folder: ModelFolder) -> TranscribeTask:
            # Checking the weights releases the GIL, so it overlaps with Numba's slow first call.
            with ThreadPoolExecutor(1) as pool:
                runner = pool.submit(T5Runner, folder, precision)
                tokenizer = WordTokenizer(folder.file("tokenizer.json"))
                grammar = build_grammar(tokenizer)
                constraint.start(grammar, np.empty(constraint.STATE_SIZE, np.int64))
            engine = Engine(runner.result(), grammar, threads)
            return TranscribeTask(engine, tokenizer, f"{folder.version}-{precision}")

        path = model or os.environ.get("CHEMSCRIBE_MODEL") or ADAPTERS / "transcribe"
        self.task = open_model(Path(path), load)
        atexit.register(self.close)

    def _transcribe_one(self, text: str, beams: int | None) -> TranscribeResponse:
        future = self.task.submit(text, beams)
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
            for text in texts:
                started.append((self.task.submit(text, beams, progress), weight(text)))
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
        self.task.engine.close()
