"""Admit inputs, run them, and account for each exactly once."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from chemscribe.engine.request import Backend
from chemscribe.errors import ChemScribeError, unavailable
from chemscribe.gateway.admission import Admission
from chemscribe.gateway.metrics import Metrics
from chemscribe.results import status_of

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Job = Callable[[], Coroutine[Any, Any, Result]]


class Work:
    """Unary calls and streams have a capacity each, so neither can crowd the other out. A unary
    call that does not fit is refused; a stream is made to wait."""

    def __init__(self, engine: Backend, max_tokens: int) -> None:
        self._unary, self._streams = Admission(max_tokens), Admission(max_tokens)
        self.metrics = Metrics(engine, {"unary": self._unary, "stream": self._streams})
        self.draining = asyncio.Event()

    @property
    def idle(self) -> bool:
        return not (self._unary.used or self._streams.used)

    def check_open(self) -> None:
        if self.draining.is_set():
            raise unavailable("the server is shutting down")

    @contextmanager
    def counting_refusals(self, method: str) -> Iterator[None]:
        try:
            yield
        except ChemScribeError as error:
            code = status_of(error)[0]
            self.metrics.refused.labels(method, code).inc()
            log.debug("refused", extra={"fields": {"method": method, "code": code}})
            raise

    def start_now(self, method: str, characters: int, job: Job[Result]) -> asyncio.Task[Result]:
        self.check_open()
        self._unary.take(self._unary.cost(characters))
        return self._start(method, self._unary, characters, job)

    async def start_in_turn(
        self, method: str, characters: int, job: Job[Result]
    ) -> asyncio.Task[Result]:
        await self._streams.wait(self._streams.cost(characters))
        return self._start(method, self._streams, characters, job)

    def _start(
        self, method: str, admission: Admission, characters: int, job: Job[Result]
    ) -> asyncio.Task[Result]:
        started = time.monotonic()

        # A callback, because a task that is cancelled before its first step never runs at all.
        def finish(task: asyncio.Task[Result]) -> None:
            seconds = time.monotonic() - started
            error = None if task.cancelled() else task.exception()
            code = "CANCELLED" if task.cancelled() else status_of(error)[0] if error else "OK"
            admission.release(admission.cost(characters), seconds)
            self.metrics.finished.labels(method, code).inc()
            if code == "OK":
                self.metrics.seconds.labels(method).observe(seconds)
            fields = {
                "method": method,
                "code": code,
                "characters": characters,
                "ms": round(1000 * seconds),
            }
            if code == "INTERNAL":
                log.error("finished", exc_info=error, extra={"fields": fields})
            else:
                log.info("finished", extra={"fields": fields})

        self.metrics.accepted.labels(method).inc()
        task = asyncio.create_task(job())
        task.add_done_callback(finish)
        return task
