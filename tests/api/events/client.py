"""A client of event streaming, and ways to read what it heard."""

import contextlib
import json
import uuid

from tests.api.conftest import LOG

CHANNELS = [
    "values",
    "updates",
    "messages",
    "tools",
    "lifecycle",
    "input",
    "checkpoints",
    "tasks",
    "custom",
]


ENDS = ("completed", "failed", "interrupted")


class Talk:
    """One thread, as a client of the protocol uses it."""

    def __init__(self, http, thread_id=None):
        self.http = http
        self.id = thread_id or str(uuid.uuid4())
        self.path = f"/threads/{self.id}"

    def send(self, method, **params):
        command = {"id": 7, "method": method, "params": params}
        return self.http.post(f"{self.path}/commands", json=command).raise_for_status().json()

    def start(self, graph, graph_input=LOG, **params):
        reply = self.send("run.start", assistant_id=graph, input=graph_input, **params)
        assert (reply["type"], reply["id"]) == ("success", 7), reply
        return reply

    def run(self, graph, graph_input=LOG, **params):
        return self.events_of(self.start(graph, graph_input, **params))

    def events_of(self, reply):
        return self.read(since=reply["meta"]["applied_through_seq"])

    @contextlib.contextmanager
    def listen(self, channels=CHANNELS, **filters):
        body = {"channels": channels, **filters}
        with self.http.stream("POST", f"{self.path}/stream/events", json=body) as response:
            lines = response.raise_for_status().iter_lines()
            yield (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    def read(self, channels=CHANNELS, runs=1, **filters):
        with self.listen(channels, **filters) as events:
            return [event for _ in range(runs) for event in to_the_end(events)]


def to_the_end(events):
    seen = []
    for event in events:
        seen.append(event)
        if any(data["event"] in ENDS for data in said([event], "lifecycle", [])):
            return seen
    raise AssertionError(f"the stream ended first: {seen}")


def said(events, method, namespace=None):
    found = (event["params"] for event in events if event["method"] == method)
    return [each["data"] for each in found if namespace in (None, each["namespace"])]


def phases(events, namespace=None):
    return [data["event"] for data in said(events, "lifecycle", namespace)]


def blocks(events):
    return [d["content"] for d in said(events, "messages") if d["event"] == "content-block-finish"]
