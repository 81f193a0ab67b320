"""The engine: one worker thread a core, sharing one copy of the weights and one scheduler."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.options import Options
from chemscribe.engine.request import Output, Request, Status, settle
from chemscribe.engine.runner import Runner
from chemscribe.engine.scheduler import Scheduler
from chemscribe.engine.worker import Worker
from chemscribe.errors import unavailable

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5


class Engine:
    """The kernels release the GIL, so threads scale. Cancelling a future frees its lane.

    If a worker crashes or hangs, the engine stops for good, and everyone who waits is told.
    """

    def __init__(
        self, runner: Runner, grammar: NDArray[np.int64], version: str, options: Options
    ) -> None:
        self.version = version
        self._scheduler = Scheduler()
        self._stopped = threading.Event()
        count = runner.device.workers(options.threads)
        self._workers = [Worker(runner, grammar, self._scheduler) for _ in range(count)]
        self._threads = [
            threading.Thread(target=self._work, args=(w,), daemon=True) for w in self._workers
        ]
        for thread in self._threads:
            thread.start()
        threading.Thread(target=self._watch, args=(options.stall_seconds,), daemon=True).start()

    def submit(self, requests: Sequence[Request], urgent: bool = False) -> list[Future[Output]]:
        return self._scheduler.submit(requests, urgent)

    def status(self) -> Status:
        return Status(
            healthy=not self._stopped.is_set(),
            running=sum(len(worker.running) for worker in self._workers),
            waiting_tokens=self._scheduler.waiting_tokens,
            output_tokens=sum(worker.output_tokens for worker in self._workers),
        )

    def close(self) -> None:
        """Fail whatever is unfinished, and wait for the workers unless one has hung."""
        if not self._stopped.is_set():
            self._stop("the model is closed")
            for thread in self._threads:
                thread.join()

    def _work(self, worker: Worker) -> None:
        reason = "the model is closed"
        try:
            worker.run()
        except Exception as error:
            log.exception("the engine crashed")
            reason = f"the engine crashed ({type(error).__name__})"
        self._stop(reason)

    def _watch(self, stall_seconds: float) -> None:
        # Counted in looks, not by the clock, so that a suspended process is not taken for hung.
        last = [(0, 0)] * len(self._workers)
        while not self._stopped.wait(_WATCH_SECONDS):
            last = [
                (worker.beats, looks + 1 if worker.running and worker.beats == beats else 0)
                for worker, (beats, looks) in zip(self._workers, last, strict=True)
            ]
            if max(looks for _, looks in last) * _WATCH_SECONDS > stall_seconds:
                log.error("the engine hung")
                self._stop("the engine hung")

    def _stop(self, reason: str) -> None:
        self._stopped.set()
        running = [job.future for worker in self._workers for job in list(worker.running.values())]
        for future in self._scheduler.close(reason) + running:
            settle(future, unavailable(reason))
