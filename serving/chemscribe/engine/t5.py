"""T5: segments, with an attention kernel between each two."""

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.cache import Biases, Caches, Floats
from chemscribe.engine.device import Device
from chemscribe.engine.request import Request
from chemscribe.engine.segments import load_segments
from chemscribe_export.folder import ModelFolder


class T5Runner:
    def __init__(self, folder: ModelFolder, precision: str, device: Device) -> None:
        self.device = device
        self.shape = shape = folder.shape
        names = [f"encoder.{i}" for i in range(shape.encoder_layers + 1)]
        names += [f"decoder.{i}" for i in range(2 * shape.decoder_layers + 1)]
        segments = load_segments(folder, precision, names, device)
        self._encoder = segments[: shape.encoder_layers + 1]
        self._decoder = segments[shape.encoder_layers + 1 :]
        self._int8 = precision.startswith("int8")
        # Mapped, because a request reads only the rows of its own tokens.
        self._embedding, self.head, *biases = (
            np.asarray(np.load(folder.file(f"{name}.npy"), mmap_mode="r"))
            for name in ("embedding", "head", "encoder_bias", "decoder_bias")
        )
        self._biases = Biases(*biases)

    def new_caches(self) -> Caches:
        return self.device.new_caches(self.shape, self._biases, self._int8)

    def start(self, caches: Caches, lane: int, request: Request) -> None:
        x = self.device.upload(self._embedding[request.source[0]])
        x, out = self._encoder[0](x, x)
        for segment in self._encoder[1:]:
            x, out = segment(x, caches.attend_all(out))
        caches.open(lane, out, request.beams * request.max_tokens)

    def step(self, caches: Caches, rows: NDArray[np.int32], parents: NDArray[np.int32]) -> Floats:
        caches.begin_step(rows, parents)
        x = self.device.upload(self._embedding[rows[2]])
        x, out = self._decoder[0](x, x)
        for i, segment in enumerate(self._decoder[1:]):
            x, out = segment(x, caches.attend(out, layer=i // 2, own=i % 2 == 0))
        return self.device.download(out)
