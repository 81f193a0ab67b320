"""End a call with a `google.rpc.Status` and its details."""

from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2 as details
from google.rpc.code_pb2 import Code
from google.rpc.status_pb2 import Status
from grpc_status import rpc_status

from chemscribe.errors import InputError, ServerError
from chemscribe.results import status_of


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: BaseException) -> NoReturn:
    code, message = status_of(error)
    parts: list[Message] = [details.ErrorInfo(reason=code, domain="chemscribe")]
    if isinstance(error, InputError) and error.field:
        violation = details.BadRequest.FieldViolation(field=error.field, description=message)
        parts.append(details.BadRequest(field_violations=[violation]))
    pushback: tuple[tuple[str, str], ...] = ()
    if isinstance(error, ServerError) and error.retry_after is not None:
        milliseconds = round(1000 * error.retry_after)
        parts.append(retry := details.RetryInfo())
        retry.retry_delay.FromMilliseconds(milliseconds)
        # The form of the hint that gRPC's built-in retry policies obey.
        pushback = (("grpc-retry-pushback-ms", str(milliseconds)),)
    status = Status(code=Code.Value(code), message=message)
    for part in parts:
        status.details.add().Pack(part)
    trailers = rpc_status.to_status(status).trailing_metadata
    await context.abort(grpc.StatusCode[code], message, (*trailers, *pushback))
