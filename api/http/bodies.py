"""Reading a request's body, so that only JSON that can be stored reaches a route."""

import codecs
import json
import re
from collections import deque

import orjson
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope

MAX_NESTING = 64
_LONG_DIGITS = re.compile(rb"\d{19}")


class Rereadable:
    """Lets `authenticate` read a body that the route needs too."""

    def __init__(self, receive: Receive, max_bytes: int) -> None:
        self._receive = receive
        self._max_bytes = max_bytes
        self._size = 0
        self._kept: deque[Message] = deque()

    async def read(self) -> Message:
        self._kept.append(message := await self._receive())
        self._size += len(message.get("body", b""))
        _check_size(self._size, self._max_bytes)
        return message

    def from_start(self) -> Receive:
        async def replay() -> Message:
            return self._kept.popleft() if self._kept else await self._receive()

        return replay if self._kept else self._receive


async def read_json_body(scope: Scope, receive: Receive, max_bytes: int) -> Receive:
    """Check the whole body, and return a channel that plays it again.

    Every body counts as JSON: Studio labels it text/plain, and `curl -d` labels it a form.
    """
    headers = MutableHeaders(scope=scope)
    if headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "Content-Encoding is not supported: send the body uncompressed.")
    declared = headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0, max_bytes)
    body = (await _read(receive, max_bytes)).removeprefix(codecs.BOM_UTF8) or b"{}"
    _check_json(body)
    headers["content-type"] = "application/json"
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _read(receive: Receive, max_bytes: int) -> bytes:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        _check_size(len(body), max_bytes)
        if not message.get("more_body"):
            return bytes(body)
    raise HTTPException(400, "The connection closed before the whole body had arrived.")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise HTTPException(413, f"The body is over {max_bytes} bytes (STEPWELL_MAX_BODY_BYTES).")


def _check_json(body: bytes) -> None:
    try:
        # Unlike the standard parser, this one refuses lone surrogates, NaN and infinity.
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise HTTPException(422, f"The body is not valid JSON in UTF-8: {error}.") from None
    if body.count(b"{") + body.count(b"[") > MAX_NESTING:
        _check_nesting(value)
    if _LONG_DIGITS.search(body):
        json.loads(body, parse_int=_check_integer)


def _check_nesting(value: object) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise HTTPException(422, f"The body is nested more than {MAX_NESTING} levels deep.")


def _check_integer(digits: str) -> None:
    if not -(2**63) <= int(digits) < 2**63:
        raise HTTPException(
            422, f"The integer {digits:.40} does not fit in 64 bits: send a string."
        )
