"""Measure what serving costs, and how it behaves when pressed. It starts its own servers.

python loadtests/pressure.py --input dev_inp.txt [throughput overload interactive failover]
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import grpc

import chemscribe
import traffic
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub
from server import Server

_CLIENTS = 24
_WARM_UP_SECONDS = 5


@asynccontextmanager
async def _gateway(*flags: str) -> AsyncIterator[tuple[Server, Any]]:
    with Server("serve", *flags) as server:
        async with grpc.aio.insecure_channel(server.address) as channel:
            await channel.channel_ready()
            yield server, ChemScribeServiceStub(channel)


async def throughput(texts: list[str], seconds: float) -> dict[str, Any]:
    """The same paragraphs by each route, in three rounds that take turns; the median of each."""
    texts = texts[: round(3 * seconds)]
    times: dict[str, list[float]] = {}
    async with _gateway() as (embedded, direct), _gateway("--triton", "local") as (triton, relayed):
        with chemscribe.ChemScribe() as scribe:
            scribe.transcribe(texts[:2])
            for _ in range(3):
                for name, work in (
                    ("in_process", asyncio.to_thread(scribe.transcribe, texts)),
                    ("grpc", traffic.stream(direct, iter(texts))),
                    ("triton", traffic.stream(relayed, iter(texts))),
                ):
                    started = time.monotonic()
                    await work
                    times.setdefault(name, []).append(time.monotonic() - started)
        memory = [server.peak_memory_mb() for server in (embedded, triton)]
    rates = {name: len(texts) / sorted(values)[1] for name, values in times.items()}
    shares = {f"{name}_percent": 100 * rate / rates["in_process"] for name, rate in rates.items()}
    return {
        "paragraphs_per_s": rates,
        **shares,
        "peak_memory_mb": dict(zip(("grpc", "triton"), memory, strict=True)),
    }


def _goodput(calls: list[traffic.Call]) -> float:
    """Characters a second, because under overload short texts are the likelier to be admitted."""
    done = [call for call in calls if call.code == "OK"]
    return sum(call.characters for call in done) / (max(c.ended for c in done) - calls[0].due)


async def overload(texts: list[str], seconds: float) -> dict[str, Any]:
    async with _gateway() as (server, stub):
        steady = await traffic.closed_loop(stub, traffic.for_seconds(texts, seconds), _CLIENTS)
        peak = _goodput(sorted(steady, key=lambda call: call.due))
        offered = 10 * peak * len(texts) / sum(map(len, texts))
        calls = await traffic.poisson(stub, texts, offered, seconds)
        return {
            "offered_per_s": offered,
            "codes": Counter(call.code for call in calls),
            "goodput_percent": 100 * _goodput(calls) / peak,
            "admitted_and_lost": server.metric("accepted_total")
            - sum(c.code == "OK" for c in steady + calls),
            "refusals": traffic.percentiles_ms(calls, "RESOURCE_EXHAUSTED"),
            "peak_memory_mb": server.peak_memory_mb(),
        }


async def interactive(texts: list[str], seconds: float) -> dict[str, Any]:
    """The same single calls, with a pause between them, on an idle server and beside a stream."""

    async def singles(stub: Any) -> dict[str, float]:
        calls = []
        for text in texts[: round(2 * seconds)]:
            await asyncio.sleep(0.1)
            calls.append(await traffic.call(stub, text))
        return traffic.percentiles_ms(calls)

    async with _gateway() as (_, stub):
        idle = await singles(stub)
        bulk = asyncio.create_task(traffic.stream(stub, traffic.for_seconds(texts, 100 * seconds)))
        await asyncio.sleep(_WARM_UP_SECONDS)
        beside = await singles(stub)
        bulk.cancel()
    return {"idle": idle, "beside_a_stream": beside, "p99_ratio": beside["p99_ms"] / idle["p99_ms"]}


async def failover(texts: list[str], seconds: float) -> dict[str, Any]:
    with Server("triton", "--threads", "1") as one, Server("triton", "--threads", "1") as two:
        async with _gateway("--triton", f"{one.address},{two.address}") as (server, stub):
            load = asyncio.create_task(
                traffic.closed_loop(stub, traffic.for_seconds(texts, seconds), _CLIENTS)
            )
            await asyncio.sleep(seconds / 3)
            running = server.metric("running_windows")
            one.family()[1].kill()
            return {
                "windows_running_at_the_kill": running,
                "codes": Counter(call.code for call in await load),
            }


def main() -> None:
    measures = {
        measure.__name__: measure for measure in (throughput, overload, interactive, failover)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measures", nargs="*", default=list(measures), help="default: all")
    parser.add_argument("--input", type=Path, required=True, help="one procedure a line")
    parser.add_argument("--seconds", type=float, default=25, help="the rough length of each phase")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(measures):
        parser.error(f"no such measure: {', '.join(unknown)}")

    async def run() -> None:
        for name in arguments.measures:
            result = await measures[name](traffic.read_texts(arguments.input), arguments.seconds)
            print(json.dumps({name: result}), flush=True)

    asyncio.run(run())


if __name__ == "__main__":
    main()
