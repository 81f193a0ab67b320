"""Faults that end or restart a process."""

import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from samples import PROCEDURES, eventually
from servers import CODES, FAULT_FOLDER, FAULTS, LONG, SHORT, FaultyServer, code_of_stream


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


def shared_memory(server):
    return list(Path("/dev/shm").glob(f"chemscribe_triton_{server.process.pid}_*"))


def test_sigterm_finishes_admitted_calls_and_refuses_the_rest(engine_flags, scribe):
    def one_then_silence():
        yield SHORT
        ended.wait()

    ended = threading.Event()
    with FaultyServer("serve", *engine_flags) as server:
        family = server.family()
        with server.braked():
            call, stream = server.call(LONG), server.stream(one_then_silence())
            eventually(lambda: server.metric("accepted_total") == 2)
            server.process.terminate()
            eventually(lambda: not server.serving())
            assert server.call(SHORT).code() == CODES.UNAVAILABLE
            with pytest.raises(OSError, match="503"):
                server.get("/ready")
        assert call.result() == scribe.transcribe(LONG)
        assert code_of_stream(stream) == ([scribe.transcribe(SHORT)], CODES.UNAVAILABLE)
        ended.set()
        assert server.process.wait() == 0
        assert gone(family) and not shared_memory(server)


def test_stragglers_get_unavailable_when_grace_ends(engine_flags):
    with FaultyServer("serve", *engine_flags, "--grace-seconds", "0.1") as server, server.braked():
        call = server.call(LONG)
        server.wait_until_busy()
        server.process.terminate()
        assert (call.code(), server.process.wait()) == (CODES.UNAVAILABLE, 0)


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_an_engine_that_stops_mid_step_fails_every_waiter(engine_flags, scribe, fault):
    with FaultyServer("serve", *engine_flags, "--threads", "1", "--stall-seconds", "3") as server:
        with server.braked():
            call, stream = server.call(LONG), server.stream([LONG] * 9)
            server.wait_until_busy()
            codes = server.call(FAULTS[fault]).code(), call.code(), code_of_stream(stream)[1]
            assert set(codes) == {CODES.UNAVAILABLE}
            eventually(lambda: not server.serving())
        if engine_flags:
            server.assert_recovered(scribe)
        else:
            assert server.process.wait() == 1
        assert "zebrafish" not in server.log()


def test_a_killed_triton_is_restarted_and_leaves_nothing_behind(triton, scribe):
    with FaultyServer("serve", "--triton", "local") as server:
        for victim in (1, 2):  # Triton itself, then only its Python backend.
            old = server.family()[1:]
            with server.braked():
                call = server.call(LONG)
                server.wait_until_busy()
                old[victim - 1].kill()
                assert call.code() == CODES.UNAVAILABLE
                eventually(lambda: not server.serving())
            server.assert_recovered(scribe)
            assert gone(old) and len(shared_memory(server)) == 1
        family = server.family()
        server.process.kill()
        eventually(lambda: gone(family))
    with FaultyServer("triton"):
        assert not shared_memory(server)


def test_work_moves_off_a_replica_that_dies_or_freezes(triton, scribe):
    with ExitStack() as stack:
        replicas = [stack.enter_context(FaultyServer("triton", "--threads", "1")) for _ in range(2)]
        server = stack.enter_context(
            FaultyServer("serve", "--triton", ",".join(r.address for r in replicas))
        )
        for turn, how in enumerate((signal.SIGKILL, signal.SIGSTOP)):
            eventually(lambda: server.log().count("is ready") == 2 + turn)  # noqa: B023
            with replicas[0].braked(), replicas[1].braked():
                calls = [server.call(text) for text in PROCEDURES]
                eventually(lambda: server.metric("running_windows") >= len(PROCEDURES))
                replicas[0].family()[1].send_signal(how)
            assert [call.result() for call in calls] == scribe.transcribe(PROCEDURES)
            assert server.serving()
            server.wait_until_empty()


def test_a_replica_with_another_model_gets_no_work(triton, scribe):
    with ExitStack() as stack:
        usual = stack.enter_context(FaultyServer("triton"))
        other = stack.enter_context(FaultyServer("triton", "--precision", "int8-onnx"))
        # Frozen at first, so that the usual one is found first and sets the version.
        for process in other.family():
            process.suspend()
        try:
            server = stack.enter_context(
                FaultyServer("serve", "--triton", f"{other.address},{usual.address}")
            )
        finally:
            for process in other.family():
                process.resume()
        eventually(lambda: "int8-onnx, not" in server.log())
        assert [call.result() for call in map(server.call, PROCEDURES)] == scribe.transcribe(
            PROCEDURES
        )


def test_the_soak_notices_a_planted_leak(scribe, monkeypatch, tmp_path):
    import soak

    monkeypatch.setitem(os.environ, "PYTHONPATH", FAULT_FOLDER)
    monkeypatch.setitem(os.environ, "FAULT_LEAK", "1")
    report = soak.soak([SHORT], seconds=6, triton=False, clients=2)
    assert report["memory_growth_percent"] > 2 and not report["passed"]
