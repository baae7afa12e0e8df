"""What a file is, by its content: people rename files, and programs export under wrong names."""

import io
import re
import zipfile
from pathlib import PurePath

from stepwell.tools.workspace.documents.document import (
    MAX_UNPACKED_BYTES,
    Unreadable,
    damaged,
    encrypted,
)

NAMES = {
    "pdf": "a PDF",
    "docx": "a Word document",
    "doc": "a Word document",
    "xlsx": "a workbook",
    "xls": "a workbook",
    "xlsb": "a workbook",
    "ods": "a workbook",
    "pptx": "a presentation",
    "ppt": "a presentation",
}
ALIASES = {"docm": "docx", "xlsm": "xlsx", "pptm": "pptx"}
# Beside the documents. An ending that some text format also has, such as svg or ts, is left out.
BINARY_ENDING = re.compile(
    r"\.(png|jpe?g|gif|webp|bmp|tiff?|avif|heic|ico|psd|mp[34]|wav|flac|ogg|m4a|mov|avi|mkv|webm"
    r"|zip|tar|t?gz|bz2|xz|7z|rar|od[tp]|epub|parquet|sqlite3?|exe|dll|[ot]tf|woff2?)",
    re.I,
)
HEAD_BYTES = 1024
ZIP = b"PK\x03\x04"
COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
PDF = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-\d")
IMAGE = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|.{4}ftypavif", re.S
)
MANIFEST = "META-INF/manifest.xml"
PARTS = {"word/": "docx", "ppt/": "pptx", "xl/workbook.bin": "xlsb", "xl/": "xlsx"}
STREAMS = {"worddocument": "doc", "powerpoint document": "ppt", "workbook": "xls", "book": "xls"}


def claimed_by(name: str) -> str:
    """The kind of document that the name's ending promises, if any."""
    ending = PurePath(name).suffix[1:].lower()
    return ending if ending in NAMES else ALIASES.get(ending, "")


def is_image(head: bytes) -> bool:
    return bool(IMAGE.match(head))


def is_document(name: str, head: bytes) -> bool:
    """Whether the file is for the parsers to judge. Its first bytes are enough."""
    return bool(claimed_by(name) or head.startswith((ZIP, COMPOUND)) or PDF.match(head))


def kind_of(name: str, data: bytes) -> str:
    """One of `NAMES`, or nothing for what may be text."""
    claimed = claimed_by(name)
    if data.startswith(ZIP):
        return _zipped_kind(data, claimed)
    if data.startswith(COMPOUND):
        return _compound_kind(data, claimed)
    # Readers forgive what a web server or a mail program put before a PDF.
    return "pdf" if PDF.match(data) or (claimed == "pdf" and b"%PDF-" in data[:HEAD_BYTES]) else ""


def _zipped_kind(data: bytes, claimed: str) -> str:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise damaged(NAMES.get(claimed, "a document or an archive")) from None
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"expands past the limit of {MAX_UNPACKED_BYTES >> 20} MB.")
    names = [name.lower().replace("\\", "/") for name in archive.namelist()]
    for start, kind in PARTS.items():
        if any(name.startswith(start) for name in names):
            return kind
    if b"opendocument.spreadsheet" in data[:HEAD_BYTES] or claimed == "ods":
        if MANIFEST in archive.namelist() and b"encryption-data" in archive.read(MANIFEST):
            raise encrypted()
        return "ods"
    if "content.xml" in names:
        raise Unreadable("is an OpenDocument file: ask for it as DOCX, PPTX or PDF.")
    raise Unreadable("is not a text file or a document, but a ZIP archive.")


def _compound_kind(data: bytes, claimed: str) -> str:
    from xlrd.compdoc import CompDoc

    try:
        entries = CompDoc(data, logfile=io.StringIO()).dirlist
    except Exception:
        # The parser that the name points to may be more forgiving.
        if claimed in STREAMS.values():
            return claimed
        raise damaged(NAMES.get(claimed, "an Office file")) from None
    # Only the top level: a document can hold a workbook, and a workbook a document.
    names = {entries[child].name.lower() for child in entries[0].children}
    if "encryptedpackage" in names:
        raise encrypted()
    for stream, kind in STREAMS.items():
        if stream in names:
            return kind
    raise Unreadable("is not a text file, or a Word, Excel or PowerPoint file that can be read.")
