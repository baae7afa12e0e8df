"""MessagePack, with extension types for all that it would change.

A digest is the first 16 bytes of the SHA-256 of a part's data.

     1 PART          a digest: the value in that part
     2 MESSAGE       a digest: a message, whose part is [fields, extra fields] and names no other
     3 BLOCKS        [blocks, rest]: the lists in `blocks`, joined, and then `rest`
     4 OBJECT        [module, class, fields]: an object of format 1
     5 FOREIGN       [type, bytes], as LangGraph's serializer writes one of its safe types
     6 TUPLE         a list
     7 PAIRS         [keys, values]: a dict with a key that is not a string
     8 INSTANCE      [form, module, class, data]: an object, as `forms.py` takes it apart
     9 LONG_MESSAGE  [fields, extra fields]: a message of over 4 kB, whose long strings are parts
    10 SLICES        a list: a string or bytes, in slices of 65,536
    11 MERGED        a list of dicts: one large dict
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from ormsgpack import Ext

from stepwell.runs.storage.values import forms
from stepwell.runs.storage.values.classes import name_of

# OBJECT is written no more. The codes after FOREIGN belong to format 2.
PART, MESSAGE, BLOCKS, OBJECT, FOREIGN, TUPLE, PAIRS, INSTANCE = range(1, 9)
LONG_MESSAGE, SLICES, MERGED = range(9, 12)

SCALARS = frozenset({int, float, bool, type(None)})
_NATIVE = SCALARS | {bytes, Ext}
# Format 1 left secrets to LangGraph's serializer, which unwraps those that it may not build.
LANGGRAPH = JsonPlusSerializer(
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
unpack = partial(ormsgpack.unpackb, option=ormsgpack.OPT_NON_STR_KEYS)


class Packer:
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
            if type(key) is not str or not (key.isascii() or is_unicode(key)):
                return Ext(PAIRS, self._pack(self._shape([list(value), list(value.values())])))
        return {k: v if type(v) in SCALARS else self._shape(v) for k, v in value.items()}

    def _shape_object(self, value: object) -> object:
        kind: type = type(value)
        if type(value) is tuple:
            return Ext(TUPLE, self._pack(self._shape_list(value)))
        if isinstance(value, BaseException):
            return self._redact(repr(value))
        if fitting := forms.forms_of(kind):
            return self._shape_as(fitting[0], value)
        return Ext(FOREIGN, ormsgpack.packb(LANGGRAPH.dumps_typed(value)))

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
        trial = Packer(self._redact)
        trial._is_trial = True
        try:
            trial._pack(trial._shape(value))
        except (TypeError, ValueError, RecursionError, _TooDeep):
            return False
        return True


def pack_whole(value: object, redact: Callable[[str], str]) -> bytes:
    """A value that belongs to no thread. Any `Decoder` reads it."""
    return Packer(redact).pack_quickly(value)


class _TooDeep(Exception):
    pass


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
