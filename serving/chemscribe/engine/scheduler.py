"""The queue that every worker draws from. It decides who starts when, and runs no model."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from chemscribe.engine.request import Output, Request
from chemscribe.errors import ChemScribeError

# Source tokens that a worker may encode between two decode steps, so that neither starves.
ENCODE_BUDGET = 1024


class Job(NamedTuple):
    request: Request
    future: Future[Output]


class Scheduler:
    """Requests arrive in groups, one a text. The groups take turns, so that a paragraph does not
    wait for all of a long document; few enough do so at once that texts still finish in order."""

    def __init__(self, taking_turns: int = 2) -> None:
        self._groups: deque[deque[Job]] = deque()
        self._taking_turns = taking_turns
        self._changed = threading.Condition()
        self._closed = False

    def submit(self, requests: Sequence[Request]) -> list[Future[Output]]:
        jobs = [Job(request, Future()) for request in requests]
        with self._changed:
            if self._closed:
                raise ChemScribeError("the model is closed")
            if jobs:
                # Longest first, so that the workers finish a text at about the same time.
                self._groups.append(deque(sorted(jobs, key=lambda job: -job.request.length)))
                self._changed.notify(len(jobs))
        return [job.future for job in jobs]

    def wait(self, busy: bool) -> bool:
        """Block an idle worker until there is work. False once the scheduler is closed."""
        if not busy:
            with self._changed:
                self._changed.wait_for(lambda: self._groups or self._closed)
        return not self._closed

    def admit(self, free_lanes: int) -> Iterator[Job]:
        """Jobs to start before the next step. Each is taken only when the worker asks for it, so
        while one worker encodes, another takes the next."""
        budget = ENCODE_BUDGET
        while free_lanes and budget > 0 and (job := self._take()):
            if not job.future.cancelled():
                free_lanes, budget = free_lanes - 1, budget - job.request.length
                yield job

    def _take(self) -> Job | None:
        with self._changed:
            if not self._groups:
                return None
            group = self._groups.popleft()
            job = group.popleft()
            if group:
                self._groups.insert(self._taking_turns - 1, group)
            return job

    def close(self) -> None:
        """Refuse new requests, and cancel those that wait."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        while job := self._take():
            job.future.cancel()
