import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import chemscribe
from chemscribe.cli.main import main
from chemscribe.gateway.server import listening
from chemscribe.v1.service_pb2 import TranscribeRequest, TranscribeStreamRequest
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub
from samples import EXAMPLE, EXAMPLE_FILE, PROCEDURES, eventually

SERVE = [sys.executable, "-m", "chemscribe", "serve", "--port"]
SERVICE = "chemscribe.v1.ChemScribeService"
LONG = " ".join(f"The solid was washed with {n} mL of water." for n in range(5000))


def start_server():
    process = subprocess.Popen([*SERVE, "0"], stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().split()[-1]


@pytest.fixture(scope="module")
def address(scribe):
    process, address = start_server()
    with process:
        yield address
        process.terminate()


@pytest.fixture
def client(address):
    with chemscribe.Client(address) as client:
        yield client


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


def test_answers_equal_the_local_ones(client, scribe):
    inputs = [*PROCEDURES, "", "x" * 500_001, "\ud800", " ".join(PROCEDURES * 8)]
    expected = scribe.transcribe(inputs)
    assert client.transcribe(inputs) == expected
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(client.transcribe, PROCEDURES)) == expected[:5]
    assert client.transcribe(EXAMPLE, beams=4) == scribe.transcribe(EXAMPLE, beams=4)
    notations = [result.notation for result in expected[:3]]
    assert client.score(notations, notations[::-1]) == chemscribe.score(notations, notations[::-1])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({}, "text"),
        ({"text": "x" * 500_001}, "text"),
        ({"text": "a", "beams": 0}, "beams"),
        ({"text": "a", "beams": 9}, "beams"),
    ],
    ids=["empty", "long", "no-beams", "many-beams"],
)
def test_bad_input_names_its_field_and_spoils_no_stream(channel, fields, named):
    stub = ChemScribeServiceStub(channel)
    with pytest.raises(grpc.RpcError) as raised:
        stub.Transcribe(TranscribeRequest(**fields))
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert raised.value.details().startswith(named)
    requests = [
        TranscribeStreamRequest(id="bad", **fields),
        TranscribeStreamRequest(id="good", text=PROCEDURES[1]),
    ]
    bad, good = stub.TranscribeStream(iter(requests))
    assert (bad.id, bad.result.error.code, bad.result.error.message) == (
        "bad",
        3,
        raised.value.details(),
    )
    assert good.id == "good" and good.result.operations


def test_a_stream_longer_than_its_read_ahead(client):
    results = client.transcribe(["...", ""] * 700)
    assert [result.HasField("error") for result in results] == [False, True] * 700


def test_the_clients_errors(client, address):
    with pytest.raises(chemscribe.InputError, match="expected an operation"):
        client.score("prose", "")
    with pytest.raises(ZeroDivisionError):
        client.transcribe(str(1 / n) for n in (1, 0))
    with (
        chemscribe.Client(address, timeout=0.001) as hasty,
        pytest.raises(chemscribe.ServerError) as raised,
    ):
        hasty.transcribe(LONG)
    assert raised.value.code == "DEADLINE_EXCEEDED"


def test_health(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in ("", SERVICE):
        assert (
            check(health_pb2.HealthCheckRequest(service=service)).status
            == health_pb2.HealthCheckResponse.SERVING
        )


def test_reflection_is_enough_to_make_a_call(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    assert SERVICE in database.get_services()
    method = DescriptorPool(database).FindServiceByName(SERVICE).methods_by_name["Transcribe"]
    request, response = map(GetMessageClass, (method.input_type, method.output_type))
    call = channel.unary_unary(
        f"/{SERVICE}/Transcribe", request.SerializeToString, response.FromString
    )
    assert call(request(text=PROCEDURES[1])).operations[0].reagents[0].name.text.endswith("water")


def test_the_cli_as_a_client(address, scribe, capsys):
    assert (
        main(["transcribe", str(EXAMPLE_FILE), "--server", address, "--format", "chemtrans"]) == 0
    )
    assert capsys.readouterr().out == scribe.transcribe(EXAMPLE).notation + "\n"


def test_it_binds_loopback_and_shares_no_port(address):
    host, port = address.split(":")
    assert host == "127.0.0.1"
    second = subprocess.run([*SERVE, port], capture_output=True, text=True, timeout=120)
    assert second.returncode == 1 and "in use" in second.stderr


def test_sigterm_lets_a_stream_finish(scribe):
    process, address = start_server()
    with process, chemscribe.Client(address) as client:
        results = client.transcribe_stream(["...", *PROCEDURES * 3])
        next(results)
        process.send_signal(signal.SIGTERM)
        assert list(results) == scribe.transcribe(PROCEDURES) * 3
        assert process.wait() == 0


@pytest.mark.parametrize("streaming", [False, True])
def test_a_cancelled_call_frees_its_lanes(scribe, streaming):
    engine = scribe.task.engine

    async def scenario():
        async with (
            listening(scribe.task, 0) as address,
            grpc.aio.insecure_channel(address) as channel,
        ):
            stub, before = ChemScribeServiceStub(channel), engine.output_tokens
            if streaming:
                call = stub.TranscribeStream(iter([TranscribeStreamRequest(text=LONG)] * 2))
            else:
                call = stub.Transcribe(TranscribeRequest(text=LONG))
            await asyncio.to_thread(eventually, lambda: engine.running)
            call.cancel()
            await asyncio.to_thread(eventually, lambda: not engine.running)
            return engine.output_tokens - before

    assert asyncio.run(scenario()) < 5000
