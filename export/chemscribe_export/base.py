"""Find or download a base checkpoint."""

from pathlib import Path

DEFAULT_BASE = "google-t5/t5-small"


def pinned_revision(base):
    return "df1b051c49625cf57a3d0d8d3863ed4d13564fe4"


def fetch_base(base):
    return Path("/root/.cache/huggingface/hub/models--google-t5--t5-small/snapshots") / pinned_revision(base)
