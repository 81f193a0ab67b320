"""Text with no synthesis in it, so that the model learns to answer with nothing."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from chemscribe.files import read_lines

_PROCEDURAL = re.compile(
    r"added|stirr|wash|dried|filter|evapor|extract|reflux|quench|heat|cool|treat|purif|distill|"
    r"dissolv|recryst|chromatog|\d ?(m?g|mL|mmol|equiv)\b"
)


def records(path: Path) -> Iterator[dict[str, Any]]:
    """The records of a JSON Lines file that the data folder may lack."""
    return map(json.loads, read_lines(path) if path.exists() else [])


def read_negatives(data: Path, split: str) -> dict[str, list[str]]:
    """Negatives by kind. The NMR set has no dev split, and the general ones only train."""
    discussion = [
        record["text"]
        for record in records(data / f"reactions/reaction_corpus_detok_{split}.jsonl")
        if not record["reactions"] and not _PROCEDURAL.search(record["text"])
    ]
    spectra = [
        listing
        for record in records(data / f"reactions/nmr_paragraphs_{split}.jsonl")
        if (found := re.search(r"\b1H[ -]?NMR.*", record["text"]))
        and not _PROCEDURAL.search(listing := found[0])
        and "ield" not in listing
    ]
    general = files(__package__).joinpath("negatives.txt").read_text("utf-8").splitlines()
    kinds = {"discussion": discussion, "spectra": spectra, "general": general * (split == "train")}
    return {kind: texts for kind, texts in kinds.items() if texts}
