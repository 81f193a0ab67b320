from concurrent.futures import CancelledError
from random import Random

import numpy as np
import pytest

import chemscribe
from chemscribe.engine.request import Request
from chemscribe.engine.scheduler import ENCODE_BUDGET, Scheduler
from chemscribe.engine.t5 import T5Runner
from samples import EXAMPLE, PROCEDURES, eventually, types

LONG = " ".join(f"The solid was washed with {n} mL of water." for n in range(3000))


def request(length):
    return Request(np.ones((2, length), np.int32), 5)


def test_a_short_text_does_not_wait_for_all_of_a_long_one():
    scheduler = Scheduler()
    scheduler.submit([request(n) for n in (3, 5, 4)])
    scheduler.submit([request(1)])
    assert [job.request.length for job in scheduler.admit(9)] == [5, 1, 4, 3]


def test_admission_keeps_to_lanes_and_budget_and_skips_the_cancelled():
    scheduler = Scheduler()
    futures = scheduler.submit([request(ENCODE_BUDGET // 2) for _ in range(6)])
    futures[0].cancel()
    assert [job.future for job in scheduler.admit(1)] == futures[1:2]
    assert [job.future for job in scheduler.admit(9)] == futures[2:4]
    scheduler.close()
    assert futures[5].cancelled() and not scheduler.wait(busy=False)


@pytest.mark.parametrize(
    "changes",
    [{"beams": 0}, {"beams": 9}, {"max_tokens": 1025}, {"source": np.ones((2, 1025), np.int32)}],
)
def test_requests_past_the_kernels_bounds_are_refused(changes):
    with pytest.raises(ValueError, match="must be from 1"):
        Request(**{"source": np.ones((2, 3), np.int32), "max_tokens": 5} | changes)


@pytest.mark.parametrize("precision", ["int8", "int8-onnx"])
def test_an_answer_does_not_depend_on_its_batch_mates(precision):
    random = Random(0)
    with chemscribe.ChemScribe(precision=precision, threads=1) as scribe:
        jobs = [(text, beams) for text in PROCEDURES for beams in (1, 3)]
        alone = {job: scribe.transcribe(job[0], beams=job[1]) for job in jobs}
        early = [(job, scribe.task.submit(*job)) for job in random.sample(jobs, len(jobs))]
        early[0][1].result()
        late = [(job, scribe.task.submit(*job)) for job in random.sample(jobs, 5)]
        for job, future in early + late:
            assert future.result() == alone[job]


def test_the_precisions_agree(scribe):
    for precision in ("fp32", "int8-onnx"):
        with chemscribe.ChemScribe(precision=precision) as other:
            assert types(other.transcribe(EXAMPLE)) == types(scribe.transcribe(EXAMPLE))


def test_cancelling_frees_the_lanes(scribe):
    engine, before = scribe.task.engine, scribe.task.engine.output_tokens
    future = scribe.task.submit(LONG)
    eventually(lambda: engine.running)
    assert future.cancel()
    eventually(lambda: not engine.running)
    assert engine.output_tokens - before < 3000
    assert scribe.transcribe(PROCEDURES[1]).operations


def test_closing_cancels_what_is_unfinished():
    with chemscribe.ChemScribe() as scribe:
        future = scribe.task.submit(LONG)
    with pytest.raises(CancelledError):
        future.result()
    with pytest.raises(chemscribe.ChemScribeError, match="closed"):
        scribe.transcribe(EXAMPLE)


@pytest.mark.parametrize("fault", ["raises", "nan"])
def test_a_poisoned_request_fails_alone(scribe, monkeypatch, fault):
    expected, start = scribe.transcribe(PROCEDURES), T5Runner.start

    def poisoned(self, caches, lane, request):
        start(self, caches, lane, request)
        if request.length == 2:
            if fault == "raises":
                raise MemoryError
            caches.open(
                lane, np.full((2, 6144), np.nan, np.float32), request.beams * request.max_tokens
            )

    monkeypatch.setattr(T5Runner, "start", poisoned)
    results = scribe.transcribe([*PROCEDURES[:2], "poison", *PROCEDURES[2:]])
    assert results.pop(2).error.code == 13
    assert results == expected
    assert scribe.task.engine.running == 0
