"""The console: one static page that uses the public API, like any other client."""

import json
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, Response

from stepwell.api.console import reference, rendering
from stepwell.state import STOP_NOTES
from stepwell.turns import FILES_START, INPUT_END, INPUT_START

_STATIC = Path(__file__).parent / "static"

# Named here because Windows' registry may call a script plain text, which browsers refuse to run.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}

router = APIRouter(include_in_schema=False)
"""Its files hold no data, so they need no key: the page is where the key is entered."""
router.include_router(reference.router)
router.include_router(rendering.router)


@router.get("/")
def read_page() -> FileResponse:
    return read_asset("index.html")


@router.get("/console/stop-notes.js")
def read_stop_notes() -> Response:
    return _module(STOP_NOTES={f"stop.{reason}": note for reason, note in STOP_NOTES.items()})


@router.get("/console/input-marks.js")
def read_input_marks() -> Response:
    return _module(INPUT_START=INPUT_START, INPUT_END=INPUT_END, FILES_START=FILES_START)


@router.get("/console/{name:path}")
def read_asset(name: str) -> FileResponse:
    if (path := _assets().get(name)) is None:
        raise HTTPException(404, "The console has no such file.")
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)


def _module(**constants: object) -> Response:
    """Hands the page what the package already spells out."""
    lines = (f"export const {name} = {json.dumps(value)};" for name, value in constants.items())
    return Response("\n".join(lines), media_type=_MEDIA_TYPES[".js"], headers=_HEADERS)


@cache
def _assets() -> dict[str, Path]:
    """A request's text is only looked up here, and never becomes part of a path."""
    files = (path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_STATIC).as_posix(): path for path in files}
