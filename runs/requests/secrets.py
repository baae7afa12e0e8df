"""JSON has no secrets, so what a client sends for a field that is declared as one is wrapped here.

LangGraph keeps input as it came, and the state would show it to every later reader.
"""

import dataclasses
from contextlib import suppress
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, SecretBytes, SecretStr
from typing_extensions import is_typeddict


def with_secrets(value: object, hint: object) -> object:
    """The value, with each string that the hint declares a secret made one."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return with_secrets(value, arguments[0])
    if origin in (Union, UnionType):
        choices = [choice for choice in arguments if choice is not NoneType]
        return with_secrets(value, choices[0]) if len(choices) == 1 else value
    if type(value) is str and hint in (SecretStr, SecretBytes):
        return SecretStr(value) if hint is SecretStr else SecretBytes(value.encode())
    if type(value) is list and origin is list and arguments:
        return [with_secrets(item, arguments[0]) for item in value]
    if type(value) is dict and origin is dict and arguments:
        return {key: with_secrets(item, arguments[-1]) for key, item in value.items()}
    if type(value) is dict and isinstance(hint, type) and (fields := _fields(hint)):
        return {key: with_secrets(item, fields.get(key)) for key, item in value.items()}
    return value


@lru_cache(maxsize=256)
def _fields(kind: type) -> dict[str, object]:
    if issubclass(kind, BaseModel):
        declared = kind.model_fields.items()
        return {key: f.annotation for name, f in declared for key in (name, f.alias or name)}
    if dataclasses.is_dataclass(kind) or is_typeddict(kind):
        with suppress(NameError):
            return get_type_hints(kind)
    return {}
