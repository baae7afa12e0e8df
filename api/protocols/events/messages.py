"""The `messages` channel: from LangChain's chunks and whole messages to content-block events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from langchain_core.messages.ai import UsageMetadata, add_usage

from stepwell.api.protocols.events.blocks import Blocks, call_chunks, parts_of
from stepwell.api.protocols.events.envelopes import Notice, error_text
from stepwell.runs.records import Json
from stepwell.runs.streaming.modes import Namespace

_ROLES = {"human": "human", "system": "system", "tool": "tool", "function": "tool"}


@dataclass
class _OpenMessage:
    """A message that has started and not yet finished."""

    id: str
    ns: Namespace
    node: str | None
    task: str
    blocks: Blocks = field(default_factory=Blocks)
    usage: UsageMetadata | None = None
    response_metadata: Json = field(default_factory=dict)

    def tell(self, data: Json) -> Notice:
        return Notice("messages", self.ns, data | {"id": self.id}, self.node)

    def add(self, parts: list[Json]) -> Iterator[Notice]:
        return (self.tell(data) for part in parts for data in self.blocks.add(part))

    def finish(self) -> Iterator[Notice]:
        yield from map(self.tell, self.blocks.finish())
        facts = {
            "usage": self.usage,
            "finish_reason": self.response_metadata.get("finish_reason"),
            "metadata": self.response_metadata,
        }
        yield self.tell({"event": "message-finish"} | {k: v for k, v in facts.items() if v})


class MessageChannel:
    """Tells what models write and tools return. Other messages reach a client with the state."""

    def __init__(self) -> None:
        self.tool_calls: set[str] = set()
        """The ids of the calls that a tool has been given."""

        self._drafts: dict[tuple[Namespace, str], _OpenMessage] = {}
        self._started: set[str] = set()

    def add(self, ns: Namespace, message: Json, metadata: Json) -> Iterator[Notice]:
        draft = self._drafts.get((ns, message["id"]))
        if draft is None:
            if not self._is_news(message, metadata):
                return
            draft = self._begin(ns, message["id"], metadata)
            yield draft.tell(_start(message, metadata))
        yield from draft.add(parts_of(message))
        draft.response_metadata |= message.get("response_metadata", {})
        if usage := message.get("usage_metadata"):
            draft.usage = add_usage(draft.usage, usage)
        if not _is_chunk(message) or message.get("chunk_position") == "last":
            yield from self._finish(draft)

    def _is_news(self, message: Json, metadata: Json) -> bool:
        if not _is_chunk(message):
            return "ls_model_type" in metadata or message.get("tool_call_id") in self.tool_calls
        # Some providers send their count of tokens after the chunk that is marked as last.
        return bool(
            message["id"] not in self._started or message["content"] or call_chunks(message)
        )

    def _begin(self, ns: Namespace, key: str, metadata: Json) -> _OpenMessage:
        node = metadata.get("langgraph_node")
        if any((draft.ns, draft.node) == (ns, node) for draft in self._drafts.values()):
            # @langchain/react 1.1 keeps messages apart by namespace and node alone.
            node = f"{node}:{key}"
        self._started.add(key)
        task = metadata.get("langgraph_checkpoint_ns", "").rpartition(":")[2]
        return self._drafts.setdefault((ns, key), _OpenMessage(key, ns, node, task))

    def end_task(self, task: Json) -> Iterator[Notice]:
        """End what the task left open: text that it streamed by hand, or that a retry replaced."""
        left = [draft for draft in self._drafts.values() if draft.task == task["id"]]
        returned = _replies_in(task["result"]) if left else {}
        has_replied = not self._started.isdisjoint(returned)
        for draft in left:
            if draft.id in returned and not draft.blocks.has_calls:
                yield from draft.add(call_chunks(returned[draft.id]))
            elif draft.id not in returned and has_replied:
                # A client cannot be told to drop a message, but it can be left with an empty one.
                draft.blocks.empty()
                draft.response_metadata["finish_reason"] = "error"
            yield from self._finish(draft, error_text(task["error"]))

    def end_step(self, ns: Namespace) -> Iterator[Notice]:
        for draft in [draft for draft in self._drafts.values() if draft.ns == ns]:
            yield from self._finish(draft)

    def end_run(self, error: str | None) -> Iterator[Notice]:
        for draft in list(self._drafts.values()):
            yield from self._finish(draft, error)

    def _finish(self, draft: _OpenMessage, error: str | None = None) -> Iterable[Notice]:
        del self._drafts[draft.ns, draft.id]
        return [draft.tell({"event": "error", "message": error})] if error else draft.finish()


def _is_chunk(message: Json) -> bool:
    return str(message["type"]).endswith("Chunk")


def _start(message: Json, metadata: Json) -> Json:
    kind = message["type"].removesuffix("MessageChunk").lower()
    about = message.get("response_metadata", {})
    facts = {
        "provider": about.get("model_provider") or metadata.get("ls_provider"),
        "model": about.get("model_name") or metadata.get("ls_model_name"),
        "langgraph_node": metadata.get("langgraph_node"),
    }
    start = {"event": "message-start", "role": _ROLES.get(kind, "ai")}
    named = {key: message[key] for key in ("tool_call_id", "name") if message.get(key)}
    return start | named | {"metadata": {key: value for key, value in facts.items() if value}}


def _replies_in(result: Json) -> dict[str, Json]:
    """The AI messages among what a task wrote, by id."""
    written = (
        item for each in result.values() for item in (each if type(each) is list else [each])
    )
    return {
        item["id"]: item
        for item in written
        if isinstance(item, dict) and item.get("type") == "ai" and type(item.get("id")) is str
    }
