"""What all stand-ins share: the shapes of replies, and the one "model" that they run."""

import json

from tests.support.loopback import Loopback, Response
from tests.support.model import SSE

KEY = "key-0123456789"
QUESTION = "Follow the trail from the gate."
LOST = "I saw no question."


def fail(status, message, **fields):
    return Response({"error": {"message": message, **fields}}, status)


def invalid(message, status=400, **fields):
    return fail(status, message, **{"type": "invalid_request_error"} | fields)


def sse(*events):
    return Response([f"data: {json.dumps(e)}\n\n".encode() for e in events] + [DONE], headers=SSE)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


DONE = b"data: [DONE]\n\n"


def tokens(body):
    sent = [m for m in body["messages"] if m["content"] or m.get("tool_calls")]
    texts = [f"{m['content'] or ''}{m.get('tool_calls', '')}" for m in sent]
    return sum(len(text) // 4 + 4 for text in [*texts, json.dumps(body.get("tools", ""))])


def this_turn(messages):
    starts = [index for index, message in enumerate(messages) if message["role"] == "user"]
    return messages[starts[-1] :] if starts else []


def calling(body):
    return [message for message in this_turn(body["messages"]) if message.get("tool_calls")]


def has_image(body):
    return any(isinstance(m["content"], list) and "image_url" in str(m) for m in body["messages"])


def next_move(turn):
    """A place to look at, or else the answer."""
    if not turn or QUESTION not in str(turn[0]["content"]):
        return None, LOST
    found = [message["content"].split()[0] for message in turn if message["role"] == "tool"]
    return (["gate", *found][-1], "") if len(found) < 2 else (None, f"It ends at {found[-1]}.")


class StandIn(Loopback):
    """`failures` is played first. `errors` holds the server's own body for each class of error."""

    base, model, window = "/v1", "model", 6000
    no_images = None

    def __init__(self):
        super().__init__(self._answer)
        self.failures = []
        self.refused = 0

    @property
    def env(self):
        url = self.url + self.base
        return {"STEPWELL_MODEL_URL": url, "STEPWELL_MODEL": self.model, "STEPWELL_MODEL_KEY": KEY}

    @property
    def bodies(self):
        return [request.json for request in self.requests if request.method == "POST"]

    def look_up(self, path):
        return None

    def broken_rule(self, body):
        return None

    def is_let_in(self, request):
        return request.headers["Authorization"] == f"Bearer {KEY}"

    def thinking(self, number):
        """The events before the text or the call."""
        return []

    def call_events(self, number, arguments):
        call = {"index": 0, "id": f"call_{len(self.requests)}", "type": "function"}
        yield delta(tool_calls=[call | {"function": {"name": "look", "arguments": ""}}])
        for piece in (arguments[:5], arguments[5:]):
            yield delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}])

    def ending(self, finish, usage):
        return [delta(finish), {"choices": [], "usage": usage}]

    def read(self, body):
        """The messages that reach the model, and their reported size."""
        return body["messages"], tokens(body)

    def _answer(self, request):
        if request.method == "GET":
            return self.look_up(request.path) or Response(status=404)
        if not self.is_let_in(request):
            return self.errors["key"]
        if request.path != self.base.partition("?")[0].rstrip("/") + "/chat/completions":
            return self.other_route(request)
        body = request.json
        if refusal := (self.failures and self.failures.pop(0)) or self._refusal(body):
            self.refused += 1
            return refusal
        messages, read = self.read(body)
        place, answer = next_move(this_turn(messages))
        number = len(calling(body))
        said = self.call_events(number, json.dumps({"place": place})) if place else []
        usage = {"prompt_tokens": read, "completion_tokens": 9}
        ending = self.ending("tool_calls" if place else "stop", usage)
        return sse(*self.thinking(number), delta(role="assistant", content=answer), *said, *ending)

    def other_route(self, request):
        return Response(b"404 page not found", 404)

    def _refusal(self, body):
        if has_image(body) and self.no_images:
            return self.no_images
        return self.broken_rule(body) or (tokens(body) > self.window and self.too_long(body))
