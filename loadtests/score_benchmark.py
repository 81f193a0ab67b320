"""SeqMatch beside a plain Python and NLTK version, from notation strings to both scores."""

import json
import time
from argparse import Namespace
from typing import Any

from chemscribe.files import read_lines
from chemscribe.tasks.score import compare
from seqmatch_reference import seqmatch

_AT_LEAST_SECONDS = 2.0


def run(arguments: Namespace) -> dict[str, Any]:
    """The input is JSON Lines with `predicted` and `gold`."""
    records = [json.loads(line) for line in read_lines(arguments.input) if line.strip()]
    pairs = [(record["predicted"], record["gold"]) for record in records[: arguments.limit]]
    rows: list[dict[str, Any]] = []
    for system, function in (("ChemScribe", compare), ("Python and NLTK", seqmatch)):
        function(*pairs[0])
        scores, started = [], time.perf_counter()
        while (elapsed := time.perf_counter() - started) < _AT_LEAST_SECONDS:
            scores += [function(*pair)[0] for pair in pairs]
        rows.append(
            {
                "system": system,
                "pairs_per_s": len(scores) / elapsed,
                "seqmatch_a": sum(scores) / len(scores),
            }
        )
    ratio = rows[0]["pairs_per_s"] / rows[1]["pairs_per_s"]
    return {"rows": rows, "throughput_ratio": ratio, "latency_ratio": ratio}
