"""The stored form of a value: MessagePack, with five extension types.

Messages, long strings and blocks of long lists are *parts*: a thread stores each once, under its
digest, and values refer to it. So a checkpoint costs what changed, whatever the thread's length.
Reading imports nothing and unpickles nothing. docs/storage.md specifies the format.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import partial, reduce
from hashlib import sha256
from typing import Any

import ormsgpack
from langchain_core import messages
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from ormsgpack import Ext
from pydantic import BaseModel

from stepwell.runs.errors import NotFound
from stepwell.runs.storage.database import Reader

PART, MESSAGE, BLOCKS, OBJECT, FOREIGN = range(1, 6)
BLOCK_ITEMS = 16
INLINE_BYTES = 256

_MESSAGES: dict[str, type[messages.BaseMessage]] = {
    "human": messages.HumanMessage,
    "ai": messages.AIMessage,
    "tool": messages.ToolMessage,
    "system": messages.SystemMessage,
}
_MESSAGE_TYPES = frozenset(_MESSAGES.values())
_SCALARS = frozenset({int, float, bool, type(None)})
_COLLECTIONS = (set, frozenset, deque)
_LANGGRAPH = JsonPlusSerializer(allowed_msgpack_modules=None)
_OPTIONS = (
    ormsgpack.OPT_NON_STR_KEYS
    | ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_UUID
    | ormsgpack.OPT_REPLACE_SURROGATES
)
_unpack = partial(ormsgpack.unpackb, option=ormsgpack.OPT_NON_STR_KEYS)


class Encoder:
    """Encodes the values of one thread, and collects the parts that it does not have yet."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self.known: set[bytes] = set()
        self.fresh: dict[bytes, bytes] = {}
        self._blocks: dict[bytes, Ext] = {}
        self._redact = redact

    def forget(self) -> None:
        """Take no part for stored any longer, because some have been deleted."""
        self.known.clear()
        self._blocks.clear()

    def encode(self, value: Any) -> bytes:
        return self._pack(self._shape(value))

    def encode_apart(self, value: Any) -> bytes:
        """Encode a value that later rows will repeat, as a reference if it is large."""
        data = self.encode(value)
        return data if len(data) <= INLINE_BYTES else self._pack(self._keep(PART, data))

    def _pack(self, value: Any) -> bytes:
        return ormsgpack.packb(value, default=self._convert, option=_OPTIONS)

    def _pack_whole(self, value: Any) -> bytes:
        """Pack with no reference to a part, so that a reader need not search it for any."""
        return ormsgpack.packb(value, self._convert_whole, _OPTIONS)

    def _keep(self, code: int, data: bytes) -> Ext:
        digest = sha256(data).digest()[:16]
        if digest not in self.known:
            self.known.add(digest)
            self.fresh[digest] = data
        return Ext(code, digest)

    def _shape(self, value: Any) -> Any:
        kind = type(value)
        if kind in _MESSAGE_TYPES:
            # Packed afresh each time: a node may change a message in place.
            fields = (value.__dict__, value.__pydantic_extra__ or None)
            return self._keep(MESSAGE, self._pack_whole(fields))
        if kind is str:
            return value if len(value) <= INLINE_BYTES else self._keep(PART, self._pack(value))
        if kind is dict:
            return {k: v if type(v) in _SCALARS else self._shape(v) for k, v in value.items()}
        if kind is list or kind is tuple:
            return self._shape_list(value)
        return value

    def _shape_item(self, item: Any) -> Any:
        shaped = self._shape(item)
        if type(shaped) is dict and len(data := self._pack(shaped)) > INLINE_BYTES:
            return self._keep(PART, data)
        return shaped

    def _shape_list(self, items: Sequence[Any]) -> Any:
        """A tree of full blocks. Appending to the list leaves the earlier blocks as they are."""
        size = BLOCK_ITEMS**2 if items and type(items[0]) in _SCALARS else BLOCK_ITEMS
        full = len(items) // size * size
        rest = [self._shape_item(item) for item in items[full:]]
        if not full:
            return rest
        blocks = [self._block(items[start : start + size]) for start in range(0, full, size)]
        return Ext(BLOCKS, self._pack((self._shape_list(blocks), rest)))

    def _block(self, items: Sequence[Any]) -> Ext:
        if not _MESSAGE_TYPES.issuperset(map(type, items)):
            return self._keep(PART, self._pack([self._shape_item(item) for item in items]))
        # Each step stores the whole conversation. Recognising it a block at a time is far quicker.
        look = sha256(
            self._pack_whole([(m.__dict__, m.__pydantic_extra__) for m in items])
        ).digest()
        if look not in self._blocks:
            self._blocks[look] = self._keep(PART, self._pack([self._shape(m) for m in items]))
        return self._blocks[look]

    def _convert(self, value: Any) -> Any:
        if type(value) in _MESSAGE_TYPES:
            return self._shape(value)
        return self._convert_object(value, self.encode)

    def _convert_whole(self, value: Any) -> Any:
        return self._convert_object(value, self._pack_whole)

    def _convert_object(self, value: Any, pack: Callable[[Any], bytes]) -> Any:
        if isinstance(value, BaseException):
            return self._redact(repr(value))
        fields = _fields(value)
        if fields is None:
            return Ext(FOREIGN, ormsgpack.packb(_LANGGRAPH.dumps_typed(value)))
        return Ext(OBJECT, pack((type(value).__module__, type(value).__qualname__, fields)))


def _fields(value: Any) -> dict[str, Any] | None:
    """What `_rebuild` needs, for the kinds of object that it can make."""
    if isinstance(value, Enum):
        return {"value": value.value}
    if isinstance(value, int):
        return {"value": hex(value)}
    if type(value) in _COLLECTIONS:
        return {"value": list(value)}
    if isinstance(value, Send):
        return {"node": value.node, "arg": value.arg, "timeout": value.timeout}
    if isinstance(value, BaseModel):
        held = {name: getattr(value, name) for name in type(value).model_fields}
        return held | (value.model_extra or {})
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # LangGraph's serializer explains that transcript channels need a checkpointer of their own.
    if hasattr(value, "_asdict") and not type(value).__name__.startswith("_Transcript"):
        return dict(value._asdict())
    return None


def _rebuild(module: str, name: str, fields: dict[str, Any]) -> Any:
    """Make an object of a data class that the program has loaded, or else return its fields."""
    kind: Any = reduce(
        lambda scope, part: getattr(scope, "__dict__", {}).get(part),
        name.split("."),
        sys.modules.get(module),
    )
    if not isinstance(kind, type):
        return fields
    try:
        return _construct(kind, fields)
    except (TypeError, ValueError):
        return fields


def _construct(kind: Any, fields: dict[str, Any]) -> Any:
    if kind is int:
        return int(fields["value"], 16)
    if issubclass(kind, Enum) or kind in _COLLECTIONS:
        return kind(fields["value"])
    if issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if kind is Send or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return kind(**fields)
    if not dataclasses.is_dataclass(kind):
        return fields
    late = {field.name for field in dataclasses.fields(kind) if not field.init}
    made = kind(**{key: value for key, value in fields.items() if key not in late})  # type: ignore[operator]
    for key in late & fields.keys():
        object.__setattr__(made, key, fields[key])
    return made


def _message(fields: dict[str, Any], extra: dict[str, Any] | None) -> messages.BaseMessage:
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

    def __init__(self, sql: Reader, thread: int) -> None:
        self.parts: dict[bytes, bytes] = {}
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
            await self._read(missing)
            values = [self.parts[digest] for digest in missing if wanted[digest] == PART]
            wanted.clear()

    async def _read(self, digests: list[bytes]) -> None:
        query = "SELECT digest, data FROM parts WHERE thread = ? AND digest IN ?"
        for start in range(0, len(digests), 512):
            some = digests[start : start + 512]
            rows = await self._sql.all(query, self._thread, some)
            if len(rows) < len(some):
                raise NotFound("That state has been deleted.")
            self.parts.update((row["digest"], row["data"]) for row in rows)

    def decode(self, data: bytes) -> Any:
        return _unpack(data, ext_hook=self._expand)

    async def load(self, data: bytes | None) -> Any:
        if data is None:
            return None
        await self.fetch([data])
        return self.decode(data)

    def _expand(self, code: int, data: bytes) -> Any:
        if code == MESSAGE:
            return _message(*self.decode(self.parts[data]))
        if code == PART:
            return self.decode(self.parts[data])
        if code == BLOCKS:
            blocks, rest = self.decode(data)
            return [item for block in blocks for item in block] + rest
        if code == OBJECT:
            return _rebuild(*self.decode(data))
        return _LANGGRAPH.loads_typed(tuple(_unpack(data)))
