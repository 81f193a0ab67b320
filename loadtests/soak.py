"""Run a server under load, cancels and bad input, and fail if its memory or handles grow.

python loadtests/soak.py --input dev_inp.txt [--triton] [--minutes 30]
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

import grpc
import numpy as np

import traffic
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub
from server import Server

_SAMPLES = 120
_MAX_GROWTH_PERCENT = 2.0
# Thread pools breathe a little.
_MAX_MORE_HANDLES = 4


async def _client(
    address: str, texts: list[str], seconds: float, seed: int, counts: Counter[str]
) -> None:
    random, end = Random(seed), time.monotonic() + seconds
    while time.monotonic() < end:
        async with grpc.aio.insecure_channel(address) as channel:
            stub = ChemScribeServiceStub(channel)
            for kind in random.choices(("call", "stream", "cancel", "bad"), k=20):
                batch = [*random.choices(texts, k=2), ""]
                if time.monotonic() >= end:
                    return
                if kind == "cancel":
                    work = (
                        traffic.call(stub, batch[0])
                        if random.random() < 0.5
                        else traffic.stream(stub, iter(batch))
                    )
                    with suppress(TimeoutError):
                        await asyncio.wait_for(work, random.uniform(0, 0.3))
                    counts["cancels"] += 1
                elif kind == "stream":
                    counts[
                        "streams" if await traffic.stream(stub, iter(batch)) == 2 else "wrong"
                    ] += 1
                else:
                    bad = random.choice(("", "\0", "x" * 500_001))
                    text, expected = (
                        (batch[0], "OK") if kind == "call" else (bad, "INVALID_ARGUMENT")
                    )
                    counts[
                        expected if (await traffic.call(stub, text)).code == expected else "wrong"
                    ] += 1


def soak(texts: list[str], seconds: float, triton: bool, clients: int) -> dict[str, Any]:
    """Growth is from the median of the second sixth, after warm-up, to that of the last."""
    counts: Counter[str] = Counter()
    samples = []

    async def watch(server: Server) -> None:
        for _ in range(_SAMPLES):
            await asyncio.sleep(seconds / _SAMPLES)
            samples.append(
                np.sum(
                    [(p.memory_info().rss, p.num_threads(), p.num_fds()) for p in server.family()],
                    0,
                )
            )

    async def run(server: Server) -> None:
        await asyncio.gather(
            watch(server),
            *(_client(server.address, texts, seconds, i, counts) for i in range(clients)),
        )

    with Server("serve", *(["--triton", "local"] if triton else [])) as server:
        asyncio.run(run(server))
    early, late = np.median(np.reshape(samples, (6, -1, 3)), axis=1)[[1, 5]]
    growth = float(100 * (late[0] / early[0] - 1))
    flat = bool(max(late[1:] - early[1:]) <= _MAX_MORE_HANDLES)
    return {
        "counts": counts,
        "memory_mb": [round(early[0] / 2**20), round(late[0] / 2**20)],
        "memory_growth_percent": round(growth, 2),
        "threads": [early[1], late[1]],
        "descriptors": [early[2], late[2]],
        "passed": growth < _MAX_GROWTH_PERCENT and flat and not counts["wrong"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--input", type=Path, required=True, help="one procedure a line")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--triton", action="store_true")
    arguments = parser.parse_args()
    report = soak(
        traffic.read_texts(arguments.input),
        60 * arguments.minutes,
        arguments.triton,
        arguments.clients,
    )
    print(json.dumps(report))
    return int(not report["passed"])


if __name__ == "__main__":
    raise SystemExit(main())
