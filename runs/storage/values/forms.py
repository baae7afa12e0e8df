"""How each kind of object is taken apart into data, and put together again.

A form makes only classes of its own kind, so stored data cannot name a function to be called.
Where the class is not loaded, or no longer takes the data, the form gives the nearest plain value.
"""

import dataclasses
import datetime as dt
import io
import ipaddress
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

from langgraph.types import Send
from pydantic import AnyUrl, BaseModel, Secret

from stepwell.runs.storage.values.classes import Classes, name_of

if TYPE_CHECKING:
    from pydantic import v1

T = TypeVar("T")
Fields = dict[str, Any]
Storable = Callable[[Fields], Fields]
"""Keeps the attributes that can be stored. The rest, such as locks, are left to the constructor."""


class Form(NamedTuple):
    fits: Callable[[type], bool]
    take: Callable[[Any, Storable], object]
    make: Callable[[Any, Any], object]
    plain: Callable[[Any], object] = lambda data: data
    otherwise: str | None = None
    """The form to try when this one's data cannot be stored."""


def _under(*bases: type) -> Callable[[type], bool]:
    return lambda kind: issubclass(kind, bases)


def _having(method: str) -> Callable[[type], bool]:
    return lambda kind: callable(getattr(kind, method, None))


def hashable(value: object) -> object:
    """A key or a member of a set, even if it was read as a list or as an object's fields."""
    if type(value) is dict:
        return tuple(map(hashable, value.values()))
    return tuple(map(hashable, value)) if type(value) is list or type(value) is tuple else value


def _copied(fields: Fields) -> Fields:
    """Fields for a constructor, which may change them in place a second time."""
    return {k: copy(v) if type(v) in (list, dict, set) else v for k, v in fields.items()}


def _restore(made: T, attributes: Fields) -> T:
    for name, value in attributes.items():
        object.__setattr__(made, name, value)
    return made


def _take_model(model: BaseModel, storable: Storable) -> list[object]:
    held = vars(model)
    fields = {name: held[name] for name in type(model).__pydantic_fields__ if name in held}
    private = storable(model.__pydantic_private__ or {})
    return [fields, model.__pydantic_extra__, private, sorted(model.model_fields_set)]


def _make_model(kind: type[BaseModel], data: list[Any]) -> BaseModel:
    """The fields were valid when they were stored, and a validator must not change them twice."""
    fields, extra, private, given = data
    fields = {name: fields[name] for name in fields if name in kind.__pydantic_fields__}
    made = kind.model_construct(**_copied(fields))
    if kind.__private_attributes__.keys() - private.keys():
        with suppress(Exception):
            made = _validated(kind, _copied(fields))
    vars(made).update(fields)
    if private:
        _restore(made, {"__pydantic_private__": (made.__pydantic_private__ or {}) | private})
    _restore(made, {"__pydantic_fields_set__": set(given)})
    return made if extra is None else _restore(made, {"__pydantic_extra__": extra})


def _validated(kind: type[T], data: Fields) -> T:
    if not issubclass(kind, BaseModel):
        return kind(**data)
    return kind.model_validate(data, by_alias=False, by_name=True)


def _model_fields(data: list[Fields]) -> object:
    return data[0]["root"] if data[0].keys() == {"root"} else data[0] | (data[1] or {})


def _take_old_model(model: "v1.BaseModel", storable: Storable) -> list[object]:
    private = model.__getstate__()["__private_attribute_values__"]
    return [dict(vars(model)), storable(private), sorted(model.__fields_set__)]


def _make_old_model(kind: "type[v1.BaseModel]", data: list[Any]) -> object:
    fields, private, given = data
    made = kind.construct(**fields)
    if kind.__private_attributes__.keys() - private.keys():
        with suppress(Exception):
            made = kind(**_copied(fields))
    vars(made).update(fields)
    return _restore(made, private | {"__fields_set__": set(given)})


def _take_dataclass(value: Any, storable: Storable) -> list[Fields]:
    declared = dataclasses.fields(value)
    fields = {f.name: getattr(value, f.name) for f in declared if hasattr(value, f.name)}
    others = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in fields}
    return [fields, storable(others)]


def _make_dataclass(kind: type, data: list[Fields]) -> object:
    fields, others = data
    declared = [field for field in dataclasses.fields(kind) if field.name in fields]
    try:
        made = kind(**_copied({f.name: fields[f.name] for f in declared if f.init}))
    except Exception:
        made = object.__new__(kind)
    return _restore(made, {field.name: fields[field.name] for field in declared} | others)


def _take_time(value: dt.datetime | dt.time, _: Storable) -> list[object]:
    zone, offset = value.tzinfo, value.utcoffset()
    if not (type(zone) is dt.timezone or (type(zone) is ZoneInfo and zone.key)):
        zone = None if offset is None else dt.timezone(offset)
    return [value.replace(tzinfo=None).isoformat(), zone, value.fold]


def _make_time(kind: type[dt.datetime | dt.time], data: list[Any]) -> object:
    return kind.fromisoformat(data[0]).replace(tzinfo=data[1], fold=data[2])


def _is_array(kind: type) -> bool:
    return kind.__module__ == "numpy" and hasattr(kind, "dtype")


def _take_array(value: object, _: Storable) -> list[object]:
    numpy, file = import_module("numpy"), io.BytesIO()
    numpy.save(file, value, allow_pickle=False)
    return [file.getvalue(), isinstance(value, numpy.generic)]


def _make_array(data: list[Any]) -> object:
    array = import_module("numpy").load(io.BytesIO(data[0]), allow_pickle=False)
    return array[()] if data[1] else array


def _builtin(base: Any, take: Callable[[Any], object], read: Callable[[Any], list[object]]) -> Form:
    """A built-in type or a subclass, whose own constructor may take anything and is not called.

    `read` turns what `take` gave into the arguments of the built-in's constructor.
    """

    def make(kind: type, data: list[Any]) -> object:
        arguments = read(data[0])
        made = base.__new__(kind, *arguments)
        if base.__init__ is not object.__init__:
            base.__init__(made, *arguments)
        return _restore(made, data[1])

    return Form(
        _under(base),
        lambda value, storable: [take(value), storable(getattr(value, "__dict__", {}))],
        make,
        lambda data: make(base, [data[0], {}]),
    )


def _whole(data: object) -> list[object]:
    return [data]


def _members(items: Iterable[object]) -> list[object]:
    return [[hashable(item) for item in items]]


def _mapping(value: dict[object, object]) -> dict[object, object]:
    return dict(value.items())


def _take_defaults(value: defaultdict[object, object], _: Storable) -> list[object]:
    factory = value.default_factory
    return [dict(value), list(name_of(factory)) if isinstance(factory, type) else None]


def _make_defaults(kind: type[defaultdict[object, object]], data: list[Any]) -> object:
    factory = data[1] and Classes().find(*data[1])
    if not (factory and forms_of(factory)):
        return data[0]
    made = defaultdict.__new__(kind)
    defaultdict.__init__(made, factory, data[0])
    return made


def _construct(kind: type, fields: Fields) -> object:
    return kind(**fields)


def _by_fields(method: str) -> Form:
    return Form(_having(method), lambda value, _: getattr(value, method)(), _construct)


def _make_named_tuple(kind: Any, fields: Fields) -> object:
    return kind._make(fields.values()) if tuple(fields) == kind._fields else kind(**fields)


_ADDRESSES = [getattr(ipaddress, f"IPv{n}{part}") for n in "46" for part in ("Address", "Network")]

# The first form that fits a class is used. The names are stored.
FORMS: dict[str, Form] = {
    "secret": Form(
        _having("get_secret_value"),
        lambda value, _: value.get_secret_value(),
        lambda kind, data: kind(data),
        Secret,
    ),
    "enum": Form(
        _under(Enum),
        lambda value, _: value.value,
        lambda kind, data: kind(data),
        otherwise="enum name",
    ),
    "enum name": Form(_under(Enum), lambda value, _: value.name, lambda kind, data: kind[data]),
    "model": Form(_under(BaseModel), _take_model, _make_model, _model_fields, "model dump"),
    "model dump": Form(_having("model_dump"), lambda value, _: value.model_dump(), _validated),
    "model v1": Form(
        _having("_init_private_attributes"),
        _take_old_model,
        _make_old_model,
        lambda data: data[0],
        "dict()",
    ),
    "dataclass": Form(
        dataclasses.is_dataclass, _take_dataclass, _make_dataclass, lambda data: data[0]
    ),
    "send": Form(
        _under(Send),
        lambda send, _: {"node": send.node, "arg": send.arg, "timeout": send.timeout},
        _construct,
    ),
    "named tuple": Form(
        lambda kind: issubclass(kind, tuple) and hasattr(kind, "_fields"),
        lambda value, _: dict(zip(value._fields, value, strict=True)),
        _make_named_tuple,
    ),
    "array": Form(_is_array, _take_array, lambda _, data: _make_array(data), _make_array),
    "datetime": Form(
        _under(dt.datetime), _take_time, _make_time, lambda data: _make_time(dt.datetime, data)
    ),
    "time": Form(_under(dt.time), _take_time, _make_time, lambda data: _make_time(dt.time, data)),
    "date": Form(
        _under(dt.date),
        lambda day, _: day.isoformat(),
        lambda kind, data: kind.fromisoformat(data),
        dt.date.fromisoformat,
    ),
    "timedelta": Form(
        _under(dt.timedelta),
        lambda span, _: {key: getattr(span, key) for key in ("days", "seconds", "microseconds")},
        _construct,
        lambda data: dt.timedelta(**data),
    ),
    "text": Form(
        _under(UUID, Decimal, Fraction, complex, PurePath, AnyUrl, *_ADDRESSES),
        lambda value, _: str(value),
        lambda kind, data: kind(data),
    ),
    "str": _builtin(
        str,
        lambda text: str.encode(text, "utf-8", "surrogatepass"),
        lambda data: [data, "utf-8", "surrogatepass"],
    ),
    "int": _builtin(int, hex, lambda data: [data, 16]),
    "float": _builtin(float, float.__float__, _whole),
    "bytes": _builtin(bytes, lambda data: bytes(memoryview(data)), _whole),
    "bytearray": _builtin(bytearray, bytes, _whole),
    "tuple": _builtin(tuple, list, _whole),
    "list": _builtin(list, list, _whole),
    "set": _builtin(set, list, _members),
    "frozenset": _builtin(frozenset, list, _members),
    "deque": _builtin(deque, lambda items: [list(items), items.maxlen], list),
    "defaultdict": Form(_under(defaultdict), _take_defaults, _make_defaults, lambda data: data[0]),
    "ordered dict": _builtin(OrderedDict, _mapping, _whole),
    "dict": _builtin(dict, _mapping, _whole),
    "dict()": _by_fields("dict"),
    "_asdict()": _by_fields("_asdict"),
}


@lru_cache(maxsize=512)
def forms_of(kind: type) -> list[str]:
    # LangGraph's serializer explains that transcript channels need a checkpointer of their own.
    if kind.__name__.startswith("_Transcript"):
        return []
    return [name for name, form in FORMS.items() if form.fits(kind)]


def rebuild(form: str, kind: type | None, data: object) -> object:
    if kind is not None and form in forms_of(kind):
        with suppress(Exception):
            return FORMS[form].make(kind, data)
    return FORMS[form].plain(data)


def rebuild_first_format(kind: type | None, fields: Fields) -> object:
    """Format 1 named no form, and gave every object as fields."""
    value = fields.get("value")
    layouts: Fields = {
        "enum": value,
        "model": [fields, _extra_fields(kind, fields), {}, list(fields)],
        "dataclass": [fields, {}],
        "send": fields,
        "named tuple": fields,
        "int": [value, {}],
        "set": [value, {}],
        "frozenset": [value, {}],
        "deque": [[value], {}],
    }
    form = next((name for name in (forms_of(kind) if kind else ()) if name in layouts), None)
    return fields if form is None else rebuild(form, kind, layouts[form])


def _extra_fields(kind: type | None, fields: Fields) -> Fields | None:
    declared = getattr(kind, "__pydantic_fields__", fields)
    return {name: value for name, value in fields.items() if name not in declared} or None
