"""Sending what became of a scheduled run to STEPWELL_NOTIFY, through Apprise."""

import asyncio
import json
import logging
import shlex
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING

from stepwell.errors import SettingsError, needs_extra
from stepwell.runs.conversation.answers import Answer, describe_call
from stepwell.runs.conversation.events import Paused
from stepwell.runs.execution.services import Services
from stepwell.runs.records import Json
from stepwell.runs.storage.database import Row
from stepwell.runs.to_json import as_text
from stepwell.settings import Settings
from stepwell.tools.shapes import shorten

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT_SECONDS = 30
TITLE_CHARS = 80
SENDS_AT_ONCE = 4


class Notices:
    def __init__(self, services: Services) -> None:
        self._database = services.database
        self._settings = services.settings
        self._targets = {} if services.role == "command" else open_targets(services.settings)
        # Apprise blocks, and a slow service must not take the threads that runs need.
        self._threads = ThreadPoolExecutor(SENDS_AT_ONCE, "stepwell-notify")

    def _is_wanted(self, whose: str) -> bool:
        named = self._settings.notify_for
        return not named or whose in ("", *named)

    async def send(self, row: Row) -> str | None:
        """Send a delivery to the addresses that lack it. Returns which of them did not take it."""
        record = json.loads(row["record"])
        if not (self._targets and self._is_wanted(record["whose"])):
            return None
        kind, body = _news(record, json.loads(row["output"]))
        title, body = _title(record), self._settings.redact(body)
        failed = []
        for number, (digest, target) in enumerate(self._targets.items(), 1):
            if digest in record.setdefault("sent", []):
                continue
            send = partial(target.notify, body, title, kind, "text", timeout=TIMEOUT_SECONDS)
            if await asyncio.wrap_future(self._threads.submit(send)):
                record["sent"].append(digest)
                await self._note(row, as_text(record))
            else:
                failed.append(str(number))
        return f"STEPWELL_NOTIFY, URL {' and '.join(failed)}" if failed else None

    async def _note(self, row: Row, record: str) -> None:
        query = "UPDATE deliveries SET record = ? WHERE run_id = ?"
        await self._database.write_patiently(lambda sql: sql.run(query, record, row["run_id"]))


def open_targets(settings: Settings) -> dict[str, "Apprise"]:
    """By a digest of each URL. No error shows a URL."""
    if not settings.notify:
        return {}
    if not find_spec("apprise"):
        raise SettingsError(needs_extra("STEPWELL_NOTIFY", "notify"))
    from apprise import Apprise, OverflowMode

    # Its warnings quote URLs and the services' replies.
    logging.getLogger("apprise").propagate = False
    targets = {}
    for number, secret in enumerate(settings.notify, 1):
        url = secret.get_secret_value()
        # This loads all of its services, and some import what Python has deprecated.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            service = Apprise.instantiate(url)
        if service is None:
            raise SettingsError(f"URL {number} of STEPWELL_NOTIFY is not one that Apprise knows.")
        if "overflow=" not in url:
            # Or a service with a length limit would refuse a long answer.
            service.overflow_mode = OverflowMode.SPLIT
        targets[sha256(url.encode()).hexdigest()[:8]] = Apprise(service)
    return targets


def _title(record: Json) -> str:
    """Where a service has no titles, Apprise puts this before the text."""
    task, whose = shorten(record["task"], TITLE_CHARS), record["whose"].removeprefix("/")
    return f"For {shorten(whose, TITLE_CHARS)}: {task}" if whose else task


def _news(record: Json, values: object) -> tuple[str, str]:
    """Apprise's kind of message, and the text."""
    thread = shlex.quote(record["thread_id"])
    cure = f"Open thread {thread} in the console, or run: stepwell resume {thread}"
    if record["status"] == "pending":
        return "warning", f"This task is due, but its thread waits for your answer. {cure}"
    if record["status"] == "error":
        return "failure", f"This task failed, in thread {thread}: {record['cause']}"
    if record["status"] != "success":
        return "warning", f"This task was stopped before it finished, in thread {thread}."
    if paused := Paused.of(values):
        calls = [describe_call(call) for call in chain(*paused.requests.values())]
        asked = "\n".join(calls) or Answer.of(values).text
        return "warning", f"This task waits for your approval:\n{asked}\n{cure}"
    if isinstance(values, dict) and isinstance(values.get("messages"), list):
        # The notes follow the question's language.
        values["messages"].insert(0, {"role": "user", "content": record["task"]})
    answer = Answer.of(values)
    return "info", answer.text + answer.notes() or "This task ended with no answer."
