"""Helpers for result messages."""

import json
import logging
from collections.abc import Iterator

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from chemscribe.errors import InputError
from chemscribe.v1.operations_pb2 import Value
from chemscribe.v1.service_pb2 import Error, TranscribeResponse

log = logging.getLogger(__name__)

INVALID_ARGUMENT, INTERNAL = 3, 13


def failure(error: BaseException) -> TranscribeResponse:
    """The result of an input that failed. An unexpected error's own words may quote the input, so
    they go to neither the caller nor the log."""
    if isinstance(error, InputError):
        return TranscribeResponse(error=Error(code=INVALID_ARGUMENT, message=str(error)))
    log.error("an input failed with %s", type(error).__name__)
    message = f"the model failed on this input ({type(error).__name__})"
    return TranscribeResponse(error=Error(code=INTERNAL, message=message))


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
