"""A scripted OpenAI-compatible server. It shares the load client's event loop and clock."""

import asyncio
import functools
import itertools
import re
import time

import httptools
import orjson

from benchmarks.speed.errors import Failure
from benchmarks.speed.script import Job

_JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
_STREAM = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
_BLANK_ID = b"chatcmpl-##########"
_ENVELOPE = {"id": _BLANK_ID.decode(), "created": 1_800_000_000, "model": "scripted"}
_BLANK_READ, _BLANK_TOTAL = b"987654321", b"987654322"
_WRITTEN = 100
_USAGE = {
    "prompt_tokens": int(_BLANK_READ),
    "completion_tokens": _WRITTEN,
    "total_tokens": int(_BLANK_TOTAL),
}
_NUMBER = re.compile(r"Job (\d+):")


class Model:
    """Answers the question of each `job` by that job's plan, and any other with "OK"."""

    def __init__(self, sizes):
        self._sizes = sizes
        self._jobs = {}
        self._numbers = itertools.count(1)

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self._reply), "127.0.0.1", 0, backlog=4096
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    def job(self, length=None, **how):
        job = Job(next(self._numbers), length or self._sizes.tokens, **how)
        self._jobs[job.number] = job
        return job

    def check(self, job, answer):
        del self._jobs[job.number]
        job.check(answer)

    async def _reply(self, body, send):
        request = orjson.loads(body or b"{}")
        job, tokens, calls = self._next_move(request.get("messages", ()))
        if job and job.think_seconds:
            await asyncio.sleep(job.think_seconds)
        reply_id = b"chatcmpl-%010d" % next(self._numbers)
        # A count that did not grow with the prompt would mean that part of it was dropped.
        read = len(body) // 3

        def write(data):
            data = data.replace(_BLANK_ID, reply_id).replace(_BLANK_READ, b"%9d" % read)
            send(data.replace(_BLANK_TOTAL, b"%9d" % (read + _WRITTEN)))

        calls = [_call(f"call_{next(self._numbers)}", *call) for call in calls]
        if not request.get("stream"):
            write(_whole("".join(tokens), calls))
        elif job and tokens and (job.pace_seconds or job.gate):
            await _trickle(job, tokens, write)
        else:
            events = [*map(_token, tokens), *_call_events(calls)]
            step = self._sizes.tokens_per_chunk
            chunks = (_chunk(b"".join(events[n : n + step])) for n in range(0, len(events), step))
            write(b"".join((_opening(), *chunks, _closing(bool(calls)))))

    def _next_move(self, messages):
        """The job that is asking, and the reply's tokens and calls."""
        turn = list(itertools.takewhile(lambda m: m["role"] != "user", reversed(messages)))
        question = str(messages[-len(turn) - 1]["content"]) if len(turn) < len(messages) else ""
        number = _NUMBER.search(question)
        if not (job := number and self._jobs.get(int(number[1]))):
            return None, ["OK"], []
        try:
            calls = job.next_calls([m["content"] for m in reversed(turn) if m["role"] == "tool"])
        except Failure as failure:
            return None, [str(failure)], []
        return job, [] if calls else job.tokens, calls


async def _trickle(job, tokens, write):
    write(_opening())
    started = time.perf_counter()
    for position, token in enumerate(tokens, 1):
        job.sent.append(time.perf_counter())
        write(_chunk(_token(token)))
        if job.gate and position == 1:
            await job.gate.wait()
        if job.pace_seconds:
            await asyncio.sleep(started + position * job.pace_seconds - time.perf_counter())
    write(_closing(False))


class _Connection(asyncio.Protocol):
    def __init__(self, reply):
        self._reply = reply
        self._parser = httptools.HttpRequestParser(self)
        self._body = []
        self._task = None

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, body):
        self._body.append(body)

    def on_message_complete(self):
        body, self._body = b"".join(self._body), []
        self._task = asyncio.create_task(self._reply(body, self._send))

    def _send(self, data):
        if not self._transport.is_closing():
            self._transport.write(data)

    def connection_lost(self, error):
        if self._task:
            self._task.cancel()


def _call(call_id, name, arguments):
    function = {"name": name, "arguments": orjson.dumps(arguments).decode()}
    return {"id": call_id, "type": "function", "function": function}


def _whole(text, calls):
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    reply = {**_ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": _USAGE}
    body = orjson.dumps(reply)
    return _JSON % (len(body), body)


def _event(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    event = {**_ENVELOPE, "object": "chat.completion.chunk", "choices": [choice], **more}
    return b"data: %s\n\n" % orjson.dumps(event)


def _call_events(calls):
    return [_event({"tool_calls": [{"index": n, **call}]}) for n, call in enumerate(calls)]


def _chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@functools.lru_cache(maxsize=8192)
def _token(text):
    return _event({"content": text})


@functools.cache
def _opening():
    return _STREAM + _chunk(_event({"role": "assistant", "content": ""}))


@functools.cache
def _closing(has_calls):
    last = _event({}, "tool_calls" if has_calls else "stop", usage=_USAGE)
    return _chunk(last) + _chunk(b"data: [DONE]\n\n") + _chunk(b"")
