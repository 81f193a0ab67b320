"""Start the gRPC server, keep its health true, and drain it."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from contextlib import suppress

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from chemscribe.engine.options import Options
from chemscribe.errors import ChemScribeError
from chemscribe.gateway.engines import running_task
from chemscribe.gateway.security import BearerTokens, server_credentials
from chemscribe.gateway.service import NAME, Service
from chemscribe.gateway.settings import Settings
from chemscribe.gateway.work import Work
from chemscribe.limits import MAX_MESSAGE_BYTES
from chemscribe.network import join_address
from chemscribe.tasks.score import score

log = logging.getLogger(__name__)

_HEALTH_SECONDS = 0.1
# How long a gateway whose own engine has stopped goes on saying so, before it exits.
_FAILED_SECONDS = 2.0
_MAX_CALLS = 1024


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def serve(settings: Settings, options: Options, on_ready: Callable[[str], None]) -> None:
    """Run until SIGINT or SIGTERM. Raises if an embedded engine fails, to be started afresh."""
    server, address = _bind(settings)
    async with running_task(settings.triton, options) as task:
        work, status = Work(task.engine, settings.max_tokens), health.aio.HealthServicer()
        server.add_generic_rpc_handlers([Service(task, work).handler()])
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        reflection.enable_server_reflection(
            [NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        score("[ dry ] N/A: dried &", "[ dry ] N/A: dried &")  # Loads its kernels.
        gc.freeze()

        async def report(healthy: bool) -> None:
            for name in ("", NAME):
                await status.set(
                    name,
                    HealthCheckResponse.SERVING if healthy else HealthCheckResponse.NOT_SERVING,
                )

        stop, announced, healthy = stop_on_signals(), False, False
        await report(False)
        await server.start()
        if settings.metrics_port is not None:
            port = work.metrics.serve(
                settings.host, settings.metrics_port, lambda: healthy and not stop.is_set()
            )
            log.info("metrics are served", extra={"fields": {"port": port}})
        try:
            while not stop.is_set():
                if healthy != task.engine.status().healthy:
                    await report(healthy := not healthy)
                if healthy and not announced:
                    announced = True
                    on_ready(address)
                if not healthy and not settings.triton:
                    await asyncio.sleep(_FAILED_SECONDS)
                    raise ChemScribeError("the engine has stopped")
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _HEALTH_SECONDS)
            log.info("draining")
            await report(False)
            await _drain(work, settings.grace_seconds)
        finally:
            await server.stop(1)


async def _drain(work: Work, seconds: float) -> None:
    """The port stays open meanwhile, so that probes see NOT_SERVING and new calls are told why."""
    work.draining.set()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not work.idle:
                await asyncio.sleep(_HEALTH_SECONDS)


def _bind(settings: Settings) -> tuple[grpc.aio.Server, str]:
    """Before the model loads, so that a wrong setting fails at once."""
    keepalive = round(1000 * settings.keepalive_seconds)
    server = grpc.aio.server(
        interceptors=[BearerTokens(settings.token_file)] if settings.token_file else [],
        maximum_concurrent_rpcs=_MAX_CALLS,
        options=[
            ("grpc.so_reuseport", 0),  # Otherwise a second server would silently share the port.
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.keepalive_time_ms", keepalive),
            ("grpc.keepalive_timeout_ms", keepalive),
            ("grpc.http2.ping_timeout_ms", keepalive),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.keepalive_permit_without_calls", 1),
            # Clients then connect anew, and find new replicas. Calls in progress are not touched.
            ("grpc.max_connection_age_ms", 300_000),
        ],
    )
    address = join_address(settings.host, settings.port)
    try:
        if settings.tls_cert and settings.tls_key:
            credentials = server_credentials(
                settings.tls_cert, settings.tls_key, settings.tls_client_ca
            )
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise ChemScribeError(f"cannot listen on {address}; is the port in use?") from None
    return server, join_address(settings.host, port)
