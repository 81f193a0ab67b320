"""The RPCs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc.aio import ServicerContext

from chemscribe.errors import InputError
from chemscribe.limits import READ_AHEAD, weight
from chemscribe.results import failure
from chemscribe.tasks.score import score
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe.v1.score_pb2 import ScoreRequest, ScoreResponse
from chemscribe.v1.service_pb2 import (
    TranscribeRequest,
    TranscribeResponse,
    TranscribeStreamRequest,
    TranscribeStreamResponse,
)
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceServicer

_STATUS = {status.value[0]: status for status in grpc.StatusCode}
# Longer texts are tokenised off the event loop, so that other calls do not wait for them.
_INLINE_CHARACTERS = 5000


class Service(ChemScribeServiceServicer):
    def __init__(self, task: TranscribeTask) -> None:
        self._task = task

    async def _transcribe(
        self, request: TranscribeRequest | TranscribeStreamRequest
    ) -> TranscribeResponse:
        """gRPC cancels this when its call is cancelled or late, which frees the lanes."""
        text, beams = request.text, request.beams if request.HasField("beams") else None
        try:
            if len(text) <= _INLINE_CHARACTERS:
                return await asyncio.wrap_future(self._task.submit(text, beams))
            starting = asyncio.ensure_future(asyncio.to_thread(self._task.submit, text, beams))
            try:
                return await asyncio.wrap_future(await asyncio.shield(starting))
            finally:
                starting.add_done_callback(lambda done: done.exception() or done.result().cancel())
        except Exception as error:
            return failure(error)

    async def Transcribe(
        self, request: TranscribeRequest, context: ServicerContext[Any, Any]
    ) -> TranscribeResponse:
        response = await self._transcribe(request)
        if response.HasField("error"):
            await context.abort(_STATUS[response.error.code], response.error.message)
        return response

    async def TranscribeStream(
        self, requests: AsyncIterator[TranscribeStreamRequest], context: ServicerContext[Any, Any]
    ) -> AsyncIterator[TranscribeStreamResponse]:
        started: asyncio.Queue[tuple[str, int, asyncio.Task[TranscribeResponse]] | None] = (
            asyncio.Queue()
        )
        ahead, room = 0, asyncio.Event()

        async def read() -> None:
            nonlocal ahead
            try:
                async for request in requests:
                    size = weight(request.text) + len(request.id)
                    started.put_nowait(
                        (request.id, size, asyncio.create_task(self._transcribe(request)))
                    )
                    ahead += size
                    while ahead >= READ_AHEAD:
                        room.clear()
                        await room.wait()
            finally:
                started.put_nowait(None)

        reader = asyncio.create_task(read())
        try:
            while entry := await started.get():
                yield TranscribeStreamResponse(id=entry[0], result=await entry[2])
                ahead -= entry[1]
                room.set()
            await reader
        finally:
            reader.cancel()
            while not started.empty():
                if entry := started.get_nowait():
                    entry[2].cancel()

    async def Score(
        self, request: ScoreRequest, context: ServicerContext[Any, Any]
    ) -> ScoreResponse:
        try:
            return await asyncio.to_thread(score, request.predicted, request.gold)
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
