"""A scripted OpenAI-compatible server that enforces DeepSeek's documented request rules."""

import json
import re
import time
import uuid
from dataclasses import dataclass

from tests.support.loopback import Loopback, Response

SSE = {"Content-Type": "text/event-stream"}


@dataclass
class Reply:
    """One model reply. `calls` holds (name, arguments); arguments in a string go out unchanged."""

    text: str = ""
    calls: tuple = ()
    finish: str | None = "auto"
    reasoning: str | None = None
    piece_chars: int = 4
    pause_seconds: float = 0
    drop: bool = False


def call(name, /, **args):
    """A reply with one tool call."""
    return Reply(calls=[(name, args)])


def error(status, message):
    return Response({"error": {"message": message, "code": "invalid_request_error"}}, status)


class ModelServer(Loopback):
    """Plays `script` in order, and then repeats its last item.

    An item is a text, a `Reply`, a raw `Response`, or a function from the request's body to one.
    """

    def __init__(self, *script):
        super().__init__(self._answer)
        self.script = list(script)

    @property
    def bodies(self):
        return [request.json for request in self.requests if request.method == "POST"]

    @property
    def env(self):
        return {"STEPWELL_MODEL_URL": self.url, "STEPWELL_MODEL": "deepseek-flash"}

    def _answer(self, request):
        if request.path.endswith("/models"):
            return {"object": "list", "data": [{"id": "deepseek-flash", "object": "model"}]}
        if request.method == "GET":
            return Response(status=404)
        body = request.json
        if body["model"].startswith("deepseek") and (broken := _broken_rule(body)):
            return error(400, broken)
        item = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        item = item(body) if callable(item) else item
        if isinstance(item, Response):
            return item
        reply = Reply(item) if isinstance(item, str) else item
        return Response(stream_of(reply), headers=SSE) if body.get("stream") else _whole(reply)


def _broken_rule(body):
    messages = body["messages"]
    thinking = body.get("thinking", {}).get("type") != "disabled"
    output = body.get("response_format", {}).get("type")
    prompt = " ".join(str(m["content"]) for m in messages if m["role"] in ("system", "user"))
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    forgetful = any(m["role"] == "assistant" and "reasoning_content" not in m for m in messages)
    rules = {
        "The supported API model names are deepseek-flash or deepseek-v4-pro": (
            body["model"] not in ("deepseek-flash", "deepseek-v4-pro")
        ),
        "The reasoning_content in the thinking mode must be passed back to the API": (
            thinking and names and forgetful
        ),
        "Thinking mode does not support this tool_choice": (
            thinking and body.get("tool_choice", "auto") not in ("auto", "none")
        ),
        "This response_format type is unavailable now": output == "json_schema",
        "Prompt must contain the word 'json'": (
            output == "json_object" and "json" not in prompt.lower()
        ),
        "stream_options should be set along with stream = true": (
            "stream_options" in body and not body.get("stream")
        ),
        "Tool names must be unique and match ^[a-zA-Z0-9_-]{1,64}$": (
            len(set(names)) < len(names)
            or not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names)
        ),
        "insufficient tool messages following tool_calls message": not _calls_are_paired(messages),
    }
    return next((message for message, is_broken in rules.items() if is_broken), None)


def _calls_are_paired(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return False
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return False
        else:
            waiting = [tool_call["id"] for tool_call in message.get("tool_calls") or ()]
    return not waiting


def _wire_calls(reply):
    return [
        {
            "index": index,
            "id": f"call_{index:02}_{uuid.uuid4().hex[:12]}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": args if isinstance(args, str) else json.dumps(args),
            },
        }
        for index, (name, args) in enumerate(reply.calls)
    ]


def _ending(reply):
    finish = reply.finish
    if finish == "auto":
        finish = "tool_calls" if reply.calls else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return finish, usage | {"prompt_tokens_details": {"cached_tokens": 64}}


def _whole(reply):
    finish, usage = _ending(reply)
    message = {"role": "assistant", "content": reply.text, "tool_calls": _wire_calls(reply) or None}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    return {"id": uuid.uuid4().hex, "model": "scripted", "choices": choices, "usage": usage}


def stream_of(reply):
    def event(delta, finish=None, **extra):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {"object": "chat.completion.chunk", "model": "scripted", "choices": choices}
        return f"data: {json.dumps(chunk | extra)}\n\n".encode()

    def pieces(text):
        for start in range(0, len(text), reply.piece_chars):
            time.sleep(reply.pause_seconds)
            yield text[start : start + reply.piece_chars]

    yield event({"role": "assistant", "content": ""})
    if reply.reasoning is not None:
        yield event({"reasoning_content": reply.reasoning})
    for piece in pieces(reply.text):
        yield event({"content": piece})
    for wire in _wire_calls(reply):
        yield event({"tool_calls": [wire | {"function": wire["function"] | {"arguments": ""}}]})
        for piece in pieces(wire["function"]["arguments"]):
            fragment = {"index": wire["index"], "function": {"arguments": piece}}
            yield event({"tool_calls": [fragment]})
    if reply.drop:
        raise ConnectionError
    finish, usage = _ending(reply)
    if finish:
        yield event({}, finish, usage=usage)
        yield b"data: [DONE]\n\n"
