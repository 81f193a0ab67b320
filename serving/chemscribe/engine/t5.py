"""T5: segments, with an attention kernel between each two."""

import numpy as np
from numpy.typing import NDArray

from chemscribe.engine.cache import Caches
from chemscribe.engine.request import Request
from chemscribe.engine.segments import Floats, Precision, load_segments
from chemscribe_export.folder import ModelFolder
from chemscribe_kernels.attention import attend_all, attend_cached


class T5Runner:
    def __init__(self, folder: ModelFolder, precision: Precision) -> None:
        self.shape = shape = folder.shape
        names = [f"encoder.{i}" for i in range(shape.encoder_layers + 1)]
        names += [f"decoder.{i}" for i in range(2 * shape.decoder_layers + 1)]
        segments = load_segments(folder, precision, names)
        self._encoder = segments[: shape.encoder_layers + 1]
        self._decoder = segments[shape.encoder_layers + 1 :]
        self._cache_type = np.float32 if precision == "fp32" else np.int8
        # Mapped, because a request reads only the rows of its own tokens.
        self._embedding, self.head, self._encoder_bias, self._decoder_bias = (
            np.asarray(np.load(folder.file(f"{name}.npy"), mmap_mode="r"))
            for name in ("embedding", "head", "encoder_bias", "decoder_bias")
        )

    def new_caches(self, lanes: int) -> Caches:
        return Caches(lanes, self.shape, self._cache_type)

    def start(self, caches: Caches, lane: int, request: Request) -> None:
        x = self._embedding[request.source[0]]
        x, out = self._encoder[0](x, x)
        for segment in self._encoder[1:]:
            x, out = segment(x, attend_all(out, self._encoder_bias))
        caches.open(lane, out, request.beams * request.max_tokens)

    def step(self, caches: Caches, rows: NDArray[np.int32], parents: NDArray[np.int32]) -> Floats:
        x = self._embedding[rows[2]]
        x, out = self._decoder[0](x, x)
        for i, segment in enumerate(self._decoder[1:]):
            layer, own = i // 2, i % 2 == 0
            attended = attend_cached(
                out, layer, rows, parents, caches.table, caches.like, self._decoder_bias, own
            )
            x, out = segment(x, attended)
        return out
