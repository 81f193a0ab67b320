"""Run a Triton server, and start it again whenever it dies or its engine stops answering."""

import asyncio
import ctypes
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from chemscribe.engine.options import Options
from chemscribe.errors import ChemScribeError
from chemscribe.network import join_address
from chemscribe.triton import wire
from chemscribe.triton.binaries import repository, server_command
from chemscribe.triton.replica import PROBE_EVERY, Replica

log = logging.getLogger(__name__)

_SHARED_MEMORY = "chemscribe_triton_"
_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 5
_MISSED_PROBES = 2


@asynccontextmanager
async def supervised(
    options: Options, host: str, port: int, metrics_port: int | None = None
) -> AsyncIterator[str]:
    """Yield the address of a ready Triton. Port 0 takes a free one."""
    with socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    ) as trial:
        port = trial.getsockname()[1]
    supervisor = _Supervisor(options, host, port, metrics_port)
    try:
        if not await supervisor.start():
            raise ChemScribeError("Triton did not start; its log above says why")
        keeper = asyncio.create_task(supervisor.keep_running())
        try:
            yield join_address(host, port)
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
    finally:
        await supervisor.stop(gently=True)
        await supervisor.replica.close()


class _Supervisor:
    def __init__(self, options: Options, host: str, port: int, metrics_port: int | None) -> None:
        self._command, self._environment = server_command()
        self._environment |= wire.to_environment(options)
        self._command += [
            f"--model-repository={repository()}",
            "--disable-auto-complete-config",
            "--allow-http=false",
            f"--grpc-address={f'[{host}]' if ':' in host else host}",
            f"--grpc-port={port}",
            f"--allow-metrics={str(bool(metrics_port)).lower()}",
            f"--exit-timeout-secs={_EXIT_SECONDS}",
            "--log-info=false",
            f"--backend-config=python,shm-region-prefix-name={_SHARED_MEMORY}{os.getpid()}_",
        ]
        if metrics_port:
            self._command += [f"--metrics-address={host}", f"--metrics-port={metrics_port}"]
        self._process: asyncio.subprocess.Process | None = None
        self.replica = Replica(
            join_address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
        )

    async def start(self) -> bool:
        """False if it exits before it is ready."""
        _remove_shared_memory()
        prctl = ctypes.CDLL(None).prctl
        self._process = await asyncio.create_subprocess_exec(
            *self._command,
            env=self._environment,
            stdout=sys.stderr,
            # Its own session, so that Ctrl-C drains the gateway first; and it dies when we do.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        while self._process.returncode is None:
            if await self.replica.probe():
                return True
            await asyncio.sleep(PROBE_EVERY / 5)
        return False

    async def keep_running(self) -> None:
        missed = 0
        while True:
            await asyncio.sleep(PROBE_EVERY)
            missed = 0 if await self.replica.probe() else missed + 1
            if missed >= _MISSED_PROBES:
                log.error("restarting Triton: %s", self.replica.problem)
                await self.stop(gently=False)
                await self.start()
                missed = 0

    async def stop(self, gently: bool) -> None:
        if process := self._process:
            with suppress(ProcessLookupError, TimeoutError):
                if gently:
                    process.terminate()
                    await asyncio.wait_for(process.wait(), _EXIT_SECONDS + 2)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        _remove_shared_memory()


def _remove_shared_memory() -> None:
    """A killed Triton leaves its regions behind: ours, and those of supervisors that are gone."""
    for region in Path("/dev/shm").glob(f"{_SHARED_MEMORY}*"):
        owner = region.name.removeprefix(_SHARED_MEMORY).split("_")[0]
        if owner == str(os.getpid()) or not Path("/proc", owner).exists():
            with suppress(OSError):
                region.unlink()
