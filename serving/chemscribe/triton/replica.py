"""One Triton server, as its client sees it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from chemscribe.engine.request import Status
from chemscribe.triton import wire

PROBE_EVERY, PROBE_TIMEOUT = 0.5, 4.0
_CHANNEL = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]


class ReplicaError(Exception):
    """The replica did not answer a request in full."""


class Replica:
    """`version` and `status` are as the last probe found them."""

    def __init__(self, address: str) -> None:
        self.address, self.version, self.status = address, "", Status(healthy=False)
        self.problem = "it has not been asked yet"
        # Each call that is open, with its source tokens.
        self._calls: dict[Any, int] = {}
        self._client = InferenceServerClient(address, channel_args=_CHANNEL)

    @property
    def load(self) -> int:
        return sum(self._calls.values())

    async def call(
        self,
        tensors: wire.Tensors,
        parameters: dict[str, Any],
        on_response: Callable[[wire.Reader], object],
        timeout: float | None = None,
    ) -> None:
        """Each request has its own stream, because Triton can only cancel a stream as a whole."""

        async def one_request() -> AsyncIterator[dict[str, Any]]:
            inputs = [_input(*item) for item in tensors.items()]
            yield {"model_name": wire.MODEL, "inputs": inputs, "parameters": parameters}

        responses = self._client.stream_infer(one_request(), stream_timeout=timeout)
        self._calls[responses] = tensors["sources"].shape[1] if "sources" in tensors else 0
        try:
            async for result, error in responses:
                if error:
                    raise ReplicaError(error.message())
                on_response(result.as_numpy)
        except (grpc.RpcError, InferenceServerException) as error:
            raise ReplicaError(
                error.code().name if isinstance(error, grpc.RpcError) else "it failed"
            ) from None
        except asyncio.CancelledError:
            # gRPC raises this for a call that `probe` gave up on, too.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ReplicaError(self.problem) from None
        finally:
            del self._calls[responses]
            responses.cancel()

    async def probe(self) -> bool:
        """Ask the engine itself: Triton stays "ready" when its Python process has died or hung."""
        answers: list[tuple[str, Status]] = []
        try:
            await self.call(
                wire.PROBE, {}, lambda read: answers.append(wire.read_status(read)), PROBE_TIMEOUT
            )
            self.problem = "its engine has stopped"
        except ReplicaError as error:
            self.problem = str(error)
        self.version, self.status = answers[0] if answers else (self.version, Status(healthy=False))
        if not self.status.healthy:
            for responses in list(self._calls):
                responses.cancel()
        return self.status.healthy

    async def close(self) -> None:
        await self._client.close()


def _input(name: str, array: np.ndarray) -> Any:
    return InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
