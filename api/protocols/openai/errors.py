"""Refusals in the shape that OpenAI's clients show."""

import orjson
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stepwell.runs.records import Json
from stepwell.runs.to_json import dumps

_CODES = {401: "invalid_api_key", 404: "not_found", 429: "rate_limit_exceeded"}


def error_body(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": _CODES.get(status)}}


class OpenAIErrors:
    """ASGI middleware that reshapes every refusal under `/v1`, the guard's included."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").removeprefix(scope.get("root_path", "")).startswith("/v1/"):
            return await self._app(scope, receive, send)
        held: list[Message] = []

        async def reshape(message: Message) -> None:
            if held:
                return await _send_refusal(held.pop(), message.get("body", b""), send)
            if message.get("status", 200) >= 400:
                return held.append(message)
            await send(message)

        await self._app(scope, receive, reshape)


async def _send_refusal(start: Message, body: bytes, send: Send) -> None:
    headers = MutableHeaders(scope=start)
    if headers.get("content-type") == "application/json":
        start["status"] = status = 400 if start["status"] == 422 else start["status"]
        body = dumps(error_body(status, orjson.loads(body)["detail"]))
        headers["content-length"] = str(len(body))
        if status != 429:
            # The official clients would ask twice more, and a failed turn may have written files.
            headers["x-should-retry"] = "false"
    await send(start)
    await send({"type": "http.response.body", "body": body})
