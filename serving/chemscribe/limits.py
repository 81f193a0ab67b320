"""The stated limits on input, checked alike by the local API, the client and the gateway."""

import re

from chemscribe.errors import InputError

MAX_CHARACTERS = 500_000
MAX_NOTATION_CHARACTERS = 20_000
DEFAULT_BEAMS, MAX_BEAMS = 3, 8
MAX_MESSAGE_BYTES = 8 << 20
# How far a stream reads ahead of its results, as `weight` counts: enough to fill a large host.
READ_AHEAD = 512_000


def weight(text: str) -> int:
    """Characters, with a floor for what any input costs."""
    return max(len(text) if isinstance(text, str) else 0, 1000)


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"text must be a string, not {type(text).__name__}", "text")
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}", "text"
        )
    if not text.strip():
        raise InputError("text is empty", "text")
    if found := re.search("[\0\ud800-\udfff]", text):
        raise InputError(
            f"text holds U+{ord(found[0]):04X} at offset {found.start()}, "
            "so it is binary data or was decoded wrongly",
            "text",
        )


def check_beams(beams: int | None) -> None:
    if beams is not None and not (isinstance(beams, int) and 1 <= beams <= MAX_BEAMS):
        raise InputError(f"beams must be from 1 to {MAX_BEAMS}, not {beams!r}", "beams")
