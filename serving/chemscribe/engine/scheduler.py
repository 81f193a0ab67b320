"""The queues that every worker draws from. They decide who starts when, and run no model."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from chemscribe.engine.request import Output, Request
from chemscribe.errors import unavailable

# Source tokens that a worker may encode between two decode steps, so that neither starves.
ENCODE_BUDGET = 1024
# Lanes that bulk work leaves free, so that urgent work can always start.
RESERVED_LANES = 4


class Job(NamedTuple):
    request: Request
    future: Future[Output]
    urgent: bool


class Scheduler:
    """Requests arrive in groups, one a text. Urgent groups go first, in order.

    The two oldest bulk groups take turns, so that short texts do not wait for all of a long one.
    """

    def __init__(self) -> None:
        self._queues: dict[bool, deque[deque[Job]]] = {True: deque(), False: deque()}
        self._changed = threading.Condition()
        self._closed: str | None = None

    def submit(self, requests: Sequence[Request], urgent: bool) -> list[Future[Output]]:
        jobs = [Job(request, Future(), urgent) for request in requests]
        with self._changed:
            if self._closed:
                raise unavailable(self._closed)
            if jobs:
                # Longest first, so that the workers finish a text at about the same time.
                self._queues[urgent].append(deque(sorted(jobs, key=lambda j: -j.request.length)))
                self._changed.notify(len(jobs))
        return [job.future for job in jobs]

    @property
    def waiting_tokens(self) -> int:
        with self._changed:
            jobs = [job for queue in self._queues.values() for group in queue for job in group]
        return sum(job.request.length for job in jobs if not job.future.done())

    def wait(self, busy: bool) -> bool:
        """Block an idle worker until there is work. False once the scheduler is closed."""
        if not busy:
            with self._changed:
                self._changed.wait_for(lambda: any(self._queues.values()) or self._closed)
        return not self._closed

    def admit(self, free_lanes: int, urgent_running: bool, bulk_first: bool) -> Iterator[Job]:
        """Jobs to start before the next step. Each is taken only when the worker asks for it, so
        while one worker encodes, another takes the next."""
        budget = ENCODE_BUDGET
        while free_lanes and budget > 0:
            order: tuple[bool, ...] = (False, True) if bulk_first else (True,)
            if not bulk_first and not urgent_running:
                order += (False,) * (free_lanes > RESERVED_LANES)
            if not (job := self._take(order)):
                return
            if not job.future.cancelled():
                free_lanes, budget = free_lanes - 1, budget - job.request.length
                urgent_running, bulk_first = urgent_running or job.urgent, False
                yield job

    def _take(self, order: tuple[bool, ...]) -> Job | None:
        with self._changed:
            for urgent in order:
                if queue := self._queues[urgent]:
                    group = queue.popleft()
                    job = group.popleft()
                    if group:
                        queue.insert(0 if urgent else 1, group)
                    return job
        return None

    def close(self, reason: str) -> list[Future[Output]]:
        """Refuse new requests, and hand back those that wait."""
        with self._changed:
            self._closed = self._closed or reason
            self._changed.notify_all()
        return [job.future for job in iter(lambda: self._take((True, False)), None)]
