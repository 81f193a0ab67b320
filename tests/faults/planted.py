"""Importing this plants faults in the engine.

A text of one word, repeated as often as `servers.FAULTS` says, sets its fault off. While the file
that FAULT_BRAKE names exists, every step is slow, so that work stays in flight at no cost in CPU.
"""

import os
import time

import numpy as np

from chemscribe.engine.t5 import T5Runner

start, step = T5Runner.start, T5Runner.step
armed, leaked = [], []


def faulty_start(self, caches, lane, request):
    tokens = request.source[0, :-1]
    repeats = len(tokens) if len(set(tokens)) == 1 else 0
    if repeats == 11:
        raise ValueError(f"cannot encode {tokens} zebrafish")
    start(self, caches, lane, request)
    if repeats == 12:
        caches.open(
            lane, np.full((2, 6144), np.nan, np.float32), request.beams * request.max_tokens
        )
    if repeats in (13, 14):
        armed.append(repeats)
    if os.environ.get("FAULT_LEAK"):
        leaked.append(np.ones(1 << 20))


def faulty_step(self, *arguments):
    if 13 in armed:
        raise ValueError(f"cannot decode {arguments[1]} zebrafish")
    if 14 in armed:
        time.sleep(3600)
    if os.path.exists(os.environ.get("FAULT_BRAKE", "")):  # noqa: PTH110
        time.sleep(0.25)
    return step(self, *arguments)


T5Runner.start, T5Runner.step = faulty_start, faulty_step
