"""The events of each stream mode, in the shapes that Agent Server clients read."""

import json
from collections.abc import Callable, Hashable, Iterable

from langchain_core.messages import BaseMessage, BaseMessageChunk, message_chunk_to_message
from langchain_core.runnables import RunnableConfig

from stepwell.runs.records import Json
from stepwell.runs.requests.specs import ADDRESS_KEYS
from stepwell.runs.storage.values.event_rows import Entry

Namespace = tuple[str, ...]
Emit = Callable[[str, Namespace, object], None]

_REPEATABLE_UPDATES = {"__metadata__", "__interrupt__"}
TOOL_EVENTS = {
    "tool-started": ("on_tool_start", "input", "input"),
    "tool-output-delta": ("on_tool_event", "delta", "data"),
    "tool-finished": ("on_tool_end", "output", "output"),
    "tool-error": ("on_tool_error", "message", "error"),
}


def mode_of(name: str) -> str | None:
    """The stream mode that an event belongs to, or None if every reader gets it."""
    kind = name.partition("|")[0]
    if kind in ("metadata", "error", "gap"):
        return None
    return "messages-tuple" if kind == "messages" else kind.partition("/")[0]


def checkpoint_of(config: RunnableConfig | None) -> Json | None:
    """The protocol's name for the checkpoint that a config points to."""
    if not config:
        return None
    where = config["configurable"]
    return {key: where[key] for key in ("thread_id", *ADDRESS_KEYS) if key in where}


def shape_checkpoint(payload: Json) -> Json:
    """A checkpoint event, without the callbacks and other objects that a config carries."""
    return payload | {
        key: payload[key] and {"configurable": payload[key]["configurable"]}
        for key in ("config", "parent_config")
    }


def shape_debug(event: Json) -> Json:
    if event["type"] != "checkpoint":
        return event
    payload = shape_checkpoint(event["payload"])
    payload["checkpoint"] = checkpoint_of(payload["config"])
    payload["parent_checkpoint"] = checkpoint_of(payload["parent_config"])
    payload["tasks"] = [
        task | {"checkpoint": checkpoint_of(task["state"])} if task.get("state") else task
        for task in payload["tasks"]
    ]
    return event | {"payload": payload}


class WholeMessages:
    """Mode `messages`: each message so far, where `messages-tuple` has only what is new."""

    def __init__(self, emit: Callable[[str, Namespace, object, Hashable], None]) -> None:
        self._emit = emit
        self._so_far: dict[str | None, BaseMessageChunk | None] = {}

    def add(self, message: BaseMessage | Json, metadata: Json) -> None:
        key = message.get("id") if isinstance(message, dict) else message.id
        if key not in self._so_far:
            self._emit("messages/metadata", (), {key: {"metadata": metadata}}, None)
        earlier = self._so_far.setdefault(key, None)
        if isinstance(message, BaseMessageChunk):
            total = self._so_far[key] = message if earlier is None else earlier + message
            self._emit("messages/partial", (), [message_chunk_to_message(total)], (key,))
        else:
            self._emit("messages/complete", (), [message], None)


class ToolEvents:
    """Mode `tools`."""

    def __init__(self, emit: Emit, redact: Callable[[str], str]) -> None:
        self._emit = emit
        self._redact = redact
        self._names: dict[str, str] = {}

    def add(self, ns: Namespace, event: Json) -> None:
        kind, source, target = TOOL_EVENTS[event["event"]]
        call, value = event["tool_call_id"], event.get(source)
        name = self._names.setdefault(call, event.get("tool_name", ""))
        value = self._redact(str(value)) if target == "error" else value
        self._emit("tools", ns, {"event": kind, "toolCallId": call, "name": name, target: value})


class Lifecycle:
    """Mode `lifecycle`: a subgraph starts with its first task, and ends with its parent's."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._calls: dict[str, Json] = {}
        self._open: dict[str, list[Namespace]] = {}

    def add_task(self, ns: Namespace, task: Json) -> None:
        # A namespace ends with "node:task id", or with that and a count.
        parent = next((part.partition(":")[2] for part in reversed(ns) if ":" in part), None)
        if parent and ns not in self._open.setdefault(parent, []):
            self._open[parent].append(ns)
            agent = task.get("metadata", {}).get("lc_agent_name")
            self._tell(ns, parent, {"event": "started"} | ({"graph_name": agent} if agent else {}))
        if "result" not in task:
            self._calls[task["id"]] = _tool_call(task["input"])
            return
        outcome: Json = {"event": "interrupted" if task["interrupts"] else "completed"}
        if task["error"]:
            outcome = {"event": "failed", "error": task["error"]}
        for child in self._open.pop(task["id"], ()):
            self._tell(child, task["id"], outcome)
        self._calls.pop(task["id"], None)

    def _tell(self, ns: Namespace, parent: str, what: Json) -> None:
        self._emit("lifecycle", ns, what | {"namespace": ns} | self._calls.get(parent, {}))


def _tool_call(task_input: object) -> Json:
    """The id of the one tool call that a task was sent, in the forms that ToolNode takes."""
    call = task_input[0] if isinstance(task_input, list) and len(task_input) == 1 else task_input
    call = call.get("tool_call", call) if isinstance(call, dict) else None
    if isinstance(call, dict) and {"id", "name", "args"} <= call.keys():
        return {"tool_call_id": call["id"]}
    return {}


class Repeats:
    """LangGraph announces the step that it resumes once more. This knows what is in the log."""

    def __init__(self, resumed: Iterable[str]) -> None:
        """`resumed` has the namespaces that will start from a checkpoint of the same run."""
        self._resumed = {f"values|{ns}".rstrip("|") for ns in resumed}
        self._logged: set[Hashable] = set()
        self._values: dict[str, list[bytes]] = {}

    def learn(self, entries: Iterable[Entry]) -> None:
        for name, data in entries:
            if mode_of(name) == "values":
                # The log can be one step ahead of the checkpoints, and no more.
                self._values[name] = [*self._values.get(name, [])[-1:], data]
            elif key := _identity(name, data):
                self._logged.add(key)

    def is_repeat(self, name: str, data: bytes) -> bool:
        if name in self._resumed:
            self._resumed.remove(name)
            return True
        if data in self._values.get(name, ()):
            self._values[name].remove(data)
            return True
        self._values.pop(name, None)
        if mode_of(name) == "updates" and _REPEATABLE_UPDATES.isdisjoint(json.loads(data)):
            return False
        return _identity(name, data) in self._logged


def _identity(name: str, data: bytes) -> Hashable | None:
    mode = mode_of(name)
    if mode not in ("updates", "tasks", "checkpoints", "debug", "lifecycle"):
        return None
    event = json.loads(data)
    event = event["payload"] if mode == "debug" else event
    if mode in ("updates", "lifecycle"):
        event.pop("__metadata__", None)
        return (name, hash(json.dumps(event)))
    if "parent_config" in event:
        return (name, event["config"]["configurable"]["checkpoint_id"])
    return (name, event["id"], "result" in event)
