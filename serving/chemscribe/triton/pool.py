"""Triton replicas as one engine: work goes to the least loaded, and moves on if that one dies."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import Self

from chemscribe.engine.request import Output, Request, Status, settle
from chemscribe.errors import overloaded, unavailable
from chemscribe.triton import wire
from chemscribe.triton.replica import PROBE_EVERY, Replica, ReplicaError

log = logging.getLogger(__name__)


class TritonPool:
    """Made and entered on the event loop; `submit` may be called from any thread.

    `model` is the version whose tokenizer the caller uses. The first replica that serves it fixes
    the device and precision, and replicas that differ get no work, so answers never depend on
    where they ran.
    """

    def __init__(self, addresses: Sequence[str], model: str) -> None:
        self.version = self._model = model
        self._replicas = [Replica(address) for address in addresses]
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._tasks.update(asyncio.create_task(self._watch(r)) for r in self._replicas)
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for replica in self._replicas:
            await replica.close()

    def _usable(self) -> list[Replica]:
        return [r for r in self._replicas if r.status.healthy and r.version == self.version]

    def status(self) -> Status:
        states = [replica.status for replica in self._usable()]
        return Status(
            healthy=bool(states),
            running=sum(state.running for state in states),
            waiting_tokens=sum(state.waiting_tokens for state in states),
            output_tokens=sum(state.output_tokens for state in states),
        )

    def submit(self, requests: Sequence[Request], urgent: bool = False) -> list[Future[Output]]:
        jobs: list[tuple[Request, Future[Output]]] = [(request, Future()) for request in requests]
        self._loop.call_soon_threadsafe(self._start, jobs, urgent)
        return [future for _, future in jobs]

    def _start(self, jobs: list[tuple[Request, Future[Output]]], urgent: bool) -> None:
        self._tasks.add(task := asyncio.create_task(self._run(jobs, urgent)))
        task.add_done_callback(self._tasks.discard)

        # A text's windows are cancelled together, so any one of them speaks for all.
        def stop_if_cancelled(future: Future[Output]) -> None:
            if future.cancelled():
                self._loop.call_soon_threadsafe(task.cancel)

        for _, future in jobs:
            future.add_done_callback(stop_if_cancelled)

    async def _run(self, jobs: list[tuple[Request, Future[Output]]], urgent: bool) -> None:
        # Each replica gets one try, so that an input which kills them cannot go round for ever.
        tried: list[Replica] = []
        error = unavailable("no Triton replica is ready")
        try:
            while jobs := [job for job in jobs if not job[1].done()]:
                if not (untried := [r for r in self._usable() if r not in tried]):
                    break
                tried.append(replica := min(untried, key=lambda r: r.load))
                try:
                    await replica.call(
                        wire.write_requests([request for request, _ in jobs]),
                        {"version": self.version, "urgent": urgent},
                        partial(_deliver, [future for _, future in jobs]),
                    )
                except ReplicaError as failure:
                    if wire.QUEUE_FULL in str(failure):
                        error = overloaded(retry_after=1.0)
        finally:
            for _, future in jobs:
                settle(future, error)

    async def _watch(self, replica: Replica) -> None:
        reported = ""
        while True:
            healthy = await replica.probe()
            if healthy and self.version == self._model and replica.version.startswith(self._model):
                self.version = replica.version
            state = (
                f"runs {replica.version}, not {self.version}"
                if healthy
                else f"is down: {replica.problem}"
            )
            if replica in self._usable():
                state = "is ready"
            if state != reported:
                level = logging.INFO if state == "is ready" else logging.WARNING
                log.log(level, "Triton at %s %s", replica.address, reported := state)
            await asyncio.sleep(PROBE_EVERY)


def _deliver(futures: list[Future[Output]], read: wire.Reader) -> None:
    index, outcome = wire.read_output(read)
    settle(futures[index], outcome)
