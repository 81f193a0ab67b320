"""Signs of life on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chemscribe.interface import Progress

_LONG_CHARACTERS = 5000


@contextmanager
def progress_bar(texts: list[str]) -> Iterator[Progress | None]:
    """Shown for long input, and only on a terminal."""
    total = sum(map(len, texts))
    if total < _LONG_CHARACTERS or not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    # On a terminal, results go through the bar's console so as to appear above it.
    with progress.Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("Transcribing", total=total)
        yield lambda characters: bar.advance(task, characters)


def announce_compilation() -> None:
    """Explain the wait when Numba finds no cached kernels."""
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                print("Compiling kernels for this processor (first run only)...", file=sys.stderr)

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())
