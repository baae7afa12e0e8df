"""Short ways to script a model and to talk to a graph."""

import json
from dataclasses import dataclass

from tests.support.model import Reply

THREAD = {"configurable": {"thread_id": "1"}}


@dataclass
class Style:
    name: str

    def calls(self, *calls, **options):
        if self.name == "native":
            return Reply(calls=calls, **options)
        steps = [
            {"id": f"call{number}", "tool": name, "args": args}
            for number, (name, args) in enumerate(calls, 1)
        ]
        return Reply(json.dumps({"intent": "work", "keywords": ["k"], "calls": steps}), **options)

    def call(self, name, /, **args):
        return self.calls((name, args))

    def answer(self, text, **options):
        return Reply(text if self.name == "native" else json.dumps({"answer": text}), **options)


def question(text="Go on."):
    return {"messages": [{"role": "user", "content": text}]}


async def watch(graph, text="Go on.", config=None, **options):
    """The run's output, and the text that was streamed for each of the model's messages."""
    shown = {}
    async for mode, data in graph.astream(
        question(text), config, stream_mode=["messages", "values"], **options
    ):
        if mode == "values":
            output = data
        elif data[0].type in ("ai", "AIMessageChunk") and data[0].content:
            shown[data[0].id] = shown.get(data[0].id, "") + data[0].content
    return output, list(shown.values())


def results(output):
    return [message.content for message in output["messages"] if message.type == "tool"]


def last_said(body):
    """What the model was last told in a request."""
    return body["messages"][-1]["content"]
