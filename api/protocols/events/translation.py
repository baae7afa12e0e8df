"""From the entries of one run's log to the protocol's events.

The same log must always give the same events in the same order, however it is cut into batches:
clients hold several connections, and drop repeats by id.
"""

import json
from collections.abc import Iterator
from datetime import datetime

import orjson
from langgraph.checkpoint.base.id import UUID

from stepwell.api.protocols.events.envelopes import Notice, error_text
from stepwell.api.protocols.events.messages import MessageChannel
from stepwell.runs.records import Event, Json, Outcome
from stepwell.runs.streaming.modes import TOOL_EVENTS, Namespace
from stepwell.runs.streaming.run_logs import RunLog

_INTERRUPT = "__interrupt__"
_TOOL_EVENTS = {logged: (kind, *keys) for kind, (logged, *keys) in TOOL_EVENTS.items()}
_UUID_EPOCH_MILLISECONDS = -12_219_292_800_000


def milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)


class Translation:
    def __init__(self, log: RunLog) -> None:
        self.timestamp = milliseconds(log.created_at)
        """The log keeps no times, so this is when the latest step began."""

        self._log = log
        self._messages = MessageChannel()
        self._held: dict[Namespace, Notice] = {}
        self._subgraphs: dict[Namespace, Json] = {}
        self._asked_in: dict[str, Namespace] = {}
        self._interrupts: dict[str, Json] = {}
        self._is_paused = False
        self._has_values = False

    def begin(self) -> Iterator[Notice]:
        yield self._root("running", "start")
        if answered := (self._log.spec.answering or {"ids": []})["ids"]:
            yield Notice("input.answered", (), {"interrupt_ids": answered})

    def add(self, event: Event) -> Iterator[Notice]:
        kind, *path = event.name.split("|")
        ns = tuple(path)
        if kind == "checkpoints":
            yield self._checkpoint(ns, orjson.loads(event.data))
        yield from self._release(ns)
        match kind:
            case "values":
                yield from self._values(ns, event.data)
            case "updates":
                yield from self._updates(ns, json.loads(event.data))
            case "messages":
                yield from self._messages.add(ns, *json.loads(event.data))
            case "tasks":
                if "result" in (task := orjson.loads(event.data)):
                    yield from self._messages.end_task(task)
                yield Notice("tasks", ns, orjson.Fragment(event.data))
            case "tools":
                data = _tool_event(json.loads(event.data))
                self._messages.tool_calls.add(data["tool_call_id"])
                yield Notice("tools", ns, data)
            case "lifecycle":
                yield self._subgraph(ns, json.loads(event.data))
            case "custom":
                yield Notice("custom", ns, _custom_event(json.loads(event.data)))

    def end(self, outcome: Outcome, *, is_whole: bool) -> Iterator[Notice]:
        """The last events. `is_whole` says whether all of the run's log has been added."""
        values = dict(outcome.values) if isinstance(outcome.values, dict) else {}
        # The log knows them even after a prune, and the outcome even if no mode logged them.
        waiting = {each["id"]: each for each in values.pop(_INTERRUPT, ())}
        waiting |= self._interrupts if outcome.status == "success" else {}
        error = error_text(outcome.error)
        is_paused = waiting or self._is_paused or outcome.status == "interrupted"
        status = "failed" if error else "interrupted" if is_paused else "completed"
        yield from self._release(())
        yield from self._messages.end_run(error)
        for ns, about in reversed(self._subgraphs.items()):
            yield Notice("lifecycle", ns, about | _status(status, error))
        if values and not (self._has_values and is_whole):
            yield Notice("values", (), values, label="values")
        for key, interrupt in waiting.items():
            ns = self._asked_in.get(key, ())
            yield Notice("input.requested", ns, _request(interrupt), label=key)
        yield self._root(status, "end", error)

    def _root(self, status: str, label: str, error: str | None = None) -> Notice:
        data = _status(status, error) | {"graph_name": self._log.graph_id}
        return Notice("lifecycle", (), data, label=label)

    def _checkpoint(self, ns: Namespace, checkpoint: Json) -> Notice:
        key = checkpoint["config"]["configurable"]["checkpoint_id"]
        made = UUID(key).time // 10_000 + _UUID_EPOCH_MILLISECONDS
        self.timestamp = max(self.timestamp, made)
        data = {"id": key} | {name: checkpoint["metadata"].get(name) for name in ("step", "source")}
        if parent := checkpoint["parent_config"]:
            data["parent_id"] = parent["configurable"].get("checkpoint_id")
        return Notice("checkpoints", ns, data)

    def _values(self, ns: Namespace, text: bytes) -> Iterator[Notice]:
        self._has_values |= not ns
        state = json.loads(text) if _INTERRUPT.encode() in text else None
        if isinstance(state, dict) and _INTERRUPT in state:
            self._note(ns, state.pop(_INTERRUPT))
            if state:
                yield Notice("values", ns, state)
            return
        yield from self._messages.end_step(ns)
        self._held[ns] = Notice("values", ns, orjson.Fragment(text))
        if "checkpoints" not in self._log.spec.stream_mode:
            yield from self._release(ns)

    def _release(self, ns: Namespace) -> Iterator[Notice]:
        """Clients expect a step's checkpoint just before its values. LangGraph emits it after."""
        for held in [held for held in self._held if held[: len(ns)] == ns]:
            yield self._held.pop(held)

    def _updates(self, ns: Namespace, updates: Json) -> Iterator[Notice]:
        for node, values in updates.items():
            if node == _INTERRUPT:
                self._note(ns, values)
            elif node != "__metadata__":
                yield Notice("updates", ns, {"node": node, "values": values or {}}, node)

    def _note(self, ns: Namespace, interrupts: list[Json]) -> None:
        """An interrupt is logged by the graph that raised it, and then by each one above."""
        for interrupt in interrupts:
            self._asked_in.setdefault(interrupt["id"], ns)
        if not ns:
            self._is_paused = True
            self._interrupts |= {interrupt["id"]: interrupt for interrupt in interrupts}

    def _subgraph(self, ns: Namespace, event: Json) -> Notice:
        node, _, task = next(part for part in reversed(ns) if ":" in part).partition(":")
        about = self._subgraphs.pop(ns, None) or {"graph_name": event.get("graph_name", node)}
        data = about | _status(event["event"], error_text(event.get("error")))
        if event["event"] == "started":
            self._subgraphs[ns] = about
            data |= {"namespace": ns, "trigger_call_id": task}
            if call := event.get("tool_call_id"):
                data["cause"] = {"type": "toolCall", "tool_call_id": call}
        return Notice("lifecycle", ns, data)


def _status(status: str, error: str | None) -> Json:
    return {"event": status, "error": error} if error else {"event": status}


def _request(interrupt: Json) -> Json:
    # The protocol says `payload`, and the Python SDK reads `value`.
    value, schema = interrupt["value"], interrupt.get("response_schema")
    data = {"interrupt_id": interrupt["id"], "payload": value, "value": value}
    return data | ({"response_schema": schema} if schema else {})


def _tool_event(event: Json) -> Json:
    kind, key, logged_key = _TOOL_EVENTS[event["event"]]
    data = {"event": kind, "tool_call_id": event["toolCallId"], key: event[logged_key]}
    return data | ({"tool_name": event["name"]} if kind == "tool-started" else {})


def _custom_event(written: object) -> Json:
    """What a node wrote. An object with a `name` also goes to the channel of that name."""
    name = written.get("name") if isinstance(written, dict) else None
    return {"name": name, "payload": written} if isinstance(name, str) else {"payload": written}
