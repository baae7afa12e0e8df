"""Mending what a server writes, where the SDK would lose a whole message over a few bytes."""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import httpx2
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

ENCODING = "stepwell_mcp"
"""UTF-8, mended. An encoding is the SDK's one way into the lines that a program writes."""

# JavaScript writes half a surrogate pair wherever a text was cut inside an emoji.
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)


class _LineDecoder(codecs.IncrementalDecoder):
    """Gives whole lines, so that no character and no escape is split."""

    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._held = bytearray()

    def decode(self, input: "ReadableBuffer", final: bool = False) -> str:
        data = bytes(input)
        end = len(data) if final else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not (end or final):
            self._held += data
            return ""
        lines, self._held = self._held + data[:end], bytearray(data[end:])
        text = lines.decode(errors="replace")
        return _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)


_UTF8 = codecs.lookup("utf-8")
_CODEC = codecs.CodecInfo(_UTF8.encode, _UTF8.decode, incrementaldecoder=_LineDecoder)
codecs.register({ENCODING: _CODEC}.get)


class _MendedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder = _LineDecoder()
        async for chunk in self._body:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()

    async def aclose(self) -> None:
        await self._body.aclose()


async def mend_body(response: httpx2.Response) -> None:
    is_compressed = "content-encoding" in response.headers
    if isinstance(response.stream, httpx2.AsyncByteStream) and not is_compressed:
        response.stream = _MendedBody(response.stream)


def without_noise(message: SessionMessage | Exception) -> SessionMessage | Exception:
    """What a server prints with no line end runs into its next message."""
    if isinstance(message, ValidationError):
        line = str(message.errors()[0]["input"])
        for start in itertools.islice(re.finditer(r'\{\s*"', line), 3):
            with contextlib.suppress(ValueError):
                value = json.loads(line[start.start() :])
                return SessionMessage(types.jsonrpc_message_adapter.validate_python(value))
    return message
