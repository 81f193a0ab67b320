"""The engine: one worker thread a core, sharing one copy of the weights and one queue."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
from numba import config
from numpy.typing import NDArray

from chemscribe.engine.request import Output, Request
from chemscribe.engine.runner import Runner
from chemscribe.engine.scheduler import Scheduler
from chemscribe.engine.worker import Worker


class Engine:
    """The kernels release the GIL, so threads scale. Cancelling a future frees its lane."""

    def __init__(
        self, runner: Runner, grammar: NDArray[np.int64], threads: int | None = None
    ) -> None:
        self._scheduler = Scheduler()
        count = threads or config.NUMBA_DEFAULT_NUM_THREADS
        self._workers = [Worker(runner, grammar, self._scheduler) for _ in range(count)]
        self._threads = [
            threading.Thread(target=w.run, name="engine", daemon=True) for w in self._workers
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, requests: Sequence[Request]) -> list[Future[Output]]:
        return self._scheduler.submit(requests)

    @property
    def running(self) -> int:
        """Requests that hold a lane."""
        return sum(len(worker.running) for worker in self._workers)

    @property
    def output_tokens(self) -> int:
        """Tokens in all the answers so far."""
        return sum(worker.output_tokens for worker in self._workers)

    def close(self) -> None:
        """Cancel whatever is unfinished, and stop the workers."""
        self._scheduler.close()
        for thread in self._threads:
            thread.join()
