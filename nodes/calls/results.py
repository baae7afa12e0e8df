"""Turning whatever a tool returned or raised into a message that is safe to store and send."""

import json
import re
import subprocess
from typing import Literal, Unpack
from urllib.parse import quote

import orjson
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

from stepwell.errors import ToolError
from stepwell.notes import ResultNotes, details_of
from stepwell.settings import Settings
from stepwell.state import Job, Source
from stepwell.text import decode, storable
from stepwell.tools.contract import Conduct, Progress
from stepwell.turns import new_id, text_of

ERROR_CHARS = 500
MOST_CAUSES = 4
MOST_SOURCES = 20
MOST_FILES = 200
MOST_IMAGE_CHARS = 2_000_000
GAP = " […] "

_Worded = str | ToolError | ToolException
_IMAGE = re.compile(r"data:image/(png|jpeg);base64,[A-Za-z0-9+/=]+")
_CREDENTIAL = re.compile(r"((?:api[_-]?key|token|secret|password)=|bearer )[^\s&\"']+", re.I)


def success(job: Job, output: object, settings: Settings) -> ToolMessage:
    if isinstance(output, ToolMessage) and output.status == "error":
        return failure(job, text_of(output), settings)
    text = text_of(output) if isinstance(output, ToolMessage) else orjson.dumps(output).decode()
    if isinstance(output, ToolMessage) and not text and output.content:
        text = orjson.dumps(output.content, default=str).decode()[: settings.tool_result_chars + 1]
    text, image = _without_image(text)
    text = settings.redact(storable(text)) or "(no output)"
    result = _as_object(text)
    details: ResultNotes = {"cut": True} if result.get("cut") else {}
    if image:
        details["image"] = image
    if sources := _sources(result.get("sources")):
        details["sources"] = sources
    if len(text) > (limit := settings.tool_result_chars):
        text = f"{text[:limit]}\n[cut: these are the first {limit} of {len(text)} characters]"
        details["cut"] = True
    return _message(job, text, "success", details)


def failure(
    job: Job, error: BaseException | str, settings: Settings, **details: Unpack[ResultNotes]
) -> ToolMessage:
    text = _CREDENTIAL.sub(r"\1[key]", settings.redact(storable(explain(error))))
    limit = settings.tool_result_chars if isinstance(error, _Worded) else ERROR_CHARS
    if len(text) > limit:  # A log or a traceback ends with its cause.
        half = (limit - len(GAP)) // 2
        text = text[:half] + GAP + text[-half:]
    return _message(job, f"Error: {text}", "error", details)


def unfinished(
    job: Job,
    error: ToolError,
    progress: Progress,
    settings: Settings,
    **details: Unpack[ResultNotes],
) -> ToolMessage:
    """A failure, with what the call had produced by then."""
    if not progress.so_far:
        return failure(job, error, settings, **details)
    words = f"{error} So far: "
    so_far = progress.so_far(settings.tool_result_chars - len(words))
    text = words + json.dumps(so_far, ensure_ascii=False)
    details["cut"] = True
    return failure(job, text, settings, **details)


def add_conduct(result: ToolMessage, conduct: Conduct) -> None:
    """Note what the tool declares now, as a later turn may run with other tools."""
    notes = details_of(result)
    if conduct.is_independent:
        notes["independent"] = True
    if conduct.gives_receipt:
        notes["receipt"] = True
    if saves := conduct.saves:
        notes["saved"] = {"text": saves.text}
        if saves.in_place_of:
            notes["saved"]["in_place_of"] = saves.in_place_of


def add_files(result: ToolMessage, progress: Progress) -> None:
    """Note the files that the call wrote, and count those that it read among its sources."""
    notes = details_of(result)
    if progress.written:
        notes["files"] = list(dict.fromkeys(progress.written))[:MOST_FILES]
    if progress.read and result.status == "success":
        read = (Source(title=p, url=f"/files/{quote(p)}") for p in dict.fromkeys(progress.read))
        notes["sources"] = [*notes.get("sources", ()), *read][:MOST_SOURCES]


def explain(error: BaseException | str, depth: int = MOST_CAUSES) -> str:
    """The error's own words, and then those of the errors and the output that it wraps."""
    if isinstance(error, _Worded):
        return str(error)
    parts = [f"{type(error).__name__}: {error}"]
    if isinstance(error, subprocess.CalledProcessError | subprocess.TimeoutExpired):
        printed = filter(None, (error.output, error.stderr))
        parts += [decode(each) if isinstance(each, bytes) else str(each) for each in printed]
    causes = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    parts += [f"Cause: {explain(c, depth - 1)}" for c in causes[:depth] if c is not None]
    return "\n".join(parts)


def _message(
    job: Job, text: str, status: Literal["success", "error"], details: ResultNotes
) -> ToolMessage:
    if job.get("edited"):
        changed = orjson.dumps(job["args"]).decode()[:ERROR_CHARS]
        text, details["edited"] = f"{text}\n[The user changed the arguments to {changed}]", True
    return ToolMessage(
        text,
        id=new_id(),
        tool_call_id=job["id"],
        name=job["name"],
        status=status,
        artifact=details | {"kind": "call_result", "args": job["args"]},
    )


def _without_image(text: str) -> tuple[str, str]:
    result = _as_object(text) if "data:image/" in text else {}
    image = str(result.pop("image", ""))
    if len(image) <= MOST_IMAGE_CHARS and _IMAGE.fullmatch(image):
        return orjson.dumps(result).decode(), image
    return text, ""


def _as_object(text: str) -> dict[str, object]:
    try:
        return orjson.loads(text) if text.startswith("{") else {}
    except ValueError:
        return {}


def _sources(listed: object) -> list[Source]:
    sources: list[Source] = []
    for item in listed if isinstance(listed, list) else ():
        if isinstance(item, dict) and re.fullmatch(r"https?://[^\s\0]+", str(item.get("url"))):
            title = storable(str(item.get("title") or item["url"]))[:300]
            sources.append(source := Source(title=title, url=item["url"]))
            # The tool is another agent, whose answer cites by these numbers.
            if item.get("cited") is True and isinstance(item.get("number"), int):
                source["number"] = item["number"]
    return sorted(sources, key=lambda source: "number" not in source)[:MOST_SOURCES]
