"""Time ChemScribe beside its fastest peer, in one run on one machine.

    python loadtests/benchmark.py transcribe --input dev_inp.txt --json
    python loadtests/benchmark.py score --input seqmatch_golden.jsonl --json

With --json, the last line has "throughput_ratio" and "latency_ratio"; above 1, we are faster.
"""

import argparse
import json
import os
import platform
import re
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.table import Table

import score_benchmark
import transcribe_benchmark


def processor() -> str:
    from llvmlite.binding import get_host_cpu_name

    from chemscribe_kernels.int8_tile import INSTRUCTION_SET

    listing = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    return f"{name[1] if name else platform.machine()} ({get_host_cpu_name()}, {INSTRUCTION_SET})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("task", choices=("transcribe", "score"))
    parser.add_argument("--input", type=Path, required=True, help="one input a line")
    parser.add_argument(
        "--gold", type=Path, help="notation for each line (default: X_out.txt beside X_inp.txt)"
    )
    parser.add_argument("--limit", type=int, default=100, help="inputs to time (default: 100)")
    parser.add_argument(
        "--singles", type=int, default=20, help="inputs to time one at a time (default: 20)"
    )
    parser.add_argument("--beams", type=int, nargs="+", help="beam widths (default: the product's)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.task == "transcribe" and not all(
        map(find_spec, ("ctranslate2", "transformers", "torch"))
    ):
        parser.error("this needs ctranslate2, transformers and torch: the 'bench' group")
    module = transcribe_benchmark if arguments.task == "transcribe" else score_benchmark
    report = {"processor": processor(), "threads": arguments.threads} | module.run(arguments)
    if arguments.json:
        print(json.dumps(report))
        return
    rows = report.pop("rows")
    table = Table("", *(f"{row.pop('system')}" for row in rows))
    for key in rows[0]:
        table.add_row(
            key, *(f"{r[key]:.5g}" if isinstance(r[key], float) else str(r[key]) for r in rows)
        )
    Console().print(table, report)


if __name__ == "__main__":
    main()
