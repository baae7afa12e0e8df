"""The one place where errors become HTTP statuses. Every refusal is `{"detail": sentence}`."""

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from langgraph.store.base import InvalidNamespaceError
from starlette.exceptions import HTTPException

from stepwell.errors import InputError, ModelError, SettingsError, StepwellError
from stepwell.runs.access.rules import Refused
from stepwell.runs.errors import Conflict, Invalid, NotFound, TooMany, Unavailable
from stepwell.runs.records import Json
from stepwell.runs.to_json import jsonable

STATUSES: dict[type[Exception], int] = {
    NotFound: 404,
    Conflict: 409,
    Invalid: 422,
    InputError: 422,
    InvalidNamespaceError: 400,
    TooMany: 429,
    ModelError: 502,
    SettingsError: 503,
    Unavailable: 503,
    StepwellError: 500,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_SCHEMA = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
DOCUMENTED_ERRORS: dict[int | str, Json] = {
    "4XX": {
        "description": "Refused: `detail` names the cause.",
        "content": {"application/json": {"schema": _SCHEMA}},
    }
}


def status_of(error: Exception) -> int:
    """The HTTP status that stands for an error."""
    if isinstance(error, Refused):
        return error.status
    return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)


def error_response(status: int, detail: str) -> JSONResponse:
    """A refusal. The sentence may quote the request, so its length is capped."""
    return JSONResponse({"detail": detail[:1000]}, status, _HEADERS.get(status))


def refusal_response(error: Refused) -> JSONResponse:
    """A refusal as the project's `auth` worded it."""
    headers = error.headers or _HEADERS.get(error.status)
    return JSONResponse({"detail": jsonable(error.detail)}, error.status, headers)


def handle_errors(app: FastAPI) -> None:
    """Make the app answer each error with its status."""
    for kind in STATUSES:
        app.exception_handler(kind)(_deliberate)
    app.exception_handler(Refused)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(HTTPException)(_unrouted)
    app.exception_handler(Exception)(_unexpected)


async def _deliberate(request: Request, error: Exception) -> JSONResponse:
    return error_response(status_of(error), str(error))


async def _refused(request: Request, error: Refused) -> JSONResponse:
    return refusal_response(error)


async def _malformed(request: Request, error: RequestValidationError) -> JSONResponse:
    return error_response(422, " ".join(map(_describe, error.errors()[:5])))


async def _unrouted(request: Request, error: HTTPException) -> Response:
    if error.detail in ("Not Found", "Method Not Allowed"):
        asked = f"{request.method} {request.scope['path'][:200]}"
        error.detail = f"There is no route {asked}: /docs lists the routes."
    return await http_exception_handler(request, error)


async def _unexpected(request: Request, error: Exception) -> JSONResponse:
    return error_response(500, f"Unexpected {type(error).__name__}: see the server's log.")


def _describe(problem: Json) -> str:
    # Pydantic puts the members of a union, such as `list[str]`, among the names of the fields.
    place = ".".join(str(part) for part in problem["loc"][1:] if "[" not in str(part)) or "body"
    if problem["type"] == "extra_forbidden":
        return f"The option `{place}` is not supported."
    return f"`{place}`: {problem['msg'].removeprefix('Value error, ')}."
