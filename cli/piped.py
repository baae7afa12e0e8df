"""What was piped or redirected into `stepwell ask`."""

import contextlib
import sys
import threading
import time
from concurrent.futures import Future
from typing import IO

from stepwell.cli.exits import UsageError
from stepwell.cli.terminal import is_terminal, tell
from stepwell.text import NotText, read_text, storable

MAX_BYTES = 4 * 2**20
PATIENCE_SECONDS = 3
CHUNK_BYTES = 2**16


def read_all(country: str = "") -> str:
    """All of standard input, however long it takes."""
    return _text(_read_rest(b""), country) if sys.stdin else ""


def read_if_any(country: str) -> str:
    """Standard input, unless nothing shows that it is meant for this command."""
    if sys.stdin is None or is_terminal(sys.stdin):
        return ""
    # As in `while read line; do stepwell ask "$line"; done < questions`.
    with contextlib.suppress(OSError):
        if _source().tell() > 0:
            tell("Another command is reading this input, so it is left out. To send it, add -.")
            return ""
    try:
        start = _first_chunk().result(PATIENCE_SECONDS)
    except TimeoutError:
        tell(f"No input came in {PATIENCE_SECONDS} seconds, so it is left out. To wait, add -.")
        return ""
    if not start:
        return ""
    # Going on at a pause would answer from a part of the text.
    notice = threading.Timer(PATIENCE_SECONDS, tell, ["Waiting for the input to end."])
    notice.start()
    try:
        return _text(_read_rest(start), country)
    finally:
        notice.cancel()


def _source() -> IO[bytes]:
    # Unbuffered, as Python aborts at exit if a thread still waits inside the buffer's lock.
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def _first_chunk() -> Future[bytes]:
    """Read in a thread, since Windows cannot wait on a pipe with a time limit."""
    chunk: Future[bytes] = Future()

    def read(source: IO[bytes]) -> None:
        try:
            chunk.set_result(_read_chunk(source))
        except OSError:  # nohup leaves a standard input that cannot be read.
            chunk.set_result(b"")

    threading.Thread(target=read, args=(_source(),), daemon=True).start()
    return chunk


def _read_chunk(source: IO[bytes]) -> bytes:
    # None is not the end: the parent process left the pipe non-blocking.
    while (chunk := source.read(CHUNK_BYTES)) is None:
        time.sleep(0.02)
    return chunk


def _read_rest(start: bytes) -> bytes:
    data = bytearray(start)
    while chunk := _read_chunk(_source()):
        data += chunk
        if len(data) > MAX_BYTES:
            raise UsageError(
                f"The input is larger than the limit of {MAX_BYTES >> 20} MB: send a part of it,"
                " or put the file in the workspace and name it in the question."
            )
    return bytes(data)


def _text(data: bytes, country: str) -> str:
    try:
        found = read_text(data, country)
    except NotText as error:
        raise UsageError(f"The input {error}: send text, in UTF-8.") from None
    if found.is_ambiguous:
        raise UsageError("The input's encoding is ambiguous: send it in UTF-8.")
    if found.note:
        tell(f"In the input, {found.note}.", "yellow")
    return storable(found.text).replace("\r\n", "\n").rstrip()
