from random import Random

import numpy as np
import pytest

import chemscribe
from chemscribe.engine.request import Request
from chemscribe.engine.scheduler import ENCODE_BUDGET, RESERVED_LANES, Scheduler
from chemscribe.engine.t5 import T5Runner
from samples import EXAMPLE, PROCEDURES, eventually, types

LONG = " ".join(f"The solid was washed with {n} mL of water." for n in range(3000))


def request(length):
    return Request(np.ones((2, length), np.int32), 5)


def lengths(jobs):
    return [job.request.length for job in jobs]


def test_a_short_text_does_not_wait_for_all_of_a_long_one():
    scheduler = Scheduler()
    scheduler.submit([request(n) for n in (3, 5, 4)], urgent=False)
    scheduler.submit([request(1)], urgent=False)
    assert lengths(scheduler.admit(32, False, False)) == [5, 1, 4, 3]


def test_urgent_work_goes_first_and_bulk_work_gets_its_turn():
    scheduler = Scheduler()
    scheduler.submit([request(2), request(1)], urgent=False)
    assert lengths(scheduler.admit(RESERVED_LANES, False, False)) == []
    scheduler.submit([request(8), request(7)], urgent=True)
    assert lengths(scheduler.admit(32, False, False)) == [8, 7]
    scheduler.submit([request(9)], urgent=True)
    assert lengths(scheduler.admit(32, True, True)) == [2, 9]


def test_admission_keeps_to_lanes_and_budget_and_skips_the_cancelled():
    scheduler = Scheduler()
    futures = scheduler.submit([request(ENCODE_BUDGET // 2) for _ in range(6)], urgent=True)
    futures[0].cancel()
    assert scheduler.waiting_tokens == 5 * ENCODE_BUDGET // 2
    assert [job.future for job in scheduler.admit(1, False, False)] == futures[1:2]
    assert [job.future for job in scheduler.admit(9, False, False)] == futures[2:4]
    assert scheduler.close("closed") == futures[4:]
    assert not scheduler.wait(busy=False)


@pytest.mark.parametrize(
    "changes",
    [
        {"beams": 0},
        {"source": -np.ones((2, 3), np.int32)},
        {"beams": 9},
        {"max_tokens": 1025},
        {"source": np.ones((2, 1025), np.int32)},
    ],
)
def test_requests_past_the_kernels_bounds_are_refused(changes):
    with pytest.raises(ValueError, match="must be from"):
        Request(**{"source": np.ones((2, 3), np.int32), "max_tokens": 5} | changes)


@pytest.mark.parametrize("precision", ["int8", "int8-onnx"])
def test_an_answer_does_not_depend_on_its_batch_mates(precision):
    random = Random(0)
    with chemscribe.ChemScribe(precision=precision, threads=1) as scribe:
        jobs = [(text, beams) for text in PROCEDURES for beams in (1, 3)]
        alone = {job: scribe.transcribe(job[0], beams=job[1]) for job in jobs}
        early = [(job, scribe.task.submit(*job)) for job in random.sample(jobs, len(jobs))]
        early[0][1].result()
        late = [(job, scribe.task.submit(*job, interactive=True)) for job in random.sample(jobs, 5)]
        for job, future in early + late:
            assert future.result() == alone[job]


def test_the_precisions_agree(scribe):
    for precision in ("fp32", "int8-onnx"):
        with chemscribe.ChemScribe(precision=precision) as other:
            assert types(other.transcribe(EXAMPLE)) == types(scribe.transcribe(EXAMPLE))


def test_cancelling_frees_the_lanes(scribe):
    engine, before = scribe.task.engine, scribe.task.engine.status().output_tokens
    future = scribe.task.submit(LONG)
    eventually(lambda: engine.status().running)
    assert future.cancel()
    eventually(lambda: not engine.status().running)
    assert engine.status().output_tokens - before < 3000
    assert scribe.transcribe(PROCEDURES[1]).operations


def test_closing_fails_what_is_unfinished():
    with chemscribe.ChemScribe() as scribe:
        future = scribe.task.submit(LONG)
    with pytest.raises(chemscribe.ServerError, match="closed"):
        future.result()
    with pytest.raises(chemscribe.ChemScribeError, match="closed"):
        scribe.transcribe(EXAMPLE)


def test_a_cancelled_request_is_gone_within_two_steps(monkeypatch):
    futures, widths, step = [], [], T5Runner.step

    def counting(self, caches, rows, parents):
        widths.append(len(set(rows[0])))
        if widths.count(2) == 1:
            eventually(lambda: len(futures) == 2)
            futures[0].cancel()
        return step(self, caches, rows, parents)

    monkeypatch.setattr(T5Runner, "step", counting)
    with chemscribe.ChemScribe(threads=1) as scribe:
        futures += [scribe.task.submit(text, beams=3) for text in PROCEDURES[2:4]]
        assert futures[1].result().operations
    assert widths.count(2) in (1, 2)
