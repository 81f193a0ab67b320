"""Plot latency against offered load, with Poisson arrivals in an open loop.

    python loadtests/latency.py --input dev_inp.txt --plot latency.png [--server HOST:PORT]

Without --server it starts its own, on loopback.
"""

import argparse
import asyncio
import json
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random

import grpc
from matplotlib.figure import Figure

import traffic
from chemscribe.v1.service_pb2_grpc import ChemScribeServiceStub
from server import Server

_SHARES = (0.15, 0.35, 0.55, 0.7, 0.85, 1.05)


async def measure(
    address: str, texts: list[str], seconds: float
) -> tuple[float, list[dict[str, float]]]:
    """The server's capacity in paragraphs a second, and latencies at shares of it."""
    async with grpc.aio.insecure_channel(address) as channel:
        stub, started = ChemScribeServiceStub(channel), time.monotonic()
        shuffled = Random(0).sample(texts, len(texts))
        calls = await traffic.closed_loop(stub, traffic.for_seconds(shuffled, seconds / 2), 24)
        capacity = sum(call.code == "OK" for call in calls) / (time.monotonic() - started)
        points = []
        for share in _SHARES:
            calls = await traffic.poisson(stub, texts, share * capacity, seconds)
            failed = sum(call.code != "OK" for call in calls)
            points.append(
                {"offered_per_s": len(calls) / seconds, "calls": len(calls), "failed": failed}
            )
            points[-1] |= traffic.percentiles_ms(calls)
            print(json.dumps(points[-1]), flush=True)
    return capacity, points


def plot(capacity: float, points: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name in ("p99", "p50"):
        shown = [(p["offered_per_s"], p[f"{name}_ms"] / 1000) for p in points if f"{name}_ms" in p]
        axes.plot(*zip(*shown, strict=True), marker="o", label=name)
    axes.axvline(capacity, color="grey", linestyle="--", label=f"capacity, {capacity:.1f}/s")
    axes.set(xlabel="Offered load (paragraphs/s)", ylabel="Latency (s)", xlim=0, ylim=0)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--input", type=Path, required=True, help="one procedure a line")
    parser.add_argument("--plot", type=Path, default=Path("latency.png"))
    parser.add_argument("--seconds", type=float, default=30, help="at each load")
    parser.add_argument("--server", metavar="HOST:PORT", help="a gateway of yours, without TLS")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        address = arguments.server or stack.enter_context(Server("serve")).address
        capacity, points = asyncio.run(
            measure(address, traffic.read_texts(arguments.input), arguments.seconds)
        )
    plot(capacity, points, arguments.plot)
    print(json.dumps({"capacity_per_s": capacity}))


if __name__ == "__main__":
    main()
