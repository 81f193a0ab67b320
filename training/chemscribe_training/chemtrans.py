"""Read the ChemTrans corpus: `SPLIT_inp.txt` and `SPLIT_out.txt`, one paragraph a line."""

from pathlib import Path

from chemscribe.errors import InputError
from chemscribe.files import read_lines


def read_split(data: Path, split: str) -> list[tuple[str, str]]:
    """(paragraph, notation) pairs from `data`, or from its `chemtrans` folder."""
    folder = data / "chemtrans" if (data / "chemtrans").is_dir() else data
    paragraphs = read_lines(folder / f"{split}_inp.txt")
    notations = read_lines(folder / f"{split}_out.txt")
    if len(paragraphs) != len(notations):
        raise InputError(
            f"{split}_inp.txt has {len(paragraphs)} lines, but {split}_out.txt has {len(notations)}"
        )
    return [pair for pair in zip(paragraphs, notations, strict=True) if pair[0].strip()]
