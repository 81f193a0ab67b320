"""Send bounded gRPC traffic to a gateway, and record what became of each call."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import grpc
import numpy as np

from chemscribe.files import read_lines
from chemscribe.v1.service_pb2 import TranscribeRequest, TranscribeStreamRequest

if TYPE_CHECKING:
    from chemscribe.v1.service_pb2_grpc import ChemScribeServiceAsyncStub

DEADLINE_SECONDS = 120


@dataclass
class Call:
    due: float
    ended: float
    code: str
    characters: int


def read_texts(path: Path) -> list[str]:
    return [line for line in read_lines(path) if line.strip()]


async def call(stub: "ChemScribeServiceAsyncStub", text: str, due: float | None = None) -> Call:
    """Latency counts from when the call was due, so a slow sender cannot hide a slow server."""
    due = due or time.monotonic()
    try:
        await stub.Transcribe(TranscribeRequest(text=text), timeout=DEADLINE_SECONDS)
        code = "OK"
    except grpc.aio.AioRpcError as error:
        code = error.code().name
    return Call(due, time.monotonic(), code, len(text))


async def poisson(
    stub: "ChemScribeServiceAsyncStub", texts: Sequence[str], rate: float, seconds: float
) -> list[Call]:
    """An open loop: calls arrive at random, whether or not earlier ones have been answered."""
    random, start, calls = Random(0), time.monotonic(), []
    due = start
    while (due := due + random.expovariate(rate)) < start + seconds:
        await asyncio.sleep(due - time.monotonic())
        calls.append(asyncio.create_task(call(stub, random.choice(texts), due)))
    return await asyncio.gather(*calls)


async def closed_loop(
    stub: "ChemScribeServiceAsyncStub", texts: Iterator[str], clients: int
) -> list[Call]:
    async def client() -> list[Call]:
        return [await call(stub, text) for text in texts]

    return [
        one for calls in await asyncio.gather(*(client() for _ in range(clients))) for one in calls
    ]


def for_seconds(texts: Sequence[str], seconds: float) -> Iterator[str]:
    end = time.monotonic() + seconds
    for text in cycle(texts):
        if time.monotonic() > end:
            return
        yield text


async def stream(stub: "ChemScribeServiceAsyncStub", texts: Iterator[str]) -> int:
    """The number of results without an error."""
    responses = stub.TranscribeStream(TranscribeStreamRequest(text=text) for text in texts)
    return sum([not response.result.HasField("error") async for response in responses])


def percentiles_ms(calls: Sequence[Call], code: str = "OK") -> dict[str, float]:
    latencies = [1000 * (c.ended - c.due) for c in calls if c.code == code]
    return (
        dict(
            zip(
                ("p50_ms", "p99_ms"),
                np.percentile(latencies, [50, 99]).round(1).tolist(),
                strict=True,
            )
        )
        if latencies
        else {}
    )
