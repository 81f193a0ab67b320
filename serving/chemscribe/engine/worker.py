"""One core's batch: admit, step, finish."""

from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.request import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, Output
from chemscribe.engine.runner import Runner
from chemscribe.engine.scheduler import Job, Scheduler
from chemscribe.limits import MAX_BEAMS
from chemscribe_kernels import beam

# Requests in a batch. Beyond this the weights are already read for enough rows at once.
LANES = 32


class Worker:
    def __init__(self, runner: Runner, grammar: NDArray[np.int64], scheduler: Scheduler) -> None:
        self.running: dict[int, Future[Output]] = {}
        self.output_tokens = 0
        self._runner, self._grammar, self._scheduler = runner, grammar, scheduler
        self._search = beam.new_search(LANES, MAX_BEAMS, MAX_SOURCE_TOKENS, MAX_OUTPUT_TOKENS)
        self._caches = runner.new_caches(LANES)
        self._free = list(range(LANES))
        # Filled from any thread, so that a step need not ask each request if it was cancelled.
        self._cancelled: deque[tuple[int, Future[Output]]] = deque()

    def run(self) -> None:
        while self._scheduler.wait(busy=bool(self.running)):
            for job in self._scheduler.admit(len(self._free)):
                self._start(job)
            while self._cancelled:
                lane, future = self._cancelled.popleft()
                if self.running.get(lane) is future:
                    self._release(lane)
            if self.running:
                self._step()
        for lane in list(self.running):
            self._release(lane).cancel()

    def _start(self, job: Job) -> None:
        request, lane = job.request, self._free.pop()
        self.running[lane] = job.future
        job.future.add_done_callback(partial(self._note_cancellation, lane))
        try:
            self._runner.start(self._caches, lane, request)
        except Exception as error:
            self._finish(lane, error)
            return
        beam.begin(
            self._search,
            lane,
            request.source,
            self._runner.shape.start_token,
            self._grammar if request.constrained else None,
            beams=request.beams,
            max_tokens=request.max_tokens,
            margin=request.margin,
        )

    def _note_cancellation(self, lane: int, future: Future[Output]) -> None:
        if future.cancelled():
            self._cancelled.append((lane, future))

    def _step(self) -> None:
        search, end_token = self._search, self._runner.shape.end_token
        try:
            hidden = self._runner.step(self._caches, beam.live_rows(search), search.parents)
            finished = beam.advance(search, hidden, self._runner.head, self._grammar, end_token)
        except Exception as error:
            for lane in list(self.running):
                self._finish(lane, error)
            return
        for lane in finished.tolist():
            if search.counts[lane, beam.FAILED]:
                self._finish(lane, FloatingPointError("the model's scores are not finite"))
            else:
                tokens, log_probabilities = beam.answer(search, lane)
                self.output_tokens += len(tokens)
                self._finish(lane, Output(tokens, log_probabilities, tokens[-1] == end_token))

    def _release(self, lane: int) -> Future[Output]:
        self._search.counts[lane, beam.LIVE] = 0
        self._caches.release(lane)
        self._free.append(lane)
        return self.running.pop(lane)

    def _finish(self, lane: int, outcome: Output | Exception) -> None:
        future = self._release(lane)
        with suppress(InvalidStateError):  # It was cancelled during this step.
            if isinstance(outcome, Output):
                future.set_result(outcome)
            else:
                future.set_exception(outcome)
