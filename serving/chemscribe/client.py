"""A gateway's client, with the methods of the local model."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import grpc

from chemscribe.errors import InputError, ServerError
from chemscribe.interface import Interface, Progress, as_list
from chemscribe.limits import check_beams, check_text
from chemscribe.results import failure
from chemscribe.v1.score_pb2 import ScoreRequest, ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeRequest, TranscribeResponse, TranscribeStreamRequest
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub


class Client(Interface):
    """Safe to share between threads. `timeout` is each call's deadline, in seconds."""

    def __init__(self, address: str = "127.0.0.1:50051", *, timeout: float | None = None) -> None:
        self._address, self._timeout = address, timeout
        self._channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
        self._stub = ChemScribeServiceStub(self._channel)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(error.details()) from None
            code = error.code().name
            raise ServerError(f"{self._address}: {code}: {error.details()}", code) from None

    def _transcribe_one(self, text: str, beams: int | None) -> TranscribeResponse:
        check_text(text)
        check_beams(beams)
        with self._errors():
            return self._stub.Transcribe(
                TranscribeRequest(text=text, beams=beams), timeout=self._timeout
            )

    def transcribe_stream(
        self, texts: Iterable[str], *, beams: int | None = None, progress: Progress | None = None
    ) -> Iterator[TranscribeResponse]:
        check_beams(beams)
        sent: deque[int | InputError] = deque()
        raised: list[Exception] = []

        def requests() -> Iterator[TranscribeStreamRequest]:
            try:
                for text in texts:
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

        call = self._stub.TranscribeStream(requests(), timeout=self._timeout)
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
        request = ScoreRequest(predicted=as_list(predicted), gold=as_list(gold))
        with self._errors():
            return self._stub.Score(request, timeout=self._timeout)

    def close(self) -> None:
        self._channel.close()
