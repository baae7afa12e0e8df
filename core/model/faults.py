"""Sorting a failed model request by what can be done about it."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from stepwell.errors import ModelError, phrase
from stepwell.turns import latest_turn, results_in, rounds_in, values_in

Kind = Literal["passing", "too_long", "moderated", "bad_call", "no_tools", "refused", "final"]

MOST_REPLY_BYTES = 2**20
"""Of text, reasoning and arguments together: about twice what any model can write at once."""


class Refusal(Exception):
    """A server's error, as a status or inside a stream. Its text is the server's own cause."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        error = _unwrap(body)
        super().__init__(" ".join(_words(error).split()).rstrip(".")[:1000])
        stated = (str(error.get(key)) for key in ("status_code", "code", "status"))
        inner = next((int(code) for code in stated if re.fullmatch(r"[45]\d\d", code)), 0)
        self.status_code = status if status >= 400 else inner
        self.parameter = str(error.get("param") or "")
        labels = [f"{key}={error[key]}" for key in _LABELS if error.get(key)]
        self.evidence = " ".join([f"http={self.status_code}", str(self), *labels])[:5000]
        """All that it can be classed by, in one line."""
        self.retry_after = (headers or {}).get("retry-after", "")


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str
    wait_seconds: float = 0
    window_tokens: int | None = None
    cause: str = ""
    """The server's own words."""


_LABELS = ("code", "type", "status", "error_type", "details", "n_ctx")
_SENTENCES = {
    "busy": "The model's server is busy or failing ({cause}); try again later.",
    "too_long": (
        "The message is too long for the model's context window ({cause}); shorten it, or use a"
        " model with a larger window."
    ),
    "moderated": "The model's provider refused this content ({cause}); reword the question.",
    "bad_call": "The model wrote a call that its server could not read ({cause}); ask again.",
    "no_quota": (
        "The model account's quota is used up ({cause}); wait for the next day, or change its plan."
    ),
    "no_balance": "The model account has no balance left ({cause}); top it up and try again.",
    "wrong_region": (
        "The model's provider does not serve this region ({cause}); use another provider."
    ),
    "wrong_key": (
        "The model's server refused the API key ({cause}); check DEEPSEEK_API_KEY, or"
        " STEPWELL_MODEL_KEY for another server."
    ),
    "denied": (
        "The model's server denied access ({cause}); check STEPWELL_MODEL_KEY, and what it may use."
    ),
    "no_tools": (
        "The model's server makes no tool calls ({cause}); turn them on there, or set"
        " STEPWELL_CALL_STYLE=plan."
    ),
    "no_such_model": "The server has no such model ({cause}); check STEPWELL_MODEL.",
    "wrong_url": (
        "The model's server refused the request ({cause}); check STEPWELL_MODEL_URL, which often"
        " ends in /v1."
    ),
    "refused": "The model's server refused the request ({cause}); check the model settings.",
    "broke_off": "The model's server broke off its reply ({cause}); try again later.",
    "malformed": "The model wrote a malformed call ({cause}); ask again.",
    "unreachable": (
        "The model's server could not be reached or broke off ({cause}); check the network"
        " and STEPWELL_MODEL_URL, and try again."
    ),
}
# The first row that matches decides the kind, and the sentence.
_TABLE: list[tuple[Kind, str, str]] = [
    (
        "moderated",
        r"content exists risk|data_?inspection_?failed|content_(filter|policy)|code=1301\b"
        r"|responsibleai|invalid_prompt|prohibited_content|(input|prompt) was flagged"
        r"|considered high risk|inappropriate content",
        "moderated",
    ),
    (
        "bad_call",
        r"tool_use_failed|output_parse_failed|json_validate_failed|pars(e|ing) tool.call"
        r"|failed to parse input at pos",
        "bad_call",
    ),
    (
        "final",
        r"resource_exhausted.*perday|limit: 0\b.*resource_exhausted",
        "no_quota",
    ),
    # These limits per minute use the words with which OpenAI reports an empty account.
    ("passing", r"resource_exhausted|retry in \d|throttling|quota.*(aliyun|alibabacloud)", "busy"),
    (
        "final",
        r"http=402|insufficient.(quota|balance|credits)|exceeded.(your.)?current.quota|arrearage"
        r"|balance.(is.)?(insufficient|too low|exhausted)|code=1113\b|余额不足",
        "no_balance",
    ),
    ("too_long", r"http=413|request.too.large", "too_long"),
    ("passing", r"http=429|rate.?limit", "busy"),
    (
        "too_long",
        r"context[ _](length|size|window|limit)|max_(seq|model)_len|range of input length"
        r"|(prompt|input|messages) (is |are )?too long|too.many.(prompt.)?tokens|code=1261\b"
        r"|token limit|max(imum)? (prompt|input|model) length|exceeds max(imum)? length"
        r"|(input|prompt) tokens?\b.{0,30}exceed|reduce the length|max_new_tokens` must be",
        "too_long",
    ),
    (
        "final",
        r"unsupported_country|(country|region|location|territory).{0,20} not supported",
        "wrong_region",
    ),
    (
        "final",
        r"http=401|(invalid|incorrect).api.key|api.key.(not valid|invalid|expired)|valid api key",
        "wrong_key",
    ),
    (
        "final",
        r"http=403",
        "denied",
    ),
    (
        "no_tools",
        r"support (tools|tool.(use|call)|function.call)|enable-auto-tool-choice|requires --jinja"
        r"|(tools|(tool|function).(use|calls?|calling))\W{0,2} (is|are) not (supported|enabled)",
        "no_tools",
    ),
    (
        "final",
        r"supported api model|model.{0,80}not.{0,8}(found|exist)|model_not|deploymentnotfound"
        r"|not a valid model|not found the model|code=1211\b",
        "no_such_model",
    ),
    ("passing", r"http=(0|408|409|498|5\d\d)\b", "busy"),
    (
        "refused",
        r"http=40[45]",
        "wrong_url",
    ),
    ("refused", "", "refused"),
]
_WINDOW = re.compile(
    r"(?:context (?:length|size|window|limit)(?: is| of)?(?: only)?|token limit|max_\w+_len|n_ctx"
    r"|input length should be \[1,|tokens allowed|(?:model|prompt|input) length (?:is|of)"
    r"|limit(?: is| of| for this model is|(?= \d+, requested)))[ :=(]+(\d[\d,]{3,})"
    r"|(\d{4,}) maximum",
    re.I,
)
_DELAY = re.compile(
    r"(?:(?:retry|try again) (?:in|after) |retryDelay\W+)"
    r"(?:(\d+)h)?(?:(\d+)m)?(\d+(?:\.\d+)?) ?s",
    re.I,
)
# Servers repeat a part of the key that they refuse.
_KEY = re.compile(r"[\w-]+\*{2,}[\w-]+|\*{3,}[\w-]*|\b(?:sk|gsk|ak)[-_][\w-]{4,}|\bAIza[\w-]+")
# Each provider has its own words for a reply that did not end by itself.
_CUT = re.compile("length|max_tokens|window|filter|safety|sensitive|recitation", re.I)
_BROKEN_OFF = re.compile("insufficient|abort|error|timeout|cancel", re.I)
_FILTERED = re.compile("filter|safety|sensitive", re.I)
_BROKEN_LINE = re.compile("Connect|Timeout|Transport|Network|Protocol|IncompleteStream")


def diagnose(error: Exception) -> Fault | None:
    """None for an error that did not come from the request, such as a bug in a model class."""
    if isinstance(error, ModelError):
        return None
    if refusal := as_refusal(error):
        return classify(refusal)
    # Each provider's client has its own exception classes, but their names agree.
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    if isinstance(error, json.JSONDecodeError) or _BROKEN_LINE.search(names):
        cause = str(error)[:200].rstrip(".") or names.split()[0]
        return Fault("passing", _said("unreachable", cause))
    fault = classify(Refusal(400, str(error)))
    if fault.kind in ("too_long", "moderated"):
        return fault
    return classify(Refusal(0, str(error))) if "APIError" in names else None


def as_refusal(error: BaseException) -> Refusal | None:
    """The server's error behind an exception of any provider's client."""
    if isinstance(error, Refusal):
        return error
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None)
    if not isinstance(status, int) and not isinstance(body, dict):
        return as_refusal(error.__cause__) if error.__cause__ else None
    headers = getattr(getattr(error, "response", None), "headers", None)
    return Refusal(status if isinstance(status, int) else 0, body or str(error), headers)


def classify(refusal: Refusal) -> Fault:
    evidence, status = refusal.evidence, refusal.status_code
    kind, _, code = next(row for row in _TABLE if re.search(row[1], evidence, re.I))
    cause = _KEY.sub("[key]", f"HTTP {status}: {refusal}" if status else str(refusal)).strip(": ")
    window = int(_found(_WINDOW, evidence).replace(",", "") or 0) if kind == "too_long" else 0
    stated = window if window > 1000 else None
    return Fault(kind, _said(code, cause), _delay(refusal), stated, cause)


def _said(code: str, cause: str) -> str:
    return phrase(code, _SENTENCES[code], cause=cause)


def _delay(refusal: Refusal) -> float:
    if refusal.retry_after.isdecimal():
        return float(refusal.retry_after)
    said = _DELAY.search(refusal.evidence)
    hours, minutes, seconds = map(float, said.groups("0")) if said else (0, 0, 0)
    return hours * 3600 + minutes * 60 + seconds


def _finish_of(reply: AIMessage) -> str:
    notes = reply.response_metadata
    names = ("finish_reason", "stop_reason", "done_reason", "incomplete_details")
    return str(next(filter(None, map(notes.get, names)), ""))


def early_end(reply: AIMessage, text: str) -> Fault | None:
    """The fault that a reply's finish reason stands for."""
    finish = _finish_of(reply)
    if "malformed" in finish.lower():
        return Fault("bad_call", _said("malformed", finish))
    if _BROKEN_OFF.search(finish):
        return Fault("passing", _said("broke_off", finish))
    if _FILTERED.search(finish) and not text.strip():
        return Fault("moderated", _said("moderated", finish))
    return None


def bytes_in(chunk: AIMessage) -> int:
    """Of its text, reasoning and arguments, wherever its provider's package keeps them."""
    calls = chunk.tool_call_chunks if isinstance(chunk, AIMessageChunk) else chunk.tool_calls
    # Some packages repeat the calls there, with ids and names in each chunk.
    extras = [value for key, value in chunk.additional_kwargs.items() if key != "tool_calls"]
    texts = values_in([chunk.content, extras, [call["args"] for call in calls]])
    return sum(len(text.encode(errors="replace")) for text in texts if isinstance(text, str))


def is_cut(reply: AIMessage) -> bool:
    return bool(_CUT.search(_finish_of(reply)))


def suspects_in(shown: Sequence[BaseMessage]) -> Iterator[list[str]]:
    """Ever wider guesses at what a provider's moderation objects to, as it does not say."""
    turn = latest_turn(shown)
    newest = [result for calls in rounds_in(turn)[-1:] for _, result in calls if result]
    guesses: list[Sequence[BaseMessage]] = [
        *([result] for result in sorted(newest, key=lambda result: -len(result.content))[:4]),
        newest,
        [a for a, b in itertools.pairwise(shown) if a.type == b.type == "human"],  # Unanswered.
        results_in(shown),
        [*shown[: -len(turn)], *results_in(turn)],
    ]
    ids = (tuple(sorted(m.id for m in guess if m.id)) for guess in guesses)
    return (list(guess) for guess in dict.fromkeys(ids) if guess)


def _found(pattern: re.Pattern[str], text: str) -> str:
    return match[1] or match[2] if (match := pattern.search(text)) else ""


def _unwrap(body: object) -> Mapping[str, object]:
    """The error's own fields, out of a list, an `error` wrapper or JSON text."""
    if isinstance(body, str):
        with contextlib.suppress(ValueError, RecursionError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": str(body)}
    inner = body.get("error")
    is_wrapper = isinstance(inner, dict) or (inner and not body.get("message"))
    return {**body, **_unwrap(inner)} if is_wrapper else body


def _words(error: Mapping[str, object]) -> str:
    said = next(filter(None, map(error.get, ("message", "msg", "detail"))), "")
    if isinstance(said, dict | list):
        inner = _unwrap(said)
        said = f"{inner.get('loc', '')} {_words(inner)}"  # A failed validation names the field.
    # A gateway keeps the words of the provider behind it here.
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        return f"{said}: {_words(_unwrap(raw))}"
    return str(said or error.get("code") or "")
