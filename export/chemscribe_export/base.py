"""Find or download a base checkpoint."""

from pathlib import Path

from chemscribe_export.errors import ModelError
from chemscribe_export.folder import checksum

DEFAULT_BASE = "google-t5/t5-small"
_DEFAULT_REVISION = "df1b051c49625cf57a3d0d8d3863ed4d13564fe4"
_DEFAULT_CHECKSUMS = {
    "config.json": "530e25060e3a8d5f7b0fcf53bfea9f3601165161f3b1914676e98d97cf07bcf1",
    "model.safetensors": "bd944e5f1b3ad9b70dd9d00010a517059e19265671076b8b0a4a58d9491842bc",
    "tokenizer.json": "d2acde0d8d71dd30a711834b07781b9c89feaac33fd332f60507699282740066",
}
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "spiece.model")


def fetch_base(base: str, revision: str | None = None) -> Path:
    """The folder of `base`, which is a folder already or a name on the Hugging Face Hub."""
    if Path(base).is_dir():
        return Path(base)
    from huggingface_hub import snapshot_download

    pinned = base == DEFAULT_BASE and revision in (None, _DEFAULT_REVISION)
    patterns = ["config.json", "model*.safetensors", *TOKENIZER_FILES]
    try:
        revision = _DEFAULT_REVISION if pinned else revision
        folder = Path(snapshot_download(base, revision=revision, allow_patterns=patterns))
    except Exception as error:  # The hub's client raises several unrelated families.
        raise ModelError(
            f"cannot download {base}: {error}\n"
            "Without a network, pass --model a folder that 'chemscribe export' wrote elsewhere."
        ) from error
    for name, expected in _DEFAULT_CHECKSUMS.items() if pinned else ():
        if checksum(folder / name) != expected:
            raise ModelError(f"{(folder / name).resolve()} is damaged; delete it and run again")
    return folder


def revision_of(folder: Path) -> str | None:
    """The commit that a folder from `fetch_base` holds, if it came from the Hub."""
    return folder.name if folder.parent.name == "snapshots" else None
