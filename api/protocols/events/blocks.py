"""A message's content blocks, put together from its chunks."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage

from stepwell.runs.records import Json
from stepwell.runs.to_json import as_text

_GROWING = {
    "text": ("text", "text-delta"),
    "reasoning": ("reasoning", "reasoning-delta"),
    "tool_call_chunk": ("args", "tool-call-delta"),
    "server_tool_call_chunk": ("args", "tool-call-delta"),
}
"""The field that each kind of block gets piece by piece, and the type of its deltas."""

_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")


def parts_of(message: Json) -> list[Json]:
    """What a message or a chunk holds, as standard blocks. A tool call is always a chunk."""
    calls = call_chunks(message)
    parts = [part for part in _content_blocks(message, calls) if part.get("type") not in _CALLS]
    thought = message.get("additional_kwargs", {}).get("reasoning_content")
    if isinstance(thought, str) and all(part.get("type") != "reasoning" for part in parts):
        parts.insert(0, {"type": "reasoning", "reasoning": thought})
    return parts + calls


def call_chunks(message: Json) -> list[Json]:
    whole = [call | {"args": as_text(call.get("args"))} for call in message.get("tool_calls") or ()]
    calls = message.get("tool_call_chunks") or [*whole, *message.get("invalid_tool_calls", ())]
    return [
        {"type": "tool_call_chunk"} | {k: call.get(k) for k in ("id", "name", "args", "index")}
        for call in calls
    ]


def _content_blocks(message: Json, calls: list[Json]) -> list[Json]:
    content = message.get("content", "")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    fields = {key: message.get(key, {}) for key in ("additional_kwargs", "response_metadata")}
    kinds = {"AIMessageChunk": AIMessageChunk, "ai": AIMessage}
    if message["type"] == "AIMessageChunk":
        fields["tool_call_chunks"] = calls
    try:
        rebuilt = kinds.get(message["type"], HumanMessage)(content=content, **fields)
        return [dict(block) for block in rebuilt.content_blocks]
    except (AttributeError, LookupError, TypeError, ValueError):
        # A provider's translator trusts its content. Failing here would end every later replay.
        return [{"type": "non_standard", "value": {"content": content}}]


@dataclass
class _Block:
    index: int
    fields: Json
    pieces: list[str] = field(default_factory=list)

    def merge(self, part: Json) -> None:
        for key, value in part.items():
            old = self.fields.get(key)
            if isinstance(old, dict) and isinstance(value, dict):
                self.fields[key] = old | value
            elif isinstance(old, list) and isinstance(value, list):
                self.fields[key] = old + value
            elif value or key not in self.fields:
                self.fields[key] = value

    def finished(self) -> Json:
        kind, text = self.fields.get("type", ""), "".join(self.pieces)
        if kind not in _GROWING:
            return self.fields
        if _GROWING[kind][0] != "args":
            return self.fields | {_GROWING[kind][0]: text}
        try:
            if isinstance(args := json.loads(text or "{}"), dict):
                return self.fields | {"type": kind.removesuffix("_chunk"), "args": args}
        except (ValueError, RecursionError):
            pass
        error = "The arguments are not a JSON object."
        return self.fields | {"type": "invalid_tool_call", "args": text, "error": error}


class Blocks:
    """Chunks of several blocks may alternate, so every block stays open until the message ends."""

    def __init__(self) -> None:
        self._blocks: dict[Hashable, _Block] = {}

    @property
    def has_calls(self) -> bool:
        return any(block.fields.get("type") in _CALLS for block in self._blocks.values())

    def add(self, part: Json) -> Iterator[Json]:
        kind, place = part.get("type", ""), part.get("index")
        name, delta = _GROWING.get(kind, ("", ""))
        piece = part.get(name) or ""
        piece = piece if isinstance(piece, str) else as_text(piece)
        fields = {key: value for key, value in part.items() if key not in ("index", name)}
        is_prose = name not in ("", "args")
        key = (kind, str(place)) if place is not None or is_prose else len(self._blocks)
        if block := self._blocks.get(key):
            block.merge(fields)
        elif piece or not is_prose or len(fields) > 1:
            block = self._blocks[key] = _Block(len(self._blocks), fields)
            content = fields | ({name: ""} if name else {})
            yield {"event": "content-block-start", "index": block.index, "content": content}
        if block and piece:
            block.pieces.append(piece)
            change: Json = {"delta": {"type": delta, name: piece}}
            if not is_prose:
                # @langchain/react 1.1 knows no `tool-call-delta`, and reads this older form first.
                change["content"] = {"type": kind, name: piece}
            yield {"event": "content-block-delta", "index": block.index} | change

    def empty(self) -> None:
        for block in self._blocks.values():
            block.fields, block.pieces = {"type": "text"}, []

    def finish(self) -> Iterator[Json]:
        for block in self._blocks.values():
            content = block.finished()
            yield {"event": "content-block-finish", "index": block.index, "content": content}
