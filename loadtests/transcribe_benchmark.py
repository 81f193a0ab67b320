"""Transcription beside CTranslate2. Each system runs alone, in a fresh process."""

import multiprocessing
import os
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import chemscribe
from chemscribe.files import read_lines
from chemscribe.limits import DEFAULT_BEAMS
from chemscribe_export.store import ADAPTERS, Origin
from server import peak_memory_mb

if TYPE_CHECKING:
    from ctranslate2_peer import Settings

_TUNING_INPUTS = 24


def _isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), initializer=_prepare, initargs=(function.__name__,)
    ) as pool:
        return pool.submit(function, *arguments).result()


def _prepare(name: str) -> None:
    # CTranslate2 imports torch and Transformers if it can, which would count as its memory.
    if name != "_convert":
        sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]


def _seconds(function: Callable[[list[str]], Any], texts: list[str]) -> float:
    started = time.perf_counter()
    function(texts)
    return time.perf_counter() - started


def _measure(many: Callable[[list[str]], Any], texts: list[str]) -> tuple[Any, dict[str, float]]:
    started = time.perf_counter()
    results = many(texts)
    rate = len(texts) / (time.perf_counter() - started)
    return results, {"paragraphs_per_s": rate, "peak_memory_mb": peak_memory_mb(os.getpid())}


def _latency(one: Callable[[list[str]], Any], texts: list[str]) -> dict[str, float]:
    one(texts[:1])
    p50, p99 = np.percentile([1000 * _seconds(one, [text]) for text in texts], [50, 99]).tolist()
    return {"latency_p50_ms": p50, "latency_p99_ms": p99}


def _ours(
    model: Path, texts: list[str], singles: int, beams: int, threads: int
) -> tuple[list[str], dict[str, Any]]:
    with chemscribe.ChemScribe(model, threads=threads) as scribe:

        def transcribe(batch: list[str]) -> Any:
            return scribe.transcribe(batch, beams=beams)

        transcribe(texts[:2])
        warm_up = scribe.task.engine.status().output_tokens
        results, row = _measure(transcribe, texts)
        tokens = scribe.task.engine.status().output_tokens - warm_up
        row |= _latency(transcribe, texts[:singles]) | {"output_tokens": tokens}
    return [result.notation for result in results], row | {"settings": "defaults"}


def _convert(model: Path, converted: Path) -> None:
    from ctranslate2_peer import convert

    convert(model, converted)


def _tune(
    model: Path, converted: Path, texts: list[str], beams: int, cores: int
) -> tuple["Settings", "Settings"]:
    """The peer's best settings for many inputs, and for one, found one option at a time."""
    from ctranslate2_peer import Peer, Settings

    def cost(settings: Settings, batches: list[list[str]]) -> float:
        peer = Peer(model, converted, settings, beams)
        peer.generate(texts[:1])
        seconds = sum(_seconds(peer.generate, batch) for batch in batches)
        print(f"CTranslate2, {beams} beams, {settings}: {seconds:.2f} s", file=sys.stderr)
        return seconds

    def best(batches: list[list[str]], *options: list[dict[str, Any]]) -> Settings:
        chosen, costs = Settings(cores, 1, 8), {}
        for changes in options:
            for settings in (chosen, *(replace(chosen, **change) for change in changes)):
                if settings not in costs:
                    costs[settings] = cost(settings, batches)
            chosen = min(costs, key=lambda settings: costs[settings])
        return chosen

    layouts = [{"replicas": 1, "threads": cores}]
    sizes = [{"batch": size} for size in (4, 16, 32)]
    return (
        best([texts[:_TUNING_INPUTS]], sizes, layouts, [{"vocabulary_map": False}]),
        best([[text] for text in texts[:6]], layouts),
    )


def _peer(
    model: Path,
    converted: Path,
    texts: list[str],
    singles: int,
    beams: int,
    settings: tuple["Settings", "Settings"],
) -> tuple[list[str], dict[str, Any]]:
    from ctranslate2_peer import Peer

    peer = Peer(model, converted, settings[0], beams)
    peer.generate(texts[:2])
    results, row = _measure(peer.generate, texts)
    row |= _latency(Peer(model, converted, settings[1], beams).generate, texts[:singles])
    row["output_tokens"] = sum(len(window[2]) for raw in results for window in raw)
    return [peer.notation(raw) for raw in results], row | {
        "settings": [asdict(s) for s in settings]
    }


def run(arguments: Namespace) -> dict[str, Any]:
    """The ratios are those of the first beam width."""
    lines = read_lines(arguments.input)
    kept = [i for i, line in enumerate(lines) if line.strip()][: arguments.limit]
    texts = [lines[i] for i in kept]
    beside = arguments.input.with_name(arguments.input.name.replace("_inp.", "_out."))
    gold_path = arguments.gold or (
        beside if beside != arguments.input and beside.exists() else None
    )
    gold = read_lines(gold_path) if gold_path else None
    rows: list[dict[str, Any]] = []
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        model, converted = Path(folder, "model"), Path(folder, "ctranslate2")
        Origin(ADAPTERS / "transcribe").export(model, with_checkpoint=True)
        _isolated(_convert, model, converted)
        # Compile the kernels now, so that the compiler's memory is not counted.
        _isolated(_ours, model, texts[:1], 1, 1, 1)
        for beams in arguments.beams or [DEFAULT_BEAMS]:
            settings = _isolated(_tune, model, converted, texts, beams, arguments.threads)
            for system, (notations, row) in {
                "ChemScribe": _isolated(
                    _ours, model, texts, arguments.singles, beams, arguments.threads
                ),
                "CTranslate2": _isolated(
                    _peer, model, converted, texts, arguments.singles, beams, settings
                ),
            }.items():
                accuracy = (
                    chemscribe.score(notations, [gold[i] for i in kept]).seqmatch_a
                    if gold
                    else None
                )
                rows.append({"system": system, "beams": beams, **row, "seqmatch_a": accuracy})
            ours, peer = rows[-2:]
            ratios.append({
                "throughput_ratio": ours["paragraphs_per_s"] / peer["paragraphs_per_s"],
                "latency_ratio": peer["latency_p50_ms"] / ours["latency_p50_ms"],
            })  # fmt: skip
    by_beams = {row["beams"]: ratio for row, ratio in zip(rows[::2], ratios, strict=True)}
    return {"paragraphs": len(texts), "rows": rows, "by_beams": by_beams, **ratios[0]}
