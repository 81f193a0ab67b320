"""Triton's entry point. The `chemscribe` package must be installed in the backend's Python."""

from chemscribe.triton.backend import EngineModel as TritonPythonModel

__all__ = ["TritonPythonModel"]
