"""One core's batch: admit, step, finish."""

from collections import deque
from concurrent.futures import Future
from functools import partial

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.request import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, Output, settle
from chemscribe.engine.runner import Runner
from chemscribe.engine.scheduler import Job, Scheduler
from chemscribe.limits import MAX_BEAMS
from chemscribe_kernels import beam

# While urgent requests run, bulk ones stand still, except for one step in this many.
BULK_TURN = 32


class Worker:
    def __init__(self, runner: Runner, grammar: NDArray[np.int64], scheduler: Scheduler) -> None:
        self.running: dict[int, Job] = {}
        self.output_tokens = 0
        # Counts encodes and steps, for the watchdog.
        self.beats = 0
        self._runner, self._grammar, self._scheduler = runner, grammar, scheduler
        lanes = runner.device.lanes
        self._search = beam.new_search(lanes, MAX_BEAMS, MAX_SOURCE_TOKENS, MAX_OUTPUT_TOKENS)
        self._caches = runner.new_caches()
        self._free = list(range(lanes))
        self._urgent = 0
        # Filled from any thread, so that a step need not ask each request if it was cancelled.
        self._cancelled: deque[tuple[int, Job]] = deque()

    def run(self) -> None:
        """Until the scheduler closes. An error in a step is no one request's, and ends the run."""
        urgent_steps = 0
        while self._scheduler.wait(busy=bool(self.running)):
            urgent_steps = urgent_steps + 1 if self._urgent else 0
            bulk_turn = urgent_steps % BULK_TURN == BULK_TURN - 1
            # On its turn, bulk work starts only where none is running.
            bulk_first = bulk_turn and len(self.running) == self._urgent
            for job in self._scheduler.admit(len(self._free), self._urgent > 0, bulk_first):
                self._start(job)
            while self._cancelled:
                lane, job = self._cancelled.popleft()
                if self.running.get(lane) is job:
                    self._release(lane)
            if self.running:
                self._step(urgent_only=self._urgent > 0 and not bulk_turn)

    def _start(self, job: Job) -> None:
        request, lane = job.request, self._free.pop()
        self.running[lane] = job
        self._urgent += job.urgent
        self.beats += 1
        job.future.add_done_callback(partial(self._note_cancellation, lane, job))
        try:
            self._runner.start(self._caches, lane, request)
        except Exception as error:
            settle(self._release(lane), error)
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
            urgent=job.urgent,
        )

    def _note_cancellation(self, lane: int, job: Job, future: Future[Output]) -> None:
        if future.cancelled():
            self._cancelled.append((lane, job))

    def _step(self, urgent_only: bool) -> None:
        search, runner = self._search, self._runner
        self.beats += 1
        rows = beam.live_rows(search, urgent_only)
        hidden = runner.step(self._caches, rows, search.parents)
        end_token = runner.shape.end_token
        for lane in beam.advance(
            search, rows, hidden, runner.head, self._grammar, end_token
        ).tolist():
            outcome: Output | Exception = FloatingPointError("the model's scores are not finite")
            if not search.counts[lane, beam.FAILED]:
                tokens, log_probabilities = beam.answer(search, lane)
                self.output_tokens += len(tokens)
                outcome = Output(tokens, log_probabilities, tokens[-1] == end_token)
            settle(self._release(lane), outcome)

    def _release(self, lane: int) -> Future[Output]:
        self._search.counts[lane, beam.LIVE] = 0
        self._caches.release(lane)
        self._free.append(lane)
        job = self.running.pop(lane)
        self._urgent -= job.urgent
        return job.future
