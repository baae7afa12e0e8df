"""The stored form of a thread's values.

Messages, long strings and blocks of long lists are *parts*: a thread stores each once, under its
digest, and values refer to it. So a checkpoint costs what changed, whatever the thread's length.
Reading imports nothing and unpickles nothing. `packing.py` specifies the format.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

import ormsgpack
from langchain_core import messages
from ormsgpack import Ext

from stepwell.errors import StepwellError
from stepwell.runs.errors import NotFound
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.values import forms
from stepwell.runs.storage.values.classes import Classes
from stepwell.runs.storage.values.packing import (
    BLOCKS,
    FOREIGN,
    INSTANCE,
    LANGGRAPH,
    LONG_MESSAGE,
    MERGED,
    MESSAGE,
    OBJECT,
    PAIRS,
    PART,
    SCALARS,
    SLICES,
    TUPLE,
    Packer,
    is_unicode,
    unpack,
)
from stepwell.runs.storage.values.recent import RecentParts
from stepwell.runs.to_json import jsonable

BLOCK_ITEMS = 16
INLINE_BYTES = 256
LONG_BYTES = 4096
"""A string this long is a part even inside a message, and so is a dict this large."""

SLICE_LENGTH = 64 * 1024
BLOCK_KEYS = 128
DIGEST_BYTES = 16
DIGESTS_A_QUERY = 512

_MESSAGE_TYPES: frozenset[type[messages.BaseMessage]] = frozenset(
    {messages.HumanMessage, messages.AIMessage, messages.ToolMessage, messages.SystemMessage}
)
_MESSAGES = {
    kind.model_fields["type"].default: (kind, set(kind.model_fields)) for kind in _MESSAGE_TYPES
}
_ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS
_new, _assign = object.__new__, object.__setattr__

# From the digest of messages to that of their part. It outlasts a run, and takes 3 MB at most.
_part_of: dict[bytes, bytes] = {}
_MOST_RECOGNISED = 16_384
_recent = RecentParts()
# Fewer parts take one quick query, and short threads so leave nothing in memory.
_MANY_PARTS = 32


class UnstorableValue(StepwellError):
    """The state holds something that is not data, such as an open file."""


class Encoder(Packer):
    """Encodes the values of one thread, and collects the parts that it does not have yet."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(redact)
        self.known: set[bytes] = set()
        self.fresh: dict[bytes, bytes] = {}
        self._pack_whole = Packer(redact).pack_quickly

    def forget(self) -> None:
        """Take no part for stored any longer, because some have been deleted."""
        self.known.clear()

    def encode(self, value: object) -> bytes:
        return self._pack(self._shape(value))

    def encode_writes(self, writes: Iterable[tuple[str, object]]) -> bytes:
        pairs = [ormsgpack.Fragment(self._encode_for(name, [name, v])) for name, v in writes]
        return self._pack(pairs)

    def encode_channel(self, name: str, value: object) -> bytes:
        """Encode a value that later rows will repeat, as a reference if it is large."""
        data = self._encode_for(name, value)
        return data if len(data) <= INLINE_BYTES else self._pack(self._keep(PART, data))

    def encode_output(self, output: object) -> bytes:
        """Encode a graph's output for clients. An untracked channel may put anything in it."""
        try:
            return self.encode_channel("output", output)
        except UnstorableValue:
            return self.encode_channel("output", jsonable(output))

    def _encode_for(self, channel: str, value: object) -> bytes:
        try:
            return self.encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            is_deep = isinstance(error, RecursionError)
            cause = "It holds itself, or is nested too deeply" if is_deep else error
            raise UnstorableValue(
                f"The value of {channel!r} cannot be stored ({cause}): keep only data in the state,"
                " and pass clients, files and functions in the context."
            ) from error

    def keep_string(self, text: str) -> bytes:
        """The digest of the part that stands for a long string."""
        return self._add(self._pack(self._sliced(text)))

    def _add(self, data: bytes) -> bytes:
        digest = sha256(data).digest()[:DIGEST_BYTES]
        if digest not in self.known:
            self.known.add(digest)
            self.fresh[digest] = data
        return digest

    def _keep(self, code: int, data: bytes) -> Ext:
        return Ext(code, self._add(data))

    def _sliced(self, whole: str | bytes) -> object:
        """No row is large, and appending leaves the earlier slices as they are."""
        if len(whole) <= SLICE_LENGTH:
            return whole
        slices = (whole[at : at + SLICE_LENGTH] for at in range(0, len(whole), SLICE_LENGTH))
        return Ext(SLICES, self._pack([self._keep(PART, self._pack(each)) for each in slices]))

    def _shape(self, value: Any) -> object:
        kind = type(value)
        if kind in _MESSAGE_TYPES:
            # Packed afresh each time: a node may change a message in place.
            fields = [value.__dict__, value.__pydantic_extra__ or None]
            if len(data := self._pack_whole(fields)) <= LONG_BYTES:
                return self._keep(MESSAGE, data)
            return self._long_message(data)
        if kind is str or kind is bytes:
            if kind is str and not (value.isascii() or is_unicode(value)):
                return self._shape_object(value)
            if len(value) <= INLINE_BYTES:
                return value
            return self._keep(PART, self._pack(self._sliced(value)))
        return super()._shape(value)

    def _long_message(self, data: bytes) -> Ext:
        """Its long strings are parts of their own, which the request and the events share."""
        return self._recognised(
            data, lambda: Ext(LONG_MESSAGE, self.encode(unpack(data, ext_hook=Ext)))
        )

    def _recognised(self, packed: bytes, shape: Callable[[], object]) -> Ext:
        """The part for messages, which are shaped only if the thread does not have them yet."""
        key = sha256(packed).digest()
        if (digest := _part_of.get(key, b"")) not in self.known:
            if len(_part_of) >= _MOST_RECOGNISED:
                _part_of.clear()
            digest = _part_of[key] = self._add(self._pack(shape()))
        return Ext(PART, digest)

    def _shape_dict(self, value: dict[object, object]) -> object:
        if len(value) > 4 * BLOCK_KEYS:
            blocks = [Packer._shape_dict(self, block) for block in _blocks_of(value)]
            parts = [self._keep(PART, self._pack(block)) for block in blocks]
            shaped: object = Ext(MERGED, self._pack(self._shape_list(parts)))
        else:
            shaped = super()._shape_dict(value)
        return shaped if len(data := self._pack(shaped)) <= LONG_BYTES else self._keep(PART, data)

    def _shape_item(self, item: Any) -> object:
        is_record = type(item) is dict and len(item) < BLOCK_KEYS
        shaped = Packer._shape_dict(self, item) if is_record else self._shape(item)
        if type(shaped) is dict and len(data := self._pack(shaped)) > INLINE_BYTES:
            return self._keep(PART, data)
        return shaped

    def _shape_list(self, items: Sequence[object]) -> object:
        """A tree of full blocks. Appending to the list leaves the earlier blocks as they are."""
        size = BLOCK_ITEMS**2 if items and type(items[0]) in SCALARS else BLOCK_ITEMS
        full = len(items) // size * size
        rest = [self._shape_item(item) for item in items[full:]]
        if not full:
            return rest
        blocks = [self._block(items[start : start + size]) for start in range(0, full, size)]
        return Ext(BLOCKS, self._pack([self._shape_list(blocks), rest]))

    def _block(self, items: Sequence[Any]) -> Ext:
        if not _MESSAGE_TYPES.issuperset(map(type, items)):
            return self._keep(PART, self._pack([self._shape_item(item) for item in items]))
        # Each step stores the whole conversation. Recognising it a block at a time is far quicker.
        fields = [[m.__dict__, m.__pydantic_extra__] for m in items]
        return self._recognised(self._pack_whole(fields), lambda: [self._shape(m) for m in items])


def _blocks_of(whole: dict[object, object]) -> Iterator[dict[object, object]]:
    """The keys choose where a block ends, so a dict that is merged into another keeps its own."""
    block: dict[object, object] = {}
    for key, item in whole.items():
        block[key] = item
        if zlib.crc32(ascii(key).encode()) % BLOCK_KEYS == 0 or len(block) >= 8 * BLOCK_KEYS:
            yield block
            block = {}
    yield block


def _message(fields: forms.Fields, extra: forms.Fields | None) -> messages.BaseMessage:
    kind, names = _MESSAGES[fields["type"]]
    if fields.keys() != names:
        return kind.model_construct(**fields, **extra or {})
    # The fields were valid when they were stored, and validating costs ten times as much.
    message = _new(kind)
    _assign(message, "__dict__", fields)
    _assign(message, "__pydantic_extra__", extra or {})
    _assign(message, "__pydantic_private__", None)
    _assign(message, "__pydantic_fields_set__", names.copy())
    return message


class Decoder:
    """Decodes the values of one thread, once `fetch` has read their parts."""

    def __init__(self, sql: Reader, thread: int, classes: Classes | None = None) -> None:
        self.parts: dict[bytes, bytes] = {}
        self.decoded_bytes = 0
        self._classes = classes or Classes()
        self._sql = sql
        self._thread = thread

    async def fetch(self, values: Iterable[bytes]) -> None:
        wanted: dict[bytes, int] = {}

        def note(code: int, data: bytes) -> None:
            if code in (PART, MESSAGE):
                wanted[data] = code
            elif code != FOREIGN:
                unpack(data, ext_hook=note)

        while True:
            for value in values:
                unpack(value, ext_hook=note)
            missing = [digest for digest in wanted if digest not in self.parts]
            if not missing:
                return
            await (self._recall if len(missing) >= _MANY_PARTS else self.read)(missing)
            values = [self.parts[digest] for digest in missing if wanted[digest] == PART]
            wanted.clear()

    async def _recall(self, digests: list[bytes]) -> None:
        self.parts |= (found := _recent.find(digests))
        if len(found) < len(digests):
            await self.read(rest := [digest for digest in digests if digest not in found])
            _recent.keep({digest: self.parts[digest] for digest in rest})

    async def read(self, digests: list[bytes]) -> None:
        query = "SELECT digest, data FROM parts WHERE thread = ? AND digest IN ?"
        for start in range(0, len(digests), DIGESTS_A_QUERY):
            some = digests[start : start + DIGESTS_A_QUERY]
            rows = await self._sql.all(query, self._thread, some)
            if len(rows) < len(some):
                raise NotFound("That state has been deleted.")
            self.parts.update((row["digest"], row["data"]) for row in rows)

    def decode(self, data: bytes) -> Any:
        self.decoded_bytes += len(data)
        return unpack(data, ext_hook=self._expand)

    async def load(self, data: bytes | None) -> Any:
        if data is None:
            return None
        await self.fetch([data])
        return self.decode(data)

    async def load_part(self, digest: bytes) -> Any:
        return await self.load(ormsgpack.packb(Ext(PART, digest)))

    def _expand(self, code: int, data: bytes) -> object:
        if code == MESSAGE:
            self.decoded_bytes += len(part := self.parts[data])
            return _message(*ormsgpack.unpackb(part, ext_hook=self._expand, option=_ANY_KEYS))
        if code == PART:
            return self.decode(self.parts[data])
        if code == BLOCKS:
            blocks, rest = self.decode(data)
            return [item for block in blocks for item in block] + rest
        if code == LONG_MESSAGE:
            return _message(*self.decode(data))
        if code == SLICES:
            slices = self.decode(data)
            return slices[0][:0].join(slices)
        if code == MERGED:
            return {key: item for block in self.decode(data) for key, item in block.items()}
        return self._expand_object(code, data)

    def _expand_object(self, code: int, data: bytes) -> object:
        if code == TUPLE:
            return tuple(self.decode(data))
        if code == PAIRS:
            keys, values = self.decode(data)
            return dict(zip(map(forms.hashable, keys), values, strict=True))
        if code == INSTANCE:
            form, module, name, held = self.decode(data)
            return forms.rebuild(form, self._classes.find(module, name), held)
        if code == OBJECT:
            module, name, fields = self.decode(data)
            return forms.rebuild_first_format(self._classes.find(module, name), fields)
        return LANGGRAPH.loads_typed(tuple(unpack(data)))
