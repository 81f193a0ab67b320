"""Read users' text files."""

import sys
from pathlib import Path

from chemscribe.errors import InputError


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, or of standard input for `-`. Line ends stay as they are."""
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from None


def read_lines(path: Path) -> list[str]:
    """Lines without their ends. Form feeds and Unicode separators do not end a line."""
    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines[:-1] if lines[-1] == "" else lines
