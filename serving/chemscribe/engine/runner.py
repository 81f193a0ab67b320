"""What the engine asks of a model."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.cache import Caches
from chemscribe.engine.device import Device
from chemscribe.engine.request import Request
from chemscribe_export.folder import Shape


class Runner(Protocol):
    """Holds weights only, so that every worker can share one."""

    shape: Shape
    device: Device
    head: NDArray[np.float32]

    def new_caches(self) -> Caches: ...

    def start(self, caches: Caches, lane: int, request: Request) -> None:
        """Read a request's source into its lane's cache."""

    def step(
        self, caches: Caches, rows: NDArray[np.int32], parents: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """The hidden state after each of `beam.live_rows`."""
