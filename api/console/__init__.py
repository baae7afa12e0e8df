"""The console: one static page that uses the public API, like any other client."""

import json
import zlib
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import Response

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
async def read_page(request: Request) -> Response:
    return await read_asset("index.html", request)


@router.get("/console/stop-notes.js")
def read_stop_notes() -> Response:
    return _module(STOP_NOTES={f"stop.{reason}": note for reason, note in STOP_NOTES.items()})


@router.get("/console/input-marks.js")
def read_input_marks() -> Response:
    return _module(INPUT_START=INPUT_START, INPUT_END=INPUT_END, FILES_START=FILES_START)


@router.get("/console/{name:path}")
async def read_asset(name: str, request: Request) -> Response:
    """From memory, since the page asks for dozens of small files each time that it opens."""
    if (path := _assets().get(name)) is None:
        raise HTTPException(404, "The console has no such file.")
    content = _content_of(path)
    headers = {**_HEADERS, "ETag": f'"{zlib.crc32(content):x}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=_MEDIA_TYPES[path.suffix], headers=headers)


def _module(**constants: object) -> Response:
    """Hands the page what the package already spells out."""
    lines = (f"export const {name} = {json.dumps(value)};" for name, value in constants.items())
    return Response("\n".join(lines), media_type=_MEDIA_TYPES[".js"], headers=_HEADERS)


@cache
def _content_of(path: Path) -> bytes:
    if path.suffix != ".html":
        return path.read_bytes()
    # Or the browser would find each level of imports only once it has the level above.
    scripts = (name for name in sorted(_assets()) if name.endswith(".js"))
    hints = "".join(f'<link rel="modulepreload" href="console/{name}">' for name in scripts)
    return path.read_bytes().replace(b"</head>", f"{hints}</head>".encode())


@cache
def _assets() -> dict[str, Path]:
    """A request's text is only looked up here, and never becomes part of a path."""
    files = (path for path in _STATIC.rglob("*") if path.suffix in _MEDIA_TYPES)
    return {path.relative_to(_STATIC).as_posix(): path for path in files}
