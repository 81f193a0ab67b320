"""Measure transcription on a split of the public data."""

from pathlib import Path

from chemscribe.errors import ChemScribeError
from chemscribe.interface import Interface, Progress
from chemscribe.results import values_of
from chemscribe.v1.score_pb2 import ScoreResponse
from chemscribe_training.chemtrans import read_split
from chemscribe_training.negatives import read_negatives


class Evaluation:
    def __init__(self, data: Path, split: str) -> None:
        pairs = read_split(data, split)
        self._gold = [notation for _, notation in pairs]
        negatives = [text for texts in read_negatives(data, split).values() for text in texts]
        self.texts = [text for text, _ in pairs] + negatives

    def run(
        self, model: Interface, beams: int | None, progress: Progress | None
    ) -> tuple[ScoreResponse, dict[str, int]]:
        """The paper's scores, and counts of what they do not show."""
        results = list(model.transcribe_stream(self.texts, beams=beams, progress=progress))
        for number, result in enumerate(results, 1):
            if result.HasField("error"):
                raise ChemScribeError(f"paragraph {number}: {result.error.message}")
        positives, negatives = results[: len(self._gold)], results[len(self._gold) :]
        grounded = [
            text[value.start : value.end] == value.text
            for text, result in zip(self.texts, results, strict=True)
            for value in values_of(result)
        ]
        return model.score([result.notation for result in positives], self._gold), {
            "paragraphs": len(positives),
            "incomplete_paragraphs": sum(bool(result.incomplete) for result in positives),
            "values": len(grounded),
            "values_not_in_the_input": grounded.count(False),
            "negatives": len(negatives),
            "negatives_with_operations": sum(bool(result.operations) for result in negatives),
        }
