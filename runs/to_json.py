"""Turning state into the JSON that clients read."""

import base64
import dataclasses
import json
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import orjson
from langchain_core.messages import BaseMessage
from langgraph.types import Send
from pydantic import BaseModel

MASK = "**********"
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def simplify(value: object) -> object:
    """One step towards JSON, for a value that has no form there."""
    if isinstance(value, BaseMessage):
        extra = value.__pydantic_extra__
        return value.__dict__ | extra if extra else value.__dict__
    if hasattr(value, "get_secret_value"):
        return MASK
    if isinstance(value, BaseModel):
        return _dump(value)
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if isinstance(value, BaseException):
        return {"error": type(value).__name__, "message": str(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | set | frozenset | deque):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return _simplify_foreign(value)


def _dump(model: BaseModel) -> object:
    try:
        # A warning about a field's type would put its value in the log.
        return model.model_dump(warnings=False)
    except (TypeError, ValueError):
        # Pydantic turns the models in a set, or those that are keys, into dicts, and fails.
        fields = type(model).model_fields
        return {
            name: item for name, item in model if name not in fields or not fields[name].exclude
        }


def _simplify_foreign(value: object) -> object:
    """Pydantic 1 models, store items and NumPy's arrays have a method for it."""
    for method in ("dict", "tolist"):
        if callable(getattr(type(value), method, None)):
            with suppress(TypeError):
                return getattr(value, method)()
    return float(value) if isinstance(value, float) else str(value)


def dumps(value: object, default: Callable[[object], object] = simplify) -> bytes:
    """One line of JSON. A lone surrogate becomes U+FFFD."""
    try:
        return orjson.dumps(value, default, _OPTIONS)
    except orjson.JSONEncodeError:
        with suppress(RecursionError):
            return orjson.dumps(_mend(value, default), default, _OPTIONS)
        raise ValueError("A value holds itself, or is nested too deeply: keep it flat.") from None


def jsonable(value: Any) -> Any:
    """The value as a client would read it: dicts, lists and scalars."""
    return json.loads(dumps(value))


def as_text(value: object) -> str:
    """JSON for a text column."""
    return dumps(value).decode()


def _mend(value: object, default: Callable[[object], object]) -> object:
    """Replace what orjson refuses: lone surrogates, huge integers and compound keys."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, int) and abs(value) >= 2**63:
        return orjson.Fragment(str(value))
    if isinstance(value, dict):
        return {_mend(str(key), default): _mend(item, default) for key, item in value.items()}
    if type(value) is list or type(value) is tuple:
        return [_mend(item, default) for item in value]
    if dataclasses.is_dataclass(value):
        return _mend({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, default)
    try:
        return orjson.Fragment(orjson.dumps(value, option=_OPTIONS))
    except orjson.JSONEncodeError:
        return _mend(default(value), default)
