"""Plants the faults in any Python that has this folder on PYTHONPATH.

Triton's Python ignores that variable, so it is given a repository whose model plants them.
"""

from pathlib import Path

import planted  # noqa: F401

from chemscribe.triton import binaries

binaries.repository = lambda: Path(__file__).with_name("repository")
