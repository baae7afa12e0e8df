"""Putting a Chat Completions reply together from its events, however a server cuts it up."""

import json
from dataclasses import dataclass, field
from typing import Any

import orjson
from langchain_core.messages import AIMessageChunk, UsageMetadata
from langchain_core.messages.tool import tool_call_chunk

from stepwell.model.faults import MOST_REPLY_BYTES, Refusal
from stepwell.model.opaque import OPAQUE, REASONING, Opaque

Json = dict[str, Any]

# Every other field of a reply is opaque, and goes back with it.
_READ = frozenset({"role", "content", "refusal", "tool_calls", "function_call", REASONING})
_OUTPUT_ONLY = frozenset(
    {"annotations", "audio", "channel", "executed_tools", "images", "index", "name", "token_id"}
)
_READ_OF_CALLS = frozenset({"id", "index", "type", "function", "custom"})


@dataclass
class _Call:
    id: str | None
    name: str | None
    arguments: str = ""
    extras: Json = field(default_factory=dict)


class Assembler:
    """Passes text on, and keeps the rest of a stream for its end."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._calls: list[_Call] = []
        self._open: dict[object, _Call] = {}
        self._fields: Json = {}
        self._usage: Json | None = None
        self._facts: dict[str, object] = {}
        self._has_reasoned = False
        self._passed_bytes = 0

    @property
    def is_too_long(self) -> bool:
        kept = orjson.dumps([self._calls, self._fields]) if self._calls or self._fields else b""
        return self._passed_bytes + len(kept) > MOST_REPLY_BYTES

    def cut_off(self) -> None:
        self._facts["finish_reason"], self._fields = "length", {}
        self._calls = [_Call(call.id, call.name) for call in self._calls]

    def add(self, events: list[Json]) -> AIMessageChunk | None:
        text, extras = "", dict[str, str]()
        for event in events:
            choices = event.get("choices")
            if not choices or event.get("usage") or event.get("error") or not self._facts:
                self._note(event)
            for choice in choices or ():
                delta = choice.get("delta") or choice.get("message") or {}
                if content := delta.get("content") or delta.get("refusal"):
                    text += content if isinstance(content, str) else _text_of(content)
                if (reasoning := delta.get(REASONING)) is not None:
                    extras[REASONING] = extras.get(REASONING, "") + reasoning
                    self._has_reasoned = True
                if len(delta) > 1 or "content" not in delta:
                    self._keep(delta)
                if choice.get("finish_reason") or choice.get("error") or choice.get("usage"):
                    self._note(choice)
                    self._note(event)
        self._passed_bytes += len(text.encode()) + len(extras.get(REASONING, "").encode())
        return AIMessageChunk(content=text, additional_kwargs=extras) if text or extras else None

    def ending(self, *, is_marked_done: bool) -> AIMessageChunk:
        if "finish_reason" not in self._facts and not is_marked_done:
            raise ConnectionError("the stream ended early")
        kept = Opaque(model=self._model)
        if self._fields:
            kept["fields"] = self._fields
        if any(call.extras for call in self._calls):
            kept["calls"] = [call.extras for call in self._calls]
        return AIMessageChunk(
            content="",
            tool_call_chunks=[
                tool_call_chunk(id=call.id, name=call.name, args=call.arguments, index=index)
                for index, call in enumerate(self._calls)
            ],
            additional_kwargs={OPAQUE: kept} if len(kept) > 1 or self._has_reasoned else {},
            response_metadata={"finish_reason": "stop"} | self._facts,
            usage_metadata=_usage(self._usage) if self._usage else None,
            chunk_position="last",
        )

    def _note(self, part: Json) -> None:
        """Read what an event, or one choice in it, says about the reply as a whole."""
        self._facts.setdefault("model_name", part.get("model") or self._model)
        for key in ("finish_reason", "system_fingerprint"):
            if part.get(key):
                self._facts[key] = part[key]
        self._usage = part.get("usage") or (part.get("x_groq") or {}).get("usage") or self._usage
        is_bare_error = "choices" not in part and isinstance(
            part.get("message") or part.get("msg") or part.get("detail"), str
        )
        if part.get("error") or is_bare_error:
            refusal = Refusal(200, part)
            if "token limit reached" in str(refusal).lower():  # The reply's limit, on OpenRouter.
                self._facts["finish_reason"] = "length"
            else:
                raise refusal

    def _keep(self, delta: Json) -> None:
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        if any((old_style := delta.get("function_call") or {}).values()):
            self._add_to_call({"function": old_style})
        for key in delta.keys() - _READ - _OUTPUT_ONLY:
            if delta[key]:
                self._fields[key] = _joined(key, self._fields.get(key), delta[key])

    def _add_to_call(self, part: Json) -> None:
        function = part.get("function") or {}
        call_id, name = part.get("id") or None, function.get("name") or None
        piece = function.get("arguments") or ""
        piece = piece if isinstance(piece, str) else json.dumps(piece)
        index = part.get("index")
        call = self._open.get(call_id) if index is None else None
        call = call or self._open.get(index)
        if call is None or _starts_another(call, call_id, name, piece):
            call = _Call(call_id, name or (call.name if call else None))
            self._calls.append(call)
        elif piece.lstrip().startswith("{") and _is_whole(call.arguments):
            call.arguments = ""  # A placeholder, or the same arguments over again.
        self._open[index] = self._open[call_id or index] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += piece
        for key in part.keys() - _READ_OF_CALLS:
            if part[key]:
                call.extras[key] = _joined(key, call.extras.get(key), part[key])


def _starts_another(call: _Call, call_id: str | None, name: str | None, piece: str) -> bool:
    """Some servers number no calls, and some give every call the same number, or the same id."""
    if name and call.name and name != call.name:
        return True
    has_new_id = bool(name and call_id and call.id and call_id != call.id)
    if has_new_id:
        return not call.arguments or _is_whole(call.arguments)
    is_fresh = piece.lstrip().startswith("{") and _is_whole(call.arguments)
    return is_fresh and call.arguments not in (piece, "" if name else "{}")


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False


def _joined(key: str, old: object, new: object) -> object:
    """An opaque field as it would stand in a reply that was not streamed."""
    if isinstance(old, str) and isinstance(new, str):
        return old if old == new and "signature" in key else old + new
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _joined(name, old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        for item in new:
            if not (old and _continue_thought(old[-1], item)):
                old.append(item)
        return old
    return old if new is None else new


def _continue_thought(last: object, item: object) -> bool:
    """In `reasoning_details`, one thought comes in many items, and its signature in the last."""
    if not isinstance(last, dict) or not isinstance(item, dict):
        return False
    text = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(item.get("type")))
    is_same = all(last.get(key) == item.get(key) for key in ("type", "index"))
    if not text or not is_same or (last.get("signature") and item.get(text)):
        return False
    whole = (last.get(text) or "") + (item.get(text) or "")
    last |= {key: value for key, value in item.items() if value} | {text: whole}
    return True


def _text_of(content: list[Json | str]) -> str:
    return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)


def _count(stated: object) -> int:
    """Gateways also give counts as text, as fractions, and as -1 for none."""
    whole = str(stated).partition(".")[0]
    return int(whole) if whole.isdecimal() and len(whole) < 13 else 0


def _usage(usage: Json) -> UsageMetadata:
    read, written = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    names = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    counts = usage | {k: v for k, v in (usage.get("prompt_tokens_details") or {}).items() if v}
    cached = next(filter(None, (_count(counts.get(name)) for name in names)), 0)
    read += cached if cached > read else 0  # Some servers count only what was not cached.
    return UsageMetadata(
        input_tokens=read,
        output_tokens=written,
        total_tokens=read + written,
        input_token_details={"cache_read": cached},
    )
