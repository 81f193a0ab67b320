"""The RPCs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc.aio import ServicerContext

from chemscribe.errors import InputError, ServerError
from chemscribe.gateway.status import abort
from chemscribe.gateway.stream import in_order
from chemscribe.gateway.work import Work
from chemscribe.limits import check_beams, check_text, weight
from chemscribe.results import failure
from chemscribe.tasks.score import score
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe.v1.score_pb2 import ScoreRequest, ScoreResponse
from chemscribe.v1.service_pb2 import (
    DESCRIPTOR,
    TranscribeRequest,
    TranscribeResponse,
    TranscribeStreamRequest,
    TranscribeStreamResponse,
)

Context = ServicerContext[Any, Any]

# Longer texts are tokenised off the event loop, so that other calls do not wait for them.
_INLINE_CHARACTERS = 5000


NAME = DESCRIPTOR.services_by_name["ChemScribeService"].full_name
# Stand-ins for requests that do not parse, so that they fail like any other bad input.
_MALFORMED: dict[type[Message], Message] = {
    kind: kind() for kind in (TranscribeRequest, TranscribeStreamRequest, ScoreRequest)
}


def _parse(kind: type[Message], data: bytes) -> Message:
    try:
        return kind.FromString(data)
    except DecodeError:
        return _MALFORMED[kind]


def _check_parsed(request: Message) -> None:
    if request is _MALFORMED[type(request)]:
        raise InputError("the request does not parse; its strings must be valid UTF-8")


def _checked(request: TranscribeRequest | TranscribeStreamRequest) -> tuple[str, int | None]:
    _check_parsed(request)
    text, beams = request.text, request.beams if request.HasField("beams") else None
    check_text(text)
    check_beams(beams)
    return text, beams


class Service:
    """gRPC cancels a handler whose call is cancelled or late, and that frees the engine's lanes."""

    def __init__(self, task: TranscribeTask, work: Work) -> None:
        self._task, self._work = task, work

    def handler(self) -> grpc.GenericRpcHandler:
        unary, streaming = (
            grpc.unary_unary_rpc_method_handler,
            grpc.stream_stream_rpc_method_handler,
        )
        return grpc.method_handlers_generic_handler(
            NAME,
            {
                method.__name__: wrap(
                    method, partial(_parse, request), lambda m: m.SerializeToString()
                )
                for wrap, method, request in (
                    (unary, self.Transcribe, TranscribeRequest),
                    (streaming, self.TranscribeStream, TranscribeStreamRequest),
                    (unary, self.Score, ScoreRequest),
                )
            },
        )

    async def _transcribe(
        self, text: str, beams: int | None, interactive: bool
    ) -> TranscribeResponse:
        submit = partial(self._task.submit, text, beams, interactive=interactive)
        if len(text) <= _INLINE_CHARACTERS:
            return await asyncio.wrap_future(submit())
        starting = asyncio.ensure_future(asyncio.to_thread(submit))
        try:
            return await asyncio.wrap_future(await asyncio.shield(starting))
        finally:
            starting.add_done_callback(lambda done: done.result().cancel())

    async def Transcribe(self, request: TranscribeRequest, context: Context) -> TranscribeResponse:
        try:
            with self._work.counting_refusals("Transcribe"):
                text, beams = _checked(request)
                job = partial(self._transcribe, text, beams, interactive=True)
                running = self._work.start_now("Transcribe", len(text), job)
            return await running
        except Exception as error:
            await abort(context, error)

    async def _transcribe_patiently(self, text: str, beams: int | None) -> TranscribeResponse:
        """Other gateways can fill a replica's queue. A stream waits that out."""
        while True:
            try:
                return await self._transcribe(text, beams, interactive=False)
            except ServerError as error:
                if error.retry_after is None:
                    raise
                await asyncio.sleep(error.retry_after)

    async def _start_item(
        self, request: TranscribeStreamRequest
    ) -> asyncio.Future[TranscribeResponse]:
        try:
            with self._work.counting_refusals("TranscribeStream"):
                self._work.check_open()
                text, beams = _checked(request)
        except InputError as error:
            refused = asyncio.get_running_loop().create_future()
            refused.set_result(failure(error))
            return refused
        job = partial(self._transcribe_patiently, text, beams)
        return await self._work.start_in_turn("TranscribeStream", len(text), job)

    async def TranscribeStream(
        self, requests: AsyncIterator[TranscribeStreamRequest], context: Context
    ) -> None:
        answers = in_order(
            requests, self._start_item, lambda r: weight(r.text) + len(r.id), self._work.draining
        )
        try:
            async with aclosing(answers):
                async for request, done in answers:
                    result = failure(error) if (error := done.exception()) else done.result()
                    await context.write(TranscribeStreamResponse(id=request.id, result=result))
        except ServerError as stopped:
            await abort(context, stopped)

    async def Score(self, request: ScoreRequest, context: Context) -> ScoreResponse:
        job = partial(asyncio.to_thread, score, request.predicted, request.gold)
        try:
            with self._work.counting_refusals("Score"):
                _check_parsed(request)
                running = self._work.start_now("Score", request.ByteSize(), job)
            return await running
        except Exception as error:
            await abort(context, error)
