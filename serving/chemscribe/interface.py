"""The methods that a local model and a gateway's client share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Self, overload

from chemscribe.v1.score_pb2 import ScoreResponse
from chemscribe.v1.service_pb2 import TranscribeResponse

# Told how many more characters have been read, from any thread.
Progress = Callable[[int], object]


class Interface(ABC):
    @overload
    def transcribe(self, text: str, *, beams: int | None = None) -> TranscribeResponse: ...  # type: ignore[overload-overlap]
    @overload
    def transcribe(
        self, text: Iterable[str], *, beams: int | None = None
    ) -> list[TranscribeResponse]: ...

    def transcribe(
        self, text: str | Iterable[str], *, beams: int | None = None
    ) -> TranscribeResponse | list[TranscribeResponse]:
        """Turn a procedure, or each of many, into operations.

        One bad text raises `InputError`. Among many, it gets a result with `error` set instead.
        """
        if isinstance(text, str | bytes) or not isinstance(text, Iterable):
            return self._transcribe_one(text, beams)
        return list(self.transcribe_stream(text, beams=beams))

    @abstractmethod
    def transcribe_stream(
        self, texts: Iterable[str], *, beams: int | None = None, progress: Progress | None = None
    ) -> Iterator[TranscribeResponse]:
        """Yield one result for each text, in order, in constant memory."""

    @abstractmethod
    def score(self, predicted: str | Iterable[str], gold: str | Iterable[str]) -> ScoreResponse:
        """Compare one procedure, or many, in ChemTrans notation."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transcribe_one(self, text: str, beams: int | None) -> TranscribeResponse: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def each(one_or_many: str | Iterable[str]) -> Iterable[str]:
    """A string is one input, not one for each character."""
    many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str | bytes)
    return one_or_many if many else [one_or_many]  # type: ignore[list-item]
