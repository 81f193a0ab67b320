"""The RPCs, embedded and through Triton."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import BadRequest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

import chemscribe
from chemscribe.cli.main import main
from chemscribe.limits import MAX_MESSAGE_BYTES
from chemscribe.v1.service_pb2 import (
    TranscribeRequest,
    TranscribeStreamRequest,
    TranscribeStreamResponse,
)
from samples import EXAMPLE, EXAMPLE_FILE, PROCEDURES
from server import Server
from servers import CODES, LONG, SHORT

SERVICE = "chemscribe.v1.ChemScribeService"


@pytest.fixture
def client(server):
    with chemscribe.Client(server.address) as client:
        yield client


def test_answers_equal_the_local_ones(client, scribe):
    inputs = [*PROCEDURES, "", "x" * 500_001, "\ud800", "...", SHORT + " " * 6000 + EXAMPLE]
    expected = scribe.transcribe(inputs)
    assert client.transcribe(inputs) == expected
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(client.transcribe, PROCEDURES)) == expected[:5]
    assert client.transcribe(EXAMPLE, beams=4) == scribe.transcribe(EXAMPLE, beams=4)
    assert expected[0].model_version.endswith("-cpu-int8")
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
def test_bad_input_names_its_field_and_spoils_no_stream(server, fields, named):
    call = server.stub.Transcribe.future(TranscribeRequest(**fields))
    assert call.code() == CODES.INVALID_ARGUMENT
    assert rpc_status.from_call(call).details[1].Unpack(detail := BadRequest())
    assert detail.field_violations[0].field == named
    requests = [
        TranscribeStreamRequest(id="bad", **fields),
        TranscribeStreamRequest(id="good", text=SHORT),
    ]
    bad, good = server.stub.TranscribeStream(iter(requests))
    assert (bad.id, bad.result.error.code, bad.result.error.message) == ("bad", 3, call.details())
    assert good.id == "good" and good.result.operations


def test_a_request_that_is_not_utf8_spoils_no_stream(server):
    bad, good = b"\n\x03\xed\xa0\xbd", TranscribeStreamRequest(text=SHORT).SerializeToString()
    for method in ("Transcribe", "Score"):
        assert (
            server.channel.unary_unary(f"/{SERVICE}/{method}").future(bad).code()
            == CODES.INVALID_ARGUMENT
        )
    stream = server.channel.stream_stream(
        f"/{SERVICE}/TranscribeStream", None, TranscribeStreamResponse.FromString
    )
    assert [response.result.error.code for response in stream(iter([bad, good]))] == [3, 0]


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_the_message_limit_is_exact(server, compression):
    def code(size):
        request = TranscribeStreamRequest(text="...", id="x" * (size - 10))
        assert request.ByteSize() == size
        # Transcribe ignores the field that pads it.
        call = server.channel.unary_unary(f"/{SERVICE}/Transcribe")
        return call.future(request.SerializeToString(), compression=compression).code()

    assert (code(MAX_MESSAGE_BYTES), code(MAX_MESSAGE_BYTES + 1)) == (
        CODES.OK,
        CODES.RESOURCE_EXHAUSTED,
    )


def test_a_compressed_bomb_is_not_inflated(server):
    before = server.peak_memory_mb()
    call = server.call("x" * (200 << 20), compression=grpc.Compression.Gzip)
    assert call.code() == CODES.RESOURCE_EXHAUSTED
    assert server.peak_memory_mb() - before < 100


def test_the_clients_errors(client, server):
    with pytest.raises(chemscribe.InputError, match="expected an operation"):
        client.score("prose", "")
    with pytest.raises(ZeroDivisionError):
        client.transcribe(str(1 / n) for n in (1, 0))
    with (
        chemscribe.Client(server.address, timeout=0.001) as hasty,
        pytest.raises(chemscribe.ServerError) as raised,
    ):
        hasty.transcribe(LONG)
    assert raised.value.code == "DEADLINE_EXCEEDED"


def test_health(server):
    assert server.serving() and server.serving(SERVICE)
    assert server.get("/ready") == ""
    with pytest.raises(grpc.RpcError) as raised:
        server.serving("no.such.Service")
    assert raised.value.code() == CODES.NOT_FOUND


def test_reflection_is_enough_to_make_a_call(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert SERVICE in database.get_services()
    method = DescriptorPool(database).FindServiceByName(SERVICE).methods_by_name["Transcribe"]
    request, response = map(GetMessageClass, (method.input_type, method.output_type))
    call = server.channel.unary_unary(
        f"/{SERVICE}/Transcribe", request.SerializeToString, response.FromString
    )
    assert call(request(text=SHORT)).operations[0].reagents[0].name.text.endswith("water")


def test_the_cli_as_a_client(server, scribe, capsys):
    assert (
        main(["transcribe", str(EXAMPLE_FILE), "--server", server.address, "--format", "chemtrans"])
        == 0
    )
    assert capsys.readouterr().out == scribe.transcribe(EXAMPLE).notation + "\n"


def test_everything_listens_on_loopback_and_shares_no_port(server, engine_flags):
    sockets = [
        c
        for process in server.family()
        for c in process.net_connections()
        if c.status == psutil.CONN_LISTEN
    ]
    assert len(sockets) == 2 + bool(engine_flags)
    assert {c.laddr.ip.removeprefix("::ffff:") for c in sockets} == {"127.0.0.1"}
    with pytest.raises(RuntimeError, match="in use"):
        Server("serve", "--port", server.address.split(":")[1])
