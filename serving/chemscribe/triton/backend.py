"""The engine inside Triton's Python backend."""

import gc
import json
import os
import queue
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from chemscribe.engine.request import Output
from chemscribe.errors import ServerError
from chemscribe.logs import log_as_json
from chemscribe.tasks.transcribe.loading import load_embedded
from chemscribe.triton import wire

_FINAL = triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL
# Triton tells of a cancellation only when asked, and each question is a trip between processes.
_POLL_SECONDS, _POLLS_EACH_TIME = 0.04, 4


@dataclass(eq=False)
class _Call:
    sender: Any
    futures: list[Future[Output]]
    unanswered: int


def _read(request: Any, name: str) -> np.ndarray:
    # DLPack both ways: with NumPy 2, `as_numpy` and `Tensor(name, array)` corrupt data.
    return np.from_dlpack(triton.get_input_tensor_by_name(request, name)).copy()


def _response(tensors: wire.Tensors) -> Any:
    return triton.InferenceResponse([triton.Tensor.from_dlpack(*item) for item in tensors.items()])


def _ignore_capsule_name(unraisable: Any) -> None:
    """Triton takes over each tensor's capsule and frees it, but marks it with a name that NumPy
    does not know. NumPy would print a traceback for every one."""
    if "PyCapsule_GetPointer" not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)


def _error(message: str, code: Any) -> Any:
    return triton.InferenceResponse(error=triton.TritonError(message, code))


class EngineModel:
    """`execute` only queues. One thread sends every answer, and looks out for cancellations."""

    def initialize(self, arguments: dict[str, str]) -> None:
        log_as_json(os.environ.get("CHEMSCRIBE_LOG_LEVEL", "info"))
        sys.unraisablehook = _ignore_capsule_name
        parameters = json.loads(arguments["model_config"])["parameters"]
        self._max_waiting = int(parameters["max_waiting_tokens"]["string_value"])
        task, self._engine = load_embedded(wire.from_environment(dict(os.environ)))
        task.warm_up().result()
        gc.freeze()
        self._open: deque[_Call] = deque()
        self._answers: queue.SimpleQueue[tuple[_Call, int, Future[Output]] | None] = (
            queue.SimpleQueue()
        )
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            try:
                immediate = self._accept(request, sender)
            except ServerError as error:
                immediate = _error(str(error), triton.TritonError.UNAVAILABLE)
            except (ValueError, IndexError, OverflowError) as error:
                immediate = _error(str(error), triton.TritonError.INVALID_ARG)
            if immediate:
                sender.send(immediate, _FINAL)

    def _accept(self, request: Any, sender: Any) -> Any:
        """Queue a request's windows, or return its one response."""
        engine = self._engine
        if triton.get_input_tensor_by_name(request, "sources") is None:
            return _response(wire.write_status(engine.version, engine.status()))
        parameters = json.loads(request.parameters())
        if parameters.get("version") != engine.version:
            raise ValueError(f"the parameter 'version' must be {engine.version}")
        if engine.status().waiting_tokens > self._max_waiting:
            return _error(wire.QUEUE_FULL, triton.TritonError.UNAVAILABLE)
        futures = engine.submit(
            wire.read_requests(partial(_read, request)), bool(parameters.get("urgent"))
        )
        self._open.append(call := _Call(sender, futures, len(futures)))
        for index, future in enumerate(futures):
            future.add_done_callback(partial(self._note, call, index))
        return None

    def _note(self, call: _Call, index: int, future: Future[Output]) -> None:
        self._answers.put((call, index, future))

    def _send(self) -> None:
        due = time.monotonic()
        while True:
            if time.monotonic() >= due:
                self._cancel_abandoned()
                due = time.monotonic() + _POLL_SECONDS
            try:
                answer = self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if answer is None:
                return
            self._answer(*answer)

    def _answer(self, call: _Call, index: int, future: Future[Output]) -> None:
        if not call.unanswered:
            return
        call.unanswered -= 1
        if future.cancelled():
            call.unanswered, response = 0, _error("cancelled", triton.TritonError.CANCELLED)
        elif isinstance(error := future.exception(), ServerError):
            call.unanswered, response = 0, _error(str(error), triton.TritonError.UNAVAILABLE)
        else:
            response = _response(wire.write_output(index, None if error else future.result()))
        call.sender.send(response, 0 if call.unanswered else _FINAL)
        if not call.unanswered:
            self._open.remove(call)
            # The futures refer back to the call, and Triton frees a request only with its sender.
            call.sender, call.futures = None, []

    def _cancel_abandoned(self) -> None:
        for _ in range(min(_POLLS_EACH_TIME, len(self._open))):
            call = self._open[0]
            self._open.rotate(-1)
            if call.sender.is_cancelled():
                for future in call.futures:
                    future.cancel()

    def finalize(self) -> None:
        self._engine.close()
        self._answers.put(None)
        self._sender.join()
