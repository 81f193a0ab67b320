"""Transcribe a text: cut it into windows, run them, and join their steps."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from chemscribe.chemistry import notation
from chemscribe.engine.request import MAX_OUTPUT_TOKENS, Backend, Output, Request, settle
from chemscribe.interface import Progress
from chemscribe.limits import DEFAULT_BEAMS, check_beams, check_text, weight
from chemscribe.tasks.copying import copy_table
from chemscribe.tasks.tokens import Source, WordTokenizer
from chemscribe.tasks.transcribe.decode import read_marks
from chemscribe.tasks.transcribe.labels import label_tokens
from chemscribe.tasks.transcribe.result import to_operations, to_steps
from chemscribe.tasks.windows import plan_windows
from chemscribe.tasks.words import Word, split_words
from chemscribe.v1.operations_pb2 import Operation, Value
from chemscribe.v1.service_pb2 import TranscribeResponse

# Chosen on dev; docs/benchmarks.md has the comparison.
WINDOW_TOKENS = 88
BEAM_MARGIN = 2.0
# A window that runs into its output limit is read again in halves, down to this size.
_SMALLEST_RETRY_TOKENS = 24
_INTERACTIVE_CHARACTERS = 10_000

Window = list[Word]


class TranscribeTask:
    def __init__(self, engine: Backend, tokenizer: WordTokenizer) -> None:
        self.engine, self.tokenizer = engine, tokenizer
        self.labels = {token: label for label, token in label_tokens(tokenizer).items()}

    def submit(
        self,
        text: str,
        beams: int | None = None,
        *,
        interactive: bool = False,
        progress: Progress | None = None,
    ) -> Future[TranscribeResponse]:
        """Every error goes to the future, and cancelling it stops the work.

        An interactive text goes before bulk ones, unless it is as long as bulk work itself.
        """
        urgent = interactive and weight(text) <= _INTERACTIVE_CHARACTERS
        reading = _Reading(self, text, beams or DEFAULT_BEAMS, urgent, progress)
        try:
            check_text(text)
            check_beams(beams)
            reading.start(windows_of(split_words(text), self.tokenizer))
        except Exception as error:
            settle(reading.future, error)
        return reading.future

    def warm_up(self) -> Future[TranscribeResponse]:
        """Load every kernel, so that the first caller does not wait for them."""
        return self.submit("The solid was washed with water.")


def windows_of(
    words: list[Word], tokenizer: WordTokenizer, target: int = WINDOW_TOKENS
) -> list[Window]:
    """Windows with nothing to point at are left out."""
    sizes = [tokenizer.count(word) for word in words]
    windows = (words[first:end] for first, end in plan_windows(words, sizes, target))
    return [window for window in windows if any(word.core for word in window)]


def output_limit(source: Source) -> int:
    """No gold answer is this long, so a model that gets here is looping."""
    return min(2 * len(source.tokens) + 24, MAX_OUTPUT_TOKENS)


class _Reading:
    """One text on its way. Its callbacks run on the engine's threads."""

    def __init__(
        self, task: TranscribeTask, text: str, beams: int, urgent: bool, progress: Progress | None
    ) -> None:
        self.future: Future[TranscribeResponse] = Future()
        self._task, self._text, self._beams, self._progress = task, text, beams, progress
        self._urgent = urgent
        self._lock = threading.Lock()
        self._pending: set[Future[Output]] = set()
        self._parts: dict[int, tuple[list[Operation], str, list[Value]]] = {}
        self.future.add_done_callback(self._stop)

    def start(self, windows: Sequence[Window], replacing: Future[Output] | None = None) -> None:
        """Submit windows, in place of one that is done. With none left, the text is finished."""
        sources = [self._task.tokenizer.encode(window) for window in windows]
        requests = [
            Request(copy_table(s), output_limit(s), self._beams, margin=BEAM_MARGIN)
            for s in sources
        ]
        futures = self._task.engine.submit(requests, self._urgent) if requests else []
        with self._lock:
            self._pending.update(futures)
            self._pending -= {replacing}
            finished = not self._pending
        for future, window, source in zip(futures, windows, sources, strict=True):
            future.add_done_callback(partial(self._on_done, window, source))
        if self.future.done():
            self._stop(self.future)
        elif finished:
            settle(self.future, self._response())

    def _on_done(self, window: Window, source: Source, future: Future[Output]) -> None:
        if future.cancelled():
            return
        try:
            self.start(self._read(window, source, future.result()), future)
        except Exception as error:
            settle(self.future, error)

    def _read(self, window: Window, source: Source, output: Output) -> list[Window]:
        """Record a window's steps, or return the smaller windows to read in its place."""
        if not output.complete and len(source.tokens) > _SMALLEST_RETRY_TOKENS:
            halves = windows_of(window, self._task.tokenizer, len(source.tokens) // 2 + 1)
            if len(halves) > 1:
                return halves
        marks = read_marks(output, source, window, self._task.labels)
        start, end = window[0].start, window[-1].end
        cut_short = (
            [] if output.complete else [Value(text=self._text[start:end], start=start, end=end)]
        )
        steps = notation.write(to_steps(window, marks))
        self._parts[start] = (to_operations(self._text, window, marks), steps, cut_short)
        if self._progress:
            self._progress(end - start)
        return []

    def _response(self) -> TranscribeResponse:
        parts = [self._parts[start] for start in sorted(self._parts)]
        return TranscribeResponse(
            operations=[operation for part in parts for operation in part[0]],
            notation=" ".join(part[1] for part in parts if part[1]),
            incomplete=[stretch for part in parts for stretch in part[2]],
            model_version=self._task.engine.version,
        )

    def _stop(self, _: Future[TranscribeResponse]) -> None:
        with self._lock:
            pending = list(self._pending)
        for future in pending:
            future.cancel()
