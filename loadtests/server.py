"""Start a server for a load test or a test, and read its metrics."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.request import ProxyHandler, build_opener

import psutil
from prometheus_client.parser import text_string_to_metric_families


def peak_memory_mb(pid: int) -> int:
    """The most that a process has had resident. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


class Server:
    """`chemscribe COMMAND` on a free loopback port, ready when the constructor returns."""

    def __init__(
        self, command: str, *flags: str, environment: Mapping[str, str] | None = None
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        ports = ["--port", "0", *(["--metrics-port", "0"] if command == "serve" else [])]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "chemscribe", command, *ports, *flags],
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
            )
        assert self.process.stdout
        with self.process.stdout:
            ready = self.process.stdout.readline()
        if not ready:
            raise RuntimeError(f"the server did not start:\n{self.log()}")
        self.address = ready.split()[-1]

    def log(self) -> str:
        return self._log.read_text("utf-8")

    def family(self) -> list[psutil.Process]:
        """The server's process, then Triton's and its Python backend's, if it has them."""
        own = psutil.Process(self.process.pid)
        return [own, *own.children(recursive=True)]

    def peak_memory_mb(self) -> int:
        return sum(peak_memory_mb(process.pid) for process in self.family())

    def get(self, path: str) -> str:
        """A page of the metrics port."""
        port = next(
            json.loads(line)["port"] for line in self.log().splitlines() if "metrics are" in line
        )
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as response:
            return str(response.read().decode())

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples of `chemscribe_NAME` that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == f"chemscribe_{name}" and labels.items() <= sample.labels.items()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(40)
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()
