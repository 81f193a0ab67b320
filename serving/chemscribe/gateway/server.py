"""Start and stop the gRPC server."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from chemscribe.errors import ChemScribeError
from chemscribe.gateway.service import Service
from chemscribe.limits import MAX_MESSAGE_BYTES
from chemscribe.tasks.score import score
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe.v1 import service_pb2, service_pb2_grpc

HOST = "127.0.0.1"
_SERVICE = service_pb2.DESCRIPTOR.services_by_name["ChemScribeService"].full_name
_GRACE_SECONDS = 20


@asynccontextmanager
async def listening(task: TranscribeTask, port: int) -> AsyncIterator[str]:
    """Serve on loopback, and yield the address. Calls in progress get time to finish afterwards."""
    # Without the first option, a second server would silently share the port.
    server = grpc.aio.server(
        options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
    )
    service_pb2_grpc.add_ChemScribeServiceServicer_to_server(Service(task), server)
    status = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    reflection.enable_server_reflection(
        [_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        port = server.add_insecure_port(f"{HOST}:{port}")
    except RuntimeError:
        raise ChemScribeError(f"cannot listen on {HOST}:{port}; is the port in use?") from None
    # Load the kernels now, so that the first caller does not wait for them.
    await asyncio.wrap_future(task.submit("The solid was washed with water."))
    score("[ dry ] N/A: dried &", "[ dry ] N/A: dried &")
    await status.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    try:
        yield f"{HOST}:{port}"
    finally:
        await status.enter_graceful_shutdown()
        await server.stop(_GRACE_SECONDS)


async def serve(task: TranscribeTask, port: int, on_ready: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    async with listening(task, port) as address:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop.set)
        on_ready(address)
        await stop.wait()
