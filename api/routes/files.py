"""The caller's workspace: files to hand to the agent, and files that it wrote."""

import asyncio
import contextlib
import errno
import os
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from stepwell.api.http.context import Access, Caller
from stepwell.errors import ToolError
from stepwell.runs.access.gate import acting_for
from stepwell.runs.errors import Conflict, Invalid, NotFound, Unavailable
from stepwell.runs.records import Json
from stepwell.text import NotText, read_text, storable
from stepwell.tools.workspace.folder import Workspace, pinned, store

router = APIRouter(prefix="/files", tags=["Files"])

T = TypeVar("T")

CHUNK_BYTES = 2**18
PREVIEW_BYTES = 96_000
_BYTES: Json = {"content": {"application/octet-stream": {}}}
# The model, or a page that it read, wrote these bytes. No browser may run or embed them.
_INERT = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class WorkspaceFile(TypedDict):
    path: str
    size: int
    updated_at: str


class FilePreview(TypedDict):
    size: int
    text: str | None
    """How the file starts, or null if it is no text."""
    rows: list[list[str]] | None
    """The first rows, if the file's name says that it is a table."""
    is_cut: bool


@router.get("")
async def list_files(caller: Caller) -> list[WorkspaceFile]:
    """Every file, shallowest first. Links and private files are left out."""

    def work(workspace: Workspace) -> list[WorkspaceFile]:
        return [_describe(workspace, path, facts) for path, facts in workspace.files()]

    return await _in_workspace(caller, work)


@router.get("/{path:path}", response_model=FilePreview, responses={200: _BYTES})
async def download_file(path: str, caller: Caller, preview: bool = False) -> Response:
    """The file's bytes, always as an attachment. With `preview`, how it starts, as JSON."""

    def work(workspace: Workspace) -> BinaryIO:
        with pinned(_existing(workspace, path)) as pin:
            return pin.open("rb")

    file = await _in_workspace(caller, work)
    size = os.fstat(file.fileno()).st_size
    if preview:
        with file:
            return JSONResponse(await asyncio.to_thread(_preview, path, file, size), 200, _INERT)
    name = f"attachment; filename*=UTF-8''{quote(Path(path).name, safe='')}"
    headers = _INERT | {"Content-Disposition": name, "Content-Length": str(size)}
    return StreamingResponse(_chunks(file, size), 200, headers, "application/octet-stream")


@router.put("/{path:path}", openapi_extra={"requestBody": _BYTES})
async def upload_file(
    path: str, request: Request, caller: Caller, if_exists: Literal["replace", "rename"] = "replace"
) -> WorkspaceFile:
    """Save the body as a file, which appears whole or not at all.

    With `rename`, a different file of that name stays, and the reply gives the new one's path.
    """
    limit = caller.engine.settings.max_upload_bytes
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0, limit)
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Invalid("Send the file's own bytes as the body, as `curl -T` does, and not a form.")

    def begin(workspace: Workspace) -> BinaryIO:
        workspace.target(path)
        workspace.root.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=workspace.root)

    def finish(workspace: Workspace) -> WorkspaceFile:
        body.seek(0)
        target = workspace.target(path)
        if if_exists == "rename":
            target = workspace.add(str(workspace.relative(target)), body)
        else:
            store(target, body, overwrite=True)
        return _describe(workspace, target, target.stat())

    with await _in_workspace(caller, begin) as body:
        with _translated():
            async for chunk in request.stream():
                _check_size(body.tell() + len(chunk), limit)
                await asyncio.to_thread(body.write, chunk)
        return await _in_workspace(caller, finish)


@router.delete("/{path:path}", status_code=204)
async def delete_file(path: str, caller: Caller) -> None:
    """Delete one file."""

    def work(workspace: Workspace) -> None:
        real = _existing(workspace, path)
        if (workspace.root / path).is_symlink():
            raise Conflict(f"{path} is a link to {workspace.relative(real)}: name that file.")
        with pinned(real.parent) as folder:
            (folder / real.name).unlink()

    await _in_workspace(caller, work)


async def _in_workspace(caller: Access, work: Callable[[Workspace], T]) -> T:
    with acting_for(caller.owner), _translated():
        return await asyncio.to_thread(lambda: work(Workspace(caller.engine.settings)))


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    """The system's errors would name the server's own paths."""
    try:
        yield
    except ToolError as error:
        raise Invalid(str(error)) from None
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the whole file had come.") from None
    except FileNotFoundError:
        raise NotFound("There is no such file.") from None
    except OSError as error:
        kind = Unavailable if error.errno in (errno.ENOSPC, errno.EDQUOT) else Invalid
        raise kind(f"The file cannot be used: {error.strerror}.") from None


def _existing(workspace: Workspace, name: str) -> Path:
    if not (path := workspace.locate(name)).is_file():
        raise NotFound(f"There is no file named {name}.")
    return path


def _describe(workspace: Workspace, path: Path, facts: os.stat_result) -> WorkspaceFile:
    time = datetime.fromtimestamp(facts.st_mtime, UTC).isoformat()
    return {
        "path": storable(str(workspace.relative(path))),
        "size": facts.st_size,
        "updated_at": time,
    }


def _preview(name: str, file: BinaryIO, size: int) -> FilePreview:
    from stepwell.tools.workspace.documents.kinds import is_document
    from stepwell.tools.workspace.tables.source import TEXT_ENDINGS
    from stepwell.tools.workspace.tables.tidying.grid import SAMPLE_ROWS, delimited, sample_rows

    head, is_cut = file.read(PREVIEW_BYTES), size > PREVIEW_BYTES
    text = None if is_document(name, head) else _text_in(head, is_cut)
    rows = None
    if text and Path(name).suffix[1:].lower() in TEXT_ENDINGS:
        rows = sample_rows(*delimited(text))
        is_cut = is_cut or len(rows) == SAMPLE_ROWS
    return {"size": size, "text": text, "rows": rows, "is_cut": is_cut}


def _text_in(head: bytes, is_cut: bool) -> str | None:
    """What is cut ends with a whole line, since half a number would read as another."""
    try:
        text = read_text(head, is_whole=not is_cut).text
    except NotText:
        return None
    return storable((is_cut and text.rpartition("\n")[0]) or text)


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    with file:
        while chunk := file.read(min(CHUNK_BYTES, size - file.tell())):
            yield chunk


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The file is over {limit} bytes (STEPWELL_MAX_UPLOAD_BYTES).")
