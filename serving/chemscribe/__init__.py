"""ChemScribe reads chemistry. Importing it loads no model and no heavy library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chemscribe.errors import ChemScribeError, InputError, ServerError
from chemscribe_export.errors import ModelError

if TYPE_CHECKING:
    from chemscribe.client import Client
    from chemscribe.local import ChemScribe
    from chemscribe.results import to_json
    from chemscribe.shared import transcribe, transcribe_stream
    from chemscribe.tasks.score import score
    from chemscribe.v1.operations_pb2 import OperationType, ReagentType

__all__ = [
    "ChemScribe", "ChemScribeError", "Client", "InputError", "ModelError", "OperationType",
    "ReagentType", "ServerError", "score", "to_json", "transcribe", "transcribe_stream",
]  # fmt: skip

_MODULES = {
    "ChemScribe": "local",
    "Client": "client",
    "OperationType": "v1.operations_pb2",
    "ReagentType": "v1.operations_pb2",
    "score": "tasks.score",
    "to_json": "results",
    "transcribe": "shared",
    "transcribe_stream": "shared",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'chemscribe' has no attribute {name!r}")
    return getattr(import_module(f"chemscribe.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
