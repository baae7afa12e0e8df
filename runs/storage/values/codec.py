"""The stored form of a value: MessagePack, with extension types for all that it would change.

Messages, long strings and blocks of long lists are *parts*: a thread stores each once, under its
digest, and values refer to it. So a checkpoint costs what changed, whatever the thread's length.
Reading imports nothing and unpickles nothing. docs/storage.md specifies the format.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import ormsgpack
from langchain_core import messages
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from ormsgpack import Ext

from stepwell.errors import StepwellError
from stepwell.runs.errors import NotFound
from stepwell.runs.storage.database import Reader
from stepwell.runs.storage.values import forms
from stepwell.runs.storage.values.classes import Classes, name_of
from stepwell.runs.to_json import jsonable

# OBJECT is written no more. The codes after FOREIGN belong to format 2.
PART, MESSAGE, BLOCKS, OBJECT, FOREIGN, TUPLE, PAIRS, INSTANCE = range(1, 9)
LONG_MESSAGE, SLICES, MERGED = range(9, 12)
BLOCK_ITEMS = 16
INLINE_BYTES = 256
LONG_BYTES = 4096
"""A string this long is a part even inside a message, and so is a dict this large."""

SLICE_LENGTH = 64 * 1024
BLOCK_KEYS = 128
DIGEST_BYTES = 16
DIGESTS_A_QUERY = 512

_MESSAGES: dict[str, type[messages.BaseMessage]] = {
    "human": messages.HumanMessage,
    "ai": messages.AIMessage,
    "tool": messages.ToolMessage,
    "system": messages.SystemMessage,
}
_MESSAGE_TYPES = frozenset(_MESSAGES.values())
_SCALARS = frozenset({int, float, bool, type(None)})
_NATIVE = _SCALARS | {bytes, Ext}
# Format 1 left secrets to LangGraph's serializer, which unwraps those that it may not build.
_LANGGRAPH = JsonPlusSerializer(
    allowed_msgpack_modules=[
        (module, name)
        for module in ("pydantic.types", "pydantic.v1.types")
        for name in ("Secret", "SecretStr", "SecretBytes")
    ]
)
_OPTIONS = (
    ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
    | ormsgpack.OPT_REPLACE_SURROGATES
)
_unpack = partial(ormsgpack.unpackb, option=ormsgpack.OPT_NON_STR_KEYS)

# From the digest of messages to that of their part. It outlasts a run, and takes 3 MB at most.
_part_of: dict[bytes, bytes] = {}
_MOST_RECOGNISED = 16_384


class UnstorableValue(StepwellError):
    """The state holds something that is not data, such as an open file."""


class _Packer:
    """Packs a value with no reference to a part, so that a reader need not search it for any."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._is_trial = False

    def pack_quickly(self, value: object) -> bytes:
        """Skip the walk through the value, unless the packer meets a key that is not a string."""
        try:
            return self._pack(value)
        except ormsgpack.MsgpackEncodeError:
            return self._pack(self._shape(value))

    def _pack(self, value: object) -> bytes:
        return ormsgpack.packb(value, self._shape_object, _OPTIONS)

    def _shape(self, value: Any) -> object:
        """The value in the types that MessagePack gives back unchanged."""
        kind = type(value)
        if kind is dict:
            return self._shape_dict(value)
        if kind is list:
            return self._shape_list(value)
        return value if kind is str or kind in _NATIVE else self._shape_object(value)

    def _shape_list(self, items: Sequence[object]) -> object:
        return [self._shape(item) for item in items]

    def _shape_dict(self, value: dict[object, object]) -> object:
        for key in value:
            if type(key) is not str or not (key.isascii() or _is_unicode(key)):
                return Ext(PAIRS, self._pack(self._shape([list(value), list(value.values())])))
        return {k: v if type(v) in _SCALARS else self._shape(v) for k, v in value.items()}

    def _shape_object(self, value: object) -> object:
        kind: type = type(value)
        if type(value) is tuple:
            return Ext(TUPLE, self._pack(self._shape_list(value)))
        if isinstance(value, BaseException):
            return self._redact(repr(value))
        if fitting := forms.forms_of(kind):
            return self._shape_as(fitting[0], value)
        return Ext(FOREIGN, ormsgpack.packb(_LANGGRAPH.dumps_typed(value)))

    def _shape_as(self, name: str, value: object) -> Ext:
        form = forms.FORMS[name]
        try:
            data = self._shape(form.take(value, self._storable))
        except (TypeError, ValueError):
            if form.otherwise is None:
                raise
            return self._shape_as(form.otherwise, value)
        return Ext(INSTANCE, self._pack([name, *name_of(type(value)), data]))

    def _storable(self, attributes: forms.Fields) -> forms.Fields:
        if attributes and self._is_trial:
            # Such attributes often lead back to their owner, or along a chain of its siblings.
            raise _TooDeep
        return {name: value for name, value in attributes.items() if self._can_store(value)}

    def _can_store(self, value: object) -> bool:
        trial = _Packer(self._redact)
        trial._is_trial = True
        try:
            trial._pack(trial._shape(value))
        except (TypeError, ValueError, RecursionError, _TooDeep):
            return False
        return True


def pack_whole(value: object, redact: Callable[[str], str]) -> bytes:
    """A value that belongs to no thread. Any `Decoder` reads it."""
    return _Packer(redact).pack_quickly(value)


class _TooDeep(Exception):
    pass


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


class Encoder(_Packer):
    """Encodes the values of one thread, and collects the parts that it does not have yet."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__(redact)
        self.known: set[bytes] = set()
        self.fresh: dict[bytes, bytes] = {}
        self._pack_whole = _Packer(redact).pack_quickly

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
            if kind is str and not (value.isascii() or _is_unicode(value)):
                return self._shape_object(value)
            if len(value) <= INLINE_BYTES:
                return value
            return self._keep(PART, self._pack(self._sliced(value)))
        return super()._shape(value)

    def _long_message(self, data: bytes) -> Ext:
        """Its long strings are parts of their own, which the request and the events share."""
        return self._recognised(
            data, lambda: Ext(LONG_MESSAGE, self.encode(_unpack(data, ext_hook=Ext)))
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
            blocks = [_Packer._shape_dict(self, block) for block in _blocks_of(value)]
            parts = [self._keep(PART, self._pack(block)) for block in blocks]
            shaped: object = Ext(MERGED, self._pack(self._shape_list(parts)))
        else:
            shaped = super()._shape_dict(value)
        return shaped if len(data := self._pack(shaped)) <= LONG_BYTES else self._keep(PART, data)

    def _shape_item(self, item: Any) -> object:
        is_record = type(item) is dict and len(item) < BLOCK_KEYS
        shaped = _Packer._shape_dict(self, item) if is_record else self._shape(item)
        if type(shaped) is dict and len(data := self._pack(shaped)) > INLINE_BYTES:
            return self._keep(PART, data)
        return shaped

    def _shape_list(self, items: Sequence[object]) -> object:
        """A tree of full blocks. Appending to the list leaves the earlier blocks as they are."""
        size = BLOCK_ITEMS**2 if items and type(items[0]) in _SCALARS else BLOCK_ITEMS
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
    kind = _MESSAGES[fields["type"]]
    if fields.keys() != kind.__pydantic_fields__.keys():
        return kind.model_construct(**fields, **extra or {})
    # The fields were valid when they were stored, and validating costs five times as much.
    message = kind.__new__(kind)
    state = {"__dict__": fields, "__pydantic_extra__": extra or {}, "__pydantic_private__": None}
    message.__setstate__(state | {"__pydantic_fields_set__": set(fields)})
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
                _unpack(data, ext_hook=note)

        while True:
            for value in values:
                _unpack(value, ext_hook=note)
            missing = [digest for digest in wanted if digest not in self.parts]
            if not missing:
                return
            await self.read(missing)
            values = [self.parts[digest] for digest in missing if wanted[digest] == PART]
            wanted.clear()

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
        return _unpack(data, ext_hook=self._expand)

    async def load(self, data: bytes | None) -> Any:
        if data is None:
            return None
        await self.fetch([data])
        return self.decode(data)

    async def load_part(self, digest: bytes) -> Any:
        return await self.load(ormsgpack.packb(Ext(PART, digest)))

    def _expand(self, code: int, data: bytes) -> object:
        if code == MESSAGE:
            return _message(*self.decode(self.parts[data]))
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
        return _LANGGRAPH.loads_typed(tuple(_unpack(data)))
