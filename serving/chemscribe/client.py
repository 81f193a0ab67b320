"""A gateway's client, with the methods of the local model."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import grpc
from google.rpc.error_details_pb2 import BadRequest, RetryInfo
from grpc_status import rpc_status

from chemscribe.errors import InputError, ServerError
from chemscribe.interface import Interface, Progress, each
from chemscribe.limits import check_beams, check_text
from chemscribe.results import failure
from chemscribe.v1.score_pb2 import ScoreRequest, ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeRequest, TranscribeResponse, TranscribeStreamRequest
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub


class Client(Interface):
    """Safe to share between threads. `timeout` is each call's deadline, in seconds.

    `tls` trusts the public authorities, and `tls_ca` a private one. `tls_cert` and `tls_key` are
    for mutual TLS. All three are paths of PEM files, and imply `tls`.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        timeout: float | None = None,
        token: str | None = None,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        tls_cert: str | Path | None = None,
        tls_key: str | Path | None = None,
    ) -> None:
        if bool(tls_cert) != bool(tls_key):
            raise InputError("a client certificate and its key go together")
        if token is not None and not re.fullmatch("[!-~]+", token):
            raise InputError("a token is one word of printable ASCII")
        self._address = address
        metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._call: dict[str, Any] = {"timeout": timeout, "metadata": metadata}
        options = [("grpc.max_receive_message_length", -1)]
        files = [Path(path).read_bytes() if path else None for path in (tls_ca, tls_key, tls_cert)]
        if tls or any(files):
            self._channel = grpc.secure_channel(
                address, grpc.ssl_channel_credentials(*files), options
            )
        else:
            self._channel = grpc.insecure_channel(address, options)
        self._stub = ChemScribeServiceStub(self._channel)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            status, bad, retry = (
                rpc_status.from_call(cast(grpc.Call, error)),
                BadRequest(),
                RetryInfo(),
            )
            for detail in status.details if status else ():
                _ = detail.Unpack(bad) or detail.Unpack(retry)
            code, message = error.code().name, error.details() or ""
            if code == "INVALID_ARGUMENT":
                raise InputError(
                    message, next((v.field for v in bad.field_violations), None)
                ) from None
            delay = retry.retry_delay.ToMilliseconds() / 1000 or None
            raise ServerError(f"{self._address}: {code}: {message}", code, delay) from None

    def _transcribe_one(self, text: str, beams: int | None) -> TranscribeResponse:
        check_text(text)
        check_beams(beams)
        with self._errors():
            return self._stub.Transcribe(TranscribeRequest(text=text, beams=beams), **self._call)

    def transcribe_stream(
        self, texts: Iterable[str], *, beams: int | None = None, progress: Progress | None = None
    ) -> Iterator[TranscribeResponse]:
        check_beams(beams)
        sent: deque[int | InputError] = deque()
        raised: list[Exception] = []

        def requests() -> Iterator[TranscribeStreamRequest]:
            try:
                for text in each(texts):
                    try:
                        check_text(text)
                    except InputError as error:
                        # Sent as it is, it might end the stream. A blank keeps its place.
                        sent.append(error)
                        yield TranscribeStreamRequest()
                    else:
                        sent.append(len(text))
                        yield TranscribeStreamRequest(text=text, beams=beams)
            except Exception as error:  # gRPC runs this on a thread of its own, and would hide it.
                raised.append(error)

        call = self._stub.TranscribeStream(requests(), **self._call)
        try:
            with self._errors():
                for response in call:
                    outcome = sent.popleft()
                    if progress and isinstance(outcome, int):
                        progress(outcome)
                    yield response.result if isinstance(outcome, int) else failure(outcome)
        finally:
            call.cancel()
        if raised:
            raise raised[0]

    def score(self, predicted: str | Iterable[str], gold: str | Iterable[str]) -> ScoreResponse:
        request = ScoreRequest(predicted=each(predicted), gold=each(gold))
        with self._errors():
            return self._stub.Score(request, **self._call)

    def close(self) -> None:
        self._channel.close()
