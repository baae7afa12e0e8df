"""A person whom the project's `authenticate` has recognised."""

import json
import re
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from hashlib import sha256
from typing import Any, Self

from pydantic import BaseModel, SecretStr

from stepwell.runs.records import Json
from stepwell.runs.to_json import dumps, simplify

_SECRET = "__secret__"
# Not every field, since an e-mail address would then be cut out of what tools return.
_SECRET_NAME = re.compile("(?i)token|secret|key|password|authorization|credential|jwt|cookie")
_TOKEN = re.compile(r"[\w.+/=-]{40,}", re.ASCII)


class User:
    """Gives each field as an attribute and as a key.

    A field may be a token, so this is no mapping: an event that holds a user shows a mask, and a
    log line only the identity.
    """

    def __init__(self, fields: Json, source: object = None) -> None:
        self._fields = fields
        self._source = source

    @classmethod
    def of(cls, returned: object) -> Self:
        """The user that `authenticate` meant, in any of its forms."""
        granted = {}
        if type(returned) is tuple and len(returned) == 2:
            permissions, returned = returned
            granted = {"permissions": getattr(permissions, "scopes", permissions)}
        fields = _fields_of(returned) | granted
        if fields.get("identity") in (None, ""):
            raise ValueError("it returned no identity")
        identity, held = str(fields["identity"]), fields.get("permissions") or []
        identity.encode()  # A lone surrogate could not be stored, or told from another.
        usual = {"display_name": identity, "is_authenticated": True}
        listed = [held] if isinstance(held, str) else list(held)
        source = None if isinstance(returned, str | Mapping) else returned
        return cls(usual | fields | {"identity": identity, "permissions": listed}, source)

    @classmethod
    def load(cls, record: str) -> Self:
        return cls(json.loads(record, object_hook=_wrap_secret))

    def to_record(self) -> str:
        """What a run or a cron keeps of its user. No route shows it."""
        return dumps(self._fields, _unwrap_secret).decode()

    @property
    def identity(self) -> str:
        return str(self._fields["identity"])

    @property
    def permissions(self) -> list[str]:
        return list(self._fields["permissions"])

    @property
    def display_name(self) -> Any:
        return self._fields["display_name"]

    @property
    def is_authenticated(self) -> bool:
        return bool(self._fields["is_authenticated"])

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._fields:
                return self._fields[name]
            with suppress(AttributeError):
                return getattr(self._source, name)
        raise AttributeError(f"The user has no field {name!r}.")

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __contains__(self, key: object) -> bool:
        return key in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __repr__(self) -> str:
        return f"User({self.identity!r})"

    def get(self, key: str, default: object = None) -> Any:
        return self._fields.get(key, default)

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    def values(self) -> ValuesView[Any]:
        return self._fields.values()

    def items(self) -> ItemsView[str, Any]:
        return self._fields.items()

    def model_dump(self) -> Json:
        return dict(self._fields)

    def get_secret_value(self) -> Json:
        """This is how a secret is known, so a user that a graph keeps in its state is masked."""
        return self.model_dump()


def folder_of(user: User) -> str:
    """A name that is this user's alone on any file system. No key's name holds a dot."""
    hint = "-".join(re.findall("[a-z0-9]+", user.identity.lower()))[:32]
    digest = sha256(user.identity.encode()).hexdigest()[:32]
    return f"user.{hint}.{digest}"


def secrets_of(user: User) -> tuple[str, ...]:
    """The words in the user's fields that may be tokens, longest first."""
    found = set(_secret_words(json.loads(user.to_record()), False)) - {user.identity}
    return tuple(sorted(found, key=len, reverse=True))


def _secret_words(value: object, is_secret: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield from (word for word in value.split() if is_secret or _TOKEN.fullmatch(word))
    elif isinstance(value, list):
        for item in value:
            yield from _secret_words(item, is_secret)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _secret_words(item, is_secret or bool(_SECRET_NAME.search(name)))


def _fields_of(returned: object) -> Json:
    if isinstance(returned, str):
        return {"identity": returned}
    if isinstance(returned, Mapping | User):
        return dict(returned.items())
    fields = dict(returned) if isinstance(returned, BaseModel) else {}
    for name in set(dir(returned)) - set(dir(BaseModel) if fields else ()):
        # Starlette's base class has properties that only raise.
        with suppress(AttributeError, NotImplementedError):
            if not name.startswith("_") and not callable(value := getattr(returned, name)):
                fields[name] = value
    return fields


def _unwrap_secret(value: object) -> object:
    return {_SECRET: value.get_secret_value()} if isinstance(value, SecretStr) else simplify(value)


def _wrap_secret(value: Json) -> object:
    return SecretStr(value[_SECRET]) if value.keys() == {_SECRET} else value
