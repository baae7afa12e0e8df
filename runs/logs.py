"""Log lines for a server or a worker: text or JSON, with keys taken out."""

import json
import logging
import traceback
from datetime import UTC, datetime

from stepwell.errors import SettingsError
from stepwell.runs.records import Json
from stepwell.settings import Settings


class Formatter(logging.Formatter):
    """Shows a record's `facts`, and its exception's traceback."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        redact = self._settings.redact
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = redact(record.getMessage())
        facts = dict(getattr(record, "facts", {}))
        if record.exc_info and (error := record.exc_info[1]):
            facts["error"] = type(error).__name__
            facts["traceback"] = _traceback(error, self._settings)
        elif record.exc_text:
            facts["traceback"] = record.exc_text
        if self._settings.log_format == "json":
            head = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return redact(json.dumps(head | {"message": message} | facts))
        below = facts.pop("traceback", "")
        pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
        line = redact(" ".join([time, record.levelname, message, *pairs]))
        # Indented, so that an error's message cannot pass for a record of its own.
        return "\n  ".join([line, *below.splitlines()])


def log_failure(
    logger: logging.Logger, message: str, facts: Json, error: BaseException, settings: Settings
) -> None:
    """Warn, with a traceback whose keys are out before any handler sees it: a host app's too."""
    if isinstance(error, SettingsError) and not error.__cause__:
        # Its sentence names the cure, and no code is at fault.
        logger.warning(message, extra={"facts": facts | {"cause": settings.redact(str(error))}})
    elif logger.isEnabledFor(logging.WARNING):
        record = logger.makeRecord(
            logger.name, logging.WARNING, __file__, 0, message, (), None, extra={"facts": facts}
        )
        record.exc_text = _traceback(error, settings)
        logger.handle(record)


def _traceback(error: BaseException, settings: Settings) -> str:
    return settings.redact("".join(traceback.format_exception(error))).rstrip()


def configure_logging(settings: Settings) -> None:
    """Send Stepwell's own news, and every library's warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(settings))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stepwell").setLevel(logging.INFO)
    logging.captureWarnings(True)
