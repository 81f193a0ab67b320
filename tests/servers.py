"""Real servers with faults planted, and ways to watch them."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from chemscribe.v1.service_pb2 import TranscribeRequest, TranscribeStreamRequest
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub
from samples import EXAMPLE, PROCEDURES, eventually
from server import Server

FAULTS = {
    name: "water " * n for name, n in {"raises": 11, "nan": 12, "crash": 13, "hang": 14}.items()
}
FAULT_FOLDER = str(Path(__file__).with_name("faults"))
ENGINES = {"embedded": [], "triton": ["--triton", "local"]}
SHORT = PROCEDURES[1]
# Takes minutes while the brake is on.
LONG = " ".join([EXAMPLE] * 4)
CODES = grpc.StatusCode


class FaultyServer(Server):
    def __init__(self, command, *flags):
        self._brakes = tempfile.TemporaryDirectory()
        self._brake = Path(self._brakes.name, "on")
        environment = os.environ | {"PYTHONPATH": FAULT_FOLDER, "FAULT_BRAKE": str(self._brake)}
        super().__init__(command, "--log-level", "debug", *flags, environment=environment)
        self.channel = grpc.insecure_channel(self.address)
        self.stub = ChemScribeServiceStub(self.channel)

    def __exit__(self, *details):
        self.channel.close()
        self._brakes.cleanup()
        super().__exit__(*details)

    @contextmanager
    def braked(self):
        self._brake.touch()
        try:
            yield
        finally:
            self._brake.unlink()

    def call(self, text, **options):
        return self.stub.Transcribe.future(TranscribeRequest(text=text), **options)

    def stream(self, texts, **options):
        requests = (TranscribeStreamRequest(text=text, id=str(i)) for i, text in enumerate(texts))
        return self.stub.TranscribeStream(requests, **options)

    def serving(self, service=""):
        answer = health_pb2_grpc.HealthStub(self.channel).Check(
            health_pb2.HealthCheckRequest(service=service), timeout=30
        )
        return answer.status == answer.SERVING

    def wait_until_busy(self):
        eventually(lambda: self.metric("running_windows"))

    def wait_until_empty(self):
        eventually(
            lambda: (
                not any(map(self.metric, ("admitted_tokens", "running_windows", "waiting_tokens")))
            )
        )

    def assert_recovered(self, scribe):
        """What must hold after every fault."""
        eventually(self.serving)
        self.wait_until_empty()
        assert self.call(SHORT).result() == scribe.transcribe(SHORT)
        eventually(lambda: self.metric("accepted_total") == self.metric("finished_total"))


def code_of_stream(stream):
    """The results that came, and how it ended."""
    results = []
    try:
        results.extend(response.result for response in stream)
    except grpc.RpcError as error:
        return results, error.code()
    return results, CODES.OK
