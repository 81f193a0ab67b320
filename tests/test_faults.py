"""Faults that a gateway must ride out, embedded and through Triton. After each test, the `server`
fixture checks that lanes and queues are empty, the counts add up, and a known request succeeds."""

import itertools
import json
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

import chemscribe
from samples import PROCEDURES, eventually
from servers import CODES, FAULTS, LONG, SHORT, code_of_stream


def test_overload_is_refused_with_a_hint_and_admitted_calls_finish(server, scribe):
    with server.braked():
        calls = [server.call(SHORT + " " * 600) for _ in range(100)]
        eventually(lambda: sum(call.done() for call in calls) >= 91)
        assert 1800 < server.metric("admitted_tokens") <= 2048
        assert server.serving()
        with (
            chemscribe.Client(server.address) as client,
            pytest.raises(chemscribe.ServerError) as raised,
        ):
            client.transcribe(LONG)
    assert raised.value.code == "RESOURCE_EXHAUSTED" and raised.value.retry_after > 0
    assert Counter(call.code() for call in calls) == {CODES.OK: 9, CODES.RESOURCE_EXHAUSTED: 91}
    assert all(
        call.result() == scribe.transcribe(SHORT) for call in calls if call.code() == CODES.OK
    )


def test_work_past_its_deadline_is_dropped_whether_queued_or_running(server):
    """The text has more windows than there are lanes, so it is both."""
    before = server.metric("output_tokens_total")
    with server.braked():
        call = server.call(" ".join([SHORT] * 60), timeout=3)
        eventually(lambda: server.metric("running_windows") and server.metric("waiting_tokens"))
        assert call.code() == CODES.DEADLINE_EXCEEDED
        server.wait_until_empty()
    assert server.metric("output_tokens_total") - before < 40


@pytest.mark.parametrize("streaming", [False, True])
def test_cancelling_frees_lanes_and_queue(server, streaming):
    before = server.metric("output_tokens_total")
    with server.braked():
        call = server.stream([LONG] * 50) if streaming else server.call(LONG)
        server.wait_until_busy()
        call.cancel()
        server.wait_until_empty()
    assert server.metric("output_tokens_total") - before < 40


def test_a_cancel_at_any_moment_gives_nothing_or_a_whole_answer(server, scribe):
    expected = scribe.transcribe(SHORT)
    for delay in (0, 0.001, 0.01, 0.03, 0.05, 0.07, 0.1, 0.2):
        call = server.call(SHORT)
        time.sleep(delay)
        assert call.cancel() or call.result() == expected


@pytest.mark.parametrize("fault", ["raises", "nan"])
def test_a_poisoned_input_fails_alone(server, scribe, fault):
    results, code = code_of_stream(
        server.stream([*PROCEDURES[1:3], FAULTS[fault], *PROCEDURES[3:]])
    )
    assert (code, results.pop(2).error.code) == (CODES.OK, 13)
    assert results == scribe.transcribe(PROCEDURES[1:])
    assert server.call(FAULTS[fault]).code() == CODES.INTERNAL


def test_an_interactive_call_overtakes_a_saturating_stream(server, scribe):
    stream = server.stream(itertools.repeat(LONG))
    server.wait_until_busy()
    before = server.metric("finished_total", method="TranscribeStream")
    assert server.call(SHORT).result() == scribe.transcribe(SHORT)
    assert server.metric("finished_total", method="TranscribeStream") - before <= 1
    assert next(stream).result.operations
    stream.cancel()


def test_a_slow_reader_pauses_intake_and_loses_nothing(server, scribe):
    """Big ids come back in the responses, and so fill the network's buffers."""
    from chemscribe.v1.service_pb2 import TranscribeStreamRequest

    count, before = 1000, server.metric("accepted_total")
    stream = server.stub.TranscribeStream(
        TranscribeStreamRequest(text="...", id=f"{i:50000}") for i in range(count)
    )
    seen = [before]

    def stalled():
        time.sleep(0.5)
        seen.append(server.metric("accepted_total"))
        return before < seen[-1] == seen[-2]

    eventually(stalled)
    assert seen[-1] - before < count / 2
    assert server.call(SHORT).result() == scribe.transcribe(SHORT)
    assert [int(response.id) for response in stream] == list(range(count))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_a_vanished_reader_frees_its_lanes(server, how):
    script = f"import chemscribe; chemscribe.Client({server.address!r}).transcribe([{LONG!r}] * 50)"
    with server.braked(), subprocess.Popen([sys.executable, "-c", script]) as reader:
        try:
            server.wait_until_busy()
            reader.send_signal(how)
            server.wait_until_empty()
        finally:
            reader.kill()


def test_the_counts_match_the_clients(server):
    def counts():
        names = [("accepted_total", {}), ("refused_total", {})]
        names += [("finished_total", {"code": code}) for code in ("OK", "INTERNAL", "CANCELLED")]
        return [server.metric(name, **labels) for name, labels in names]

    before = counts()
    codes = [server.call(text).code() for text in (SHORT, "", FAULTS["nan"], SHORT)]
    assert codes == [CODES.OK, CODES.INVALID_ARGUMENT, CODES.INTERNAL, CODES.OK]
    assert len(list(server.stream([SHORT, "", FAULTS["raises"]]))) == 3
    server.wait_until_empty()
    with server.braked():
        call = server.call(LONG)
        server.wait_until_busy()
        call.cancel()
        server.wait_until_empty()
    assert [after - earlier for after, earlier in zip(counts(), before, strict=True)] == [
        6,
        2,
        3,
        2,
        1,
    ]


def test_no_text_or_token_reaches_logs_or_metrics(server, scribe):
    marked = "The zebrafish was washed with zebrafish."
    for text in (marked, marked + "\0", FAULTS["raises"]):
        server.call(text).code()
    with chemscribe.Client(server.address) as client, pytest.raises(chemscribe.InputError):
        client.score(marked, "[ zebrafish ]")
    list(server.stream([marked, FAULTS["raises"]]))
    log, water = server.log(), scribe.task.tokenizer.token_id("▁water")
    assert "zebrafish" not in log + server.get("/metrics") and f"{water} {water}" not in log
    records = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    assert {"OK", "INVALID_ARGUMENT", "INTERNAL"} <= {record.get("code") for record in records}
