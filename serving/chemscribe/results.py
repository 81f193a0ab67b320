"""Helpers for result messages."""

import json
from collections.abc import Iterator

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc.code_pb2 import Code

from chemscribe.errors import InputError, ServerError
from chemscribe.v1.operations_pb2 import Value
from chemscribe.v1.service_pb2 import Error, TranscribeResponse


def status_of(error: BaseException) -> tuple[str, str]:
    """A gRPC code's name, and a message. An unexpected error's own words may quote the input, so
    they are left out."""
    if isinstance(error, InputError):
        return "INVALID_ARGUMENT", str(error)
    if isinstance(error, ServerError):
        return error.code, str(error)
    return "INTERNAL", f"the model failed on this input ({type(error).__name__})"


def failure(error: BaseException) -> TranscribeResponse:
    """The result of one input among many. An error that is not that input's own is raised."""
    code, message = status_of(error)
    if code not in ("INVALID_ARGUMENT", "INTERNAL"):
        raise error
    return TranscribeResponse(error=Error(code=Code.Value(code), message=message))


def to_json(message: Message) -> str:
    """One line, with proto field names. Empty lists are written; absent values are not."""
    failed = isinstance(message, TranscribeResponse) and message.HasField("error")
    fields = MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=not failed
    )
    return json.dumps(fields, ensure_ascii=False)


def values_of(message: Message) -> Iterator[Value]:
    """Every value in a result, at any depth."""
    for field, content in message.ListFields():
        for part in content if field.is_repeated else [content]:
            if isinstance(part, Value):
                yield part
            elif isinstance(part, Message):
                yield from values_of(part)
