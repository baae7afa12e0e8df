"""Log lines for a server or a worker: text or JSON, with keys taken out."""

import json
import logging
import traceback
from datetime import UTC, datetime

from stepwell.settings import Settings


class Formatter(logging.Formatter):
    """Shows a record's `facts`, and where an exception came from but not what it says.

    An exception's message can quote the conversation. A failed run's is kept with its thread.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        redact = self._settings.redact
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = redact(record.getMessage())
        facts = dict(getattr(record, "facts", {}))
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            facts["error"] = type(error).__name__
            facts["trace"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        if self._settings.log_format == "json":
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return redact(json.dumps(head | {"message": message} | facts))
        pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
        return redact(" ".join([time, record.levelname, message, *pairs]))


def configure_logging(settings: Settings) -> None:
    """Send Stepwell's own news, and every library's warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stepwell").setLevel(logging.INFO)
    logging.captureWarnings(True)
