"""Large JSON texts, such as events and requests, as parts of their thread.

Each long string becomes the very part that the state has for it. What is left is cut into pieces
at places that its own bytes choose, so texts that share a stretch share its pieces.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

import orjson

from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.values.codec import DIGEST_BYTES, LONG_BYTES, Decoder, Encoder

LARGE_BYTES = 16 * 1024
"""A text of up to this size is stored as it is."""

_INLINE_BYTES = 1024
_MIN_PIECE, _MAX_PIECE, _WINDOW = 4096, 65536, 4096
_MIXER = 0x9E3779B97F4A7C15F39CC061
_CUT = re.compile(rb"\x5a[\x40-\x5f]")  # One place in 8,192.
_HOLE = b"\0"  # JSON has no such byte.


def _long_strings(text: bytes) -> Iterator[tuple[int, int]]:
    """Where each long string starts and ends, quotes included."""
    plain = text.replace(b"\\\\", b"..").replace(b'\\"', b"..") if b"\\" in text else text
    at = quotes = 0
    while (end := plain.find(b'"', at + LONG_BYTES)) > 0:
        start = plain.rfind(b'"', 0, end)
        quotes += plain.count(b'"', at, start + 1)
        if quotes % 2 and end - start > LONG_BYTES:
            yield start, end + 1
        at = end


def _piece_length(data: bytes, start: int) -> int:
    for at in range(start + _MIN_PIECE, min(start + _MAX_PIECE, len(data)), _WINDOW):
        # Each byte of the product depends on the dozen before it: a rolling hash at C's speed.
        window = data[at - 32 : at + _WINDOW + 1]
        mixed = (int.from_bytes(window, "little") * _MIXER).to_bytes(len(window) + 12, "little")
        if cut := _CUT.search(mixed, 32, len(window)):
            return at - 32 + cut.start() - start
    return _MAX_PIECE


def _digest(piece: bytes) -> bytes:
    return sha256(b"piece" + piece).digest()[:DIGEST_BYTES]


class Mentions:
    """The parts that some texts need, whether the thread has them or not."""

    def __init__(self) -> None:
        self.strings: dict[bytes, bytes] = {}
        self.pieces: dict[bytes, bytes] = {}

    def stored_form(self, digest: bytes) -> bytes:
        return self.strings.get(digest) or zlib.compress(self.pieces[digest], 1)


class TextPacker:
    """Packs the texts of one run, and mentions each part once."""

    def __init__(self) -> None:
        self.mentioned_bytes = 0
        """The size of what `take` would give."""

        self._mentions = Mentions()
        self._encoder = Encoder(str)
        self._strings: dict[bytes, bytes] = {}
        self._pieces: set[bytes] = set()
        self._lengths: dict[int, int] = {}

    def take(self) -> Mentions:
        mentions, self._mentions, self.mentioned_bytes = self._mentions, Mentions(), 0
        mentions.strings, self._encoder.fresh = self._encoder.fresh, {}
        return mentions

    def pack(self, text: bytes) -> bytes:
        """A count of levels, then the top level. Each level lists the pieces of the one below."""
        kept, at = [], 0
        for start, end in _long_strings(text):
            kept += [text[at:start], self._hole(text[start:end])]
            at = end
        data, levels = b"".join([*kept, text[at:]]), 0
        while len(data) > _INLINE_BYTES:
            data, levels = b"".join(self._cut(data)), levels + 1
        return bytes([levels]) + data

    def _hole(self, literal: bytes) -> bytes:
        key = sha256(literal).digest()
        if key not in self._strings:
            with suppress(orjson.JSONDecodeError):
                # A graph may bring JSON of its own, with other escapes than ours.
                if orjson.dumps(value := orjson.loads(literal)) == literal:
                    self._strings[key] = _HOLE + self._encoder.keep_string(value).hex().encode()
                    self.mentioned_bytes += len(literal)
        return self._strings.get(key, literal)

    def _cut(self, data: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(data):
            # A text mostly repeats the last one, and trying a known cut is quicker than finding it.
            head = hash(data[at : at + 256])
            piece = data[at : at + self._lengths.get(head, 0)]
            if (digest := _digest(piece)) not in self._pieces:
                piece = data[at : at + _piece_length(data, at)]
                digest = _digest(piece)
            at += len(piece)
            if at < len(data):
                self._lengths[head] = len(piece)
            if digest not in self._pieces:
                self._pieces.add(digest)
                self._mentions.pieces[digest] = piece
                self.mentioned_bytes += len(piece)
            yield digest


async def unpack_text(sql: Reader, thread: int, packed: bytes) -> bytes:
    decoder, data = Decoder(sql, thread), packed[1:]
    for _ in range(packed[0]):
        digests = [data[at : at + DIGEST_BYTES] for at in range(0, len(data), DIGEST_BYTES)]
        await decoder.read(list(set(digests)))
        data = b"".join(zlib.decompress(decoder.parts[digest]) for digest in digests)
    first, *rest = data.split(_HOLE)
    joined, width = [first], 2 * DIGEST_BYTES
    for stretch in rest:
        value = await Decoder(sql, thread).load_part(bytes.fromhex(stretch[:width].decode()))
        joined += [orjson.dumps(value), stretch[width:]]
    return b"".join(joined)
