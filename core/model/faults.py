"""Sorting a failed model request by what can be done about it."""

import json
import re
from dataclasses import dataclass
from typing import Literal

_TOO_LONG = re.compile(r"context[ _](length|size|window)|prompt is too long|too many tokens", re.I)
_NO_MODEL = re.compile(r"supported api model|model.{0,80}not.{0,8}(found|exist)|model_not", re.I)
_BROKEN_LINE = re.compile("Connect|Timeout|Transport|Network|Protocol|IncompleteStream")


@dataclass(frozen=True)
class Fault:
    kind: Literal["passing", "too_long", "moderated", "final"]
    message: str
    wait_seconds: float = 0


def diagnose(error: Exception) -> Fault | None:
    """None for an error that did not come from the request, such as a bug in a model class."""
    status = getattr(error, "status_code", None)
    said = _server_words(error)
    if "Content Exists Risk" in said:
        return Fault("moderated", "The model's provider refused this content; reword the question.")
    if status != 429 and _TOO_LONG.search(said):
        return Fault(
            "too_long",
            "The message is too long for the model's context window; shorten it, or use a model"
            " with a larger window.",
        )
    if isinstance(status, int):
        return _by_status(status, said, error)
    # Each provider's client has its own exception classes, but their names agree.
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if isinstance(error, json.JSONDecodeError) or _BROKEN_LINE.search(names):
        return Fault(
            "passing",
            f"The model's server could not be reached or broke off ({said or names.split()[0]});"
            " check the network and STEPWELL_MODEL_URL, and try again.",
        )
    return None


def _by_status(status: int, said: str, error: Exception) -> Fault:
    if status in (401, 403):
        # The server's own words are left out, as they repeat part of the key.
        cure = "check DEEPSEEK_API_KEY, or STEPWELL_MODEL_KEY for another server"
        return Fault("final", f"The model's server refused the API key (HTTP {status}); {cure}.")
    if status == 402 or "exceeded your current quota" in said:
        return Fault("final", "The model account has no balance left; top it up and try again.")
    if status in (408, 409, 429) or status >= 500:
        headers = getattr(getattr(error, "response", error), "headers", {})
        wait = str(headers.get("retry-after", ""))
        return Fault(
            "passing",
            f"The model's server is busy or failing (HTTP {status}: {said}); try again later.",
            float(wait) if wait.isdecimal() else 0,
        )
    if _NO_MODEL.search(said):
        return Fault("final", f"The server has no such model ({said}); check STEPWELL_MODEL.")
    cure = "STEPWELL_MODEL_URL, which often ends in /v1" if status == 404 else "the model settings"
    return Fault(
        "final", f"The model's server refused the request (HTTP {status}: {said}); check {cure}."
    )


def _server_words(error: Exception) -> str:
    body = getattr(error, "body", None)
    words = body.get("message") if isinstance(body, dict) else None
    return " ".join(str(words or error).split()).rstrip(".")[:1000]
