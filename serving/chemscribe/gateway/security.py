"""TLS, and bearer tokens."""

import hmac
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health

from chemscribe.errors import InputError, ServerError
from chemscribe.files import read_lines
from chemscribe.gateway.status import abort


def server_credentials(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    pair, authority = (
        (key.read_bytes(), cert.read_bytes()),
        client_ca.read_bytes() if client_ca else None,
    )
    try:
        # gRPC would only say that it cannot listen.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
    except ssl.SSLError as error:
        raise InputError(
            f"the TLS files must be PEM, with a key that fits {cert}: {error}"
        ) from None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(client_ca))


class BearerTokens(grpc.aio.ServerInterceptor):
    """Every call but a health check needs `authorization: Bearer TOKEN`."""

    def __init__(self, path: Path) -> None:
        self._tokens = [line.strip().encode() for line in read_lines(path) if line.strip()]
        if not self._tokens:
            raise InputError(f"{path} holds no token")

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        scheme, _, given = str(
            dict(details.invocation_metadata).get("authorization", "")
        ).partition(" ")
        known = any(hmac.compare_digest(given.strip().encode(), token) for token in self._tokens)
        if (known and scheme.lower() == "bearer") or details.method.startswith(
            f"/{health.SERVICE_NAME}/"
        ):
            return await continuation(details)

        async def refuse(_: object, context: grpc.aio.ServicerContext[Any, Any]) -> None:
            await abort(context, ServerError("a valid bearer token is needed", "UNAUTHENTICATED"))

        # As a stream, so that no message is read first. On the wire that suits every kind of call.
        return grpc.stream_stream_rpc_method_handler(refuse)
