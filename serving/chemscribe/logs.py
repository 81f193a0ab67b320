"""Logs as JSON lines that never hold users' text."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path


class _Formatter(logging.Formatter):
    """An exception's message, and other libraries' messages, may quote an input. Of those, only
    the type and the place are kept."""

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.startswith("chemscribe")
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage() if ours else f"at {record.filename}:{record.lineno}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
            frames = traceback.extract_tb(record.exc_info[2])
            line["frames"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
        return json.dumps(line)


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("chemscribe").setLevel(level.upper())
