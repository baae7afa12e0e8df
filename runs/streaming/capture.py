"""Catching what a graph emits, at the moment that it emits it.

`astream` hands an event over only after the step's checkpoint is stored, so a crash between the
two would leave a hole in the log. This joins LangGraph the way a parent graph does, and so puts
each event into the same commit as the write that it announces.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.types import StreamMode

from stepwell.langgraph_internals import (
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    StreamMessagesHandler,
    StreamToolCallHandler,
)
from stepwell.runs.records import Json, RunSpec
from stepwell.runs.storage.journal import Writer
from stepwell.runs.streaming import modes
from stepwell.runs.streaming.modes import Namespace
from stepwell.runs.streaming.pace import Pace
from stepwell.runs.to_json import dumps, simplify

_PLAIN_MODES: set[StreamMode] = {"tasks", "checkpoints", "debug", "custom"}
_CHUNK_BYTES = 2048
"""About what a chunk holds in memory, besides its data."""


class _RootOnly:
    """Narrows a handler to the root graph once that starts; before, LangGraph would drop it."""

    subgraphs: bool

    def on_chain_start(self, *arguments: object, **named: object) -> None:
        self.subgraphs = False
        super().on_chain_start(*arguments, **named)  # type: ignore[misc]


class _RootMessages(_RootOnly, StreamMessagesHandler):
    pass


class _RootTools(_RootOnly, StreamToolCallHandler):
    pass


@dataclass
class _Text:
    """Chunks of one message's text that arrived within one commit, and leave as one event."""

    ns: Namespace
    first: AIMessageChunk
    metadata: Json
    pieces: list[str]


class Capture:
    def __init__(self, spec: RunSpec, writer: Writer, redact: Callable[[str], str]) -> None:
        self.values: list[object] = []
        """The root graph's last values, if it has emitted any."""

        self.paused = False
        self.repeats: modes.Repeats | None = None
        self.on_update: Callable[[Namespace, Json], None] | None = None
        self._spec = spec
        self._modes = frozenset(spec.stream_mode)
        self._writer = writer
        self._redact = redact
        self._pace = Pace(writer)
        self._thread = threading.get_ident()
        self._text: _Text | None = None
        self._last_message_id: str | None = None
        self._metadata: tuple[Json | None, object] = (None, None)
        self._whole = modes.WholeMessages(self.emit)
        self._tools = modes.ToolEvents(self.emit, redact)
        self._lifecycle = modes.Lifecycle(self.emit)
        writer.before_commit = self._release_text

    def attach(self, config: RunnableConfig, store: BaseStore) -> RunnableConfig:
        subgraphs = self._spec.stream_subgraphs
        wanted: set[StreamMode] = {"values", "updates", *(_PLAIN_MODES & self._modes)}
        handlers: list[BaseCallbackHandler] = []
        if "lifecycle" in self._modes:
            wanted.add("tasks")
        if self._modes & {"messages", "messages-tuple"}:
            wanted.add("messages")
            handlers += [(StreamMessagesHandler if subgraphs else _RootMessages)(self.catch, True)]
        if "tools" in self._modes:
            handlers += [(StreamToolCallHandler if subgraphs else _RootTools)(self.catch, True)]
        private = {
            CONFIG_KEY_STREAM: StreamProtocol(self.catch, wanted),
            CONFIG_KEY_RUNTIME: Runtime(store=store, stream_writer=self._write_custom),
        }
        return {**config, "callbacks": handlers, "configurable": config["configurable"] | private}

    def _write_custom(self, data: object) -> None:
        if "custom" in self._modes:
            ns = tuple(get_config()["configurable"]["checkpoint_ns"].split("|")[:-1])
            # Serialised now: a node in a thread may change it before the loop gets to it.
            text = dumps(data, self._simplify)
            self._pace.check()
            self.catch((ns, "custom", orjson.Fragment(text)), len(text))

    def catch(self, chunk: tuple[Namespace, str, Any], size: int = 0) -> None:
        """Take one of LangGraph's stream chunks, from any thread."""
        if threading.get_ident() != self._thread:
            self._pace.from_thread(partial(self._take, chunk), size + _CHUNK_BYTES)
        else:
            self._take(chunk)
            self._pace.hold_task()

    def _take(self, chunk: tuple[Namespace, str, Any]) -> None:
        ns, mode, data = chunk
        self._observe(ns, mode, data)
        if ns and not self._spec.stream_subgraphs:
            return
        if mode == "messages":
            self._add_message(ns, *data)
        elif mode == "tools":
            self._tools.add(ns, data)
        elif mode in self._modes:
            shape = {"checkpoints": modes.shape_checkpoint, "debug": modes.shape_debug}.get(mode)
            self.emit(mode, ns, shape(data) if shape else data)

    def _observe(self, ns: Namespace, mode: str, data: Any) -> None:
        if mode == "values" and not ns:
            self.values = [data]
        elif mode == "updates":
            self.paused = self.paused or (not ns and "__interrupt__" in data)
            if self.on_update:
                self.on_update(ns, data)
        elif mode == "tasks" and "lifecycle" in self._modes:
            self._lifecycle.add_task(ns, data)

    def _add_message(self, ns: Namespace, message: Any, metadata: Json) -> None:
        text = self._text
        if not _is_only_text(message):
            self._release_text()
            self._emit_message(ns, message, metadata)
        elif (
            text
            and text.metadata is metadata
            and (text.first.id, text.first.response_metadata)
            == (message.id, message.response_metadata)
        ):
            text.pieces.append(message.content)
        else:
            self._release_text()
            self._text = _Text(ns, message, metadata, [message.content])
            self._writer.submit(urgent=False)
        if self._text and message.content and self._last_message_id != message.id:
            self._last_message_id = message.id
            self._writer.submit()

    def _release_text(self) -> None:
        text, self._text = self._text, None
        if text:
            merged = text.first
            if len(text.pieces) > 1:
                merged = merged.model_copy(update={"content": "".join(text.pieces)})
            self._emit_message(text.ns, merged, text.metadata)

    def _emit_message(self, ns: Namespace, message: BaseMessage, metadata: Json) -> None:
        if "messages-tuple" in self._modes:
            if self._metadata[0] is not metadata:
                self._metadata = (metadata, orjson.Fragment(dumps(metadata)))
            self.emit("messages", ns, (message, self._metadata[1]))
        if "messages" in self._modes:
            self._whole.add(message, metadata)

    def emit(self, kind: str, ns: Namespace, data: object, series: Hashable = None) -> None:
        """Add an event to the run's log."""
        self._release_text()
        name, text = "|".join((kind, *ns)), dumps(data, self._simplify)
        if not (self.repeats and self.repeats.is_repeat(name, text)):
            self._writer.add_event(name, text, series)

    def _simplify(self, value: object) -> object:
        if isinstance(value, BaseException):
            return {"error": type(value).__name__, "message": self._redact(str(value))}
        return simplify(value)


def _is_only_text(message: object) -> bool:
    return (
        type(message) is AIMessageChunk
        and type(message.content) is str
        and not (message.tool_call_chunks or message.additional_kwargs or message.usage_metadata)
        and not message.chunk_position
    )
