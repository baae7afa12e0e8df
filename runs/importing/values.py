"""Reading the values that LangGraph's serializer wrote, without running what they name.

LangGraph's own reader imports any module and calls any function that a value names, and hands back
bare data where it cannot. This one makes only LangGraph's safe types and the data classes that the
project has loaded, and says so when it meets anything else.
"""

from contextlib import suppress
from importlib import import_module
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import jsonplus
from langgraph.types import Send

from stepwell.errors import StepwellError
from stepwell.langgraph_internals import SAFE_MSGPACK_TYPES, DeltaSnapshot
from stepwell.runs.storage.values.classes import Classes
from stepwell.runs.storage.values.forms import forms_of

_STRICT = jsonplus.JsonPlusSerializer(allowed_msgpack_modules=None)


class PassedOver(StepwellError):
    """Why a thread is not imported."""


class ValueReader:
    """With `as_data`, an object whose class is missing becomes its fields."""

    def __init__(self, classes: Classes, *, as_data: bool) -> None:
        self.bytes_read = 0
        self._classes = classes
        self._as_data = as_data
        self._missing: list[str] = []

    def read(self, form: str, data: bytes | None) -> Any:
        self.bytes_read += len(data or b"")
        if form == "pickle":
            raise PassedOver("it holds a pickle, and loading one can run any code")
        if "+" in form:
            raise PassedOver("it is encrypted")
        if form != "msgpack":
            return _STRICT.loads_typed((form, data or b""))
        value = self._unpack(data or b"")
        if self._missing and not self._as_data:
            raise PassedOver(
                f"it holds a {self._missing[0]}, which cannot be made here: import that class in"
                " the graph's module, or keep only its fields with --as-data"
            )
        return value

    def _unpack(self, data: bytes) -> Any:
        return ormsgpack.unpackb(data, ext_hook=self._expand, option=ormsgpack.OPT_NON_STR_KEYS)

    def _expand(self, code: int, data: bytes) -> object:
        if code == jsonplus.EXT_DELTA_SNAPSHOT:
            return DeltaSnapshot(self._unpack(data))
        if code == jsonplus.EXT_NUMPY_ARRAY:
            import_module("numpy")  # Without it, the serializer would give None.
            return _STRICT.loads_typed(("msgpack", ormsgpack.packb(ormsgpack.Ext(code, data))))
        module, name, held, *_ = self._unpack(data)
        if kind := self._find(module, name):
            with suppress(Exception):
                return _make(code, kind, held)
        self._missing.append(f"{module}.{name}")
        return held

    def _find(self, module: str, name: str) -> object:
        if (module, name) in SAFE_MSGPACK_TYPES:
            # Python 3.13 alone has `pathlib._local`.
            return getattr(import_module(module.removesuffix("._local")), name)
        # The program that wrote it may have had the class in `__main__`, or inside another class.
        kind = self._classes.find(module, name) or self._classes.find_by_name(name)
        return kind if kind and forms_of(kind) else None


def _make(code: int, kind: Any, held: Any) -> object:
    match code:
        case jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG:
            return kind(held)
        case jsonplus.EXT_CONSTRUCTOR_POS_ARGS if kind is Send:
            return Send(**dict(zip(("node", "arg", "timeout"), held, strict=False)))
        case jsonplus.EXT_CONSTRUCTOR_POS_ARGS:
            return kind(*held)
        case jsonplus.EXT_METHOD_SINGLE_ARG:
            return kind.fromisoformat(held)
        case jsonplus.EXT_PYDANTIC_V1 | jsonplus.EXT_PYDANTIC_V2:
            with suppress(Exception):
                return kind(**held)
            is_old = code == jsonplus.EXT_PYDANTIC_V1
            return (kind.construct if is_old else kind.model_construct)(**held)
    return kind(**held)
