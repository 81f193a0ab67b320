"""Locust scenarios for a running gateway. Each stops by itself.

    locust -f loadtests/locustfile.py --headless --scenario ramp --input dev_inp.txt

--host defaults to 127.0.0.1:50051. Importing Locust patches the process, so never import this.
"""

import random
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from grpc.experimental import gevent as grpc_gevent
from locust import LoadTestShape, User, between, events, task

import chemscribe
from chemscribe.files import read_lines

grpc_gevent.init_gevent()

_EXAMPLE = Path(__file__).parents[1] / "examples" / "benzylacetamide.txt"
_BULK_SIZE = 50
# The share of --peak-users that is active, by how far the run has got.
SCENARIOS: dict[str, Callable[[float], float]] = {
    "steady": lambda _: 0.1,
    "ramp": lambda done: done,
    "burst": lambda done: 1.0 if 0.4 < done < 0.6 else 0.05,
    "mixed": lambda _: 0.05,
}


@events.init_command_line_parser.add_listener
def add_options(parser: Any) -> None:
    parser.add_argument("--scenario", choices=list(SCENARIOS), default="steady")
    parser.add_argument("--input", default="", help="one procedure a line (default: the example)")
    parser.add_argument("--seconds", type=float, default=60, help="the length of the run")
    parser.add_argument("--peak-users", type=int, default=100, help="at the top of a ramp or burst")
    parser.add_argument("--token-file", default="", help="the gateway's bearer token")
    parser.add_argument("--tls-ca", default="", help="use TLS, and trust this authority")


@cache
def _texts(path: str) -> list[str]:
    return (
        [line for line in read_lines(Path(path)) if line.strip()]
        if path
        else [_EXAMPLE.read_text("utf-8")]
    )


class Caller(User):
    abstract = True
    host = "127.0.0.1:50051"

    def on_start(self) -> None:
        options = self.environment.parsed_options
        token = Path(options.token_file).read_text().strip() if options.token_file else None
        self.texts = _texts(options.input)
        self.client = chemscribe.Client(self.host, timeout=120, token=token, tls_ca=options.tls_ca)

    def on_stop(self) -> None:
        self.client.close()

    def measure(self, name: str, inputs: Any) -> None:
        """Refusals get a row of their own, so that they do not flatter the latencies."""
        started, failure = time.perf_counter(), None
        try:
            self.client.transcribe(inputs)
        except chemscribe.ServerError as error:
            name, failure = (f"{name} (refused)", None) if error.retry_after else (name, error.code)
        elapsed = 1000 * (time.perf_counter() - started)
        events.request.fire(
            request_type="grpc",
            name=name,
            response_time=elapsed,
            response_length=0,
            exception=failure,
        )


class Interactive(Caller):
    wait_time = between(1, 3)

    @task
    def transcribe(self) -> None:
        self.measure("Transcribe", random.choice(self.texts))


class Bulk(Caller):
    fixed_count = 1

    @task
    def transcribe_stream(self) -> None:
        self.measure(f"TranscribeStream of {_BULK_SIZE}", random.choices(self.texts, k=_BULK_SIZE))


class Scenario(LoadTestShape):
    def tick(self) -> tuple[int, float, list[type[User]]] | None:
        options = self.runner.environment.parsed_options
        done, mixed = self.get_run_time() / options.seconds, options.scenario == "mixed"
        users = max(1, round(options.peak_users * SCENARIOS[options.scenario](done))) + mixed
        return (users, options.peak_users, [Interactive, Bulk][: 1 + mixed]) if done < 1 else None
