"""An edit that says what the state is to hold, where an ordinary update says what to merge in.

The client has seen only JSON, so what it sends is laid over the values that are there: nodes
go on getting their messages, models, dates and secrets, and not dicts and strings.
"""

import dataclasses
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, Topic
from pydantic import BaseModel, SecretStr, TypeAdapter

from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Invalid
from stepwell.runs.records import Json
from stepwell.runs.to_json import dumps

_SPELLED = (date, time, timedelta, Decimal, Enum, PurePath, SecretStr, UUID)


def replacing(values: object, held: object, graph: Graph) -> Json:
    """The update that puts the values in place of those `held`, whatever their reducers."""
    if not (isinstance(values, dict) and values and isinstance(held, dict)):
        raise Invalid("To replace values, give an object with some of the state's keys.")
    update = {}
    for key, value in values.items():
        if key not in graph.stream_channels_list:
            raise Invalid(f"The state has no key {key!r}.")
        channel = graph.channels[key]
        if isinstance(channel, Topic):
            raise Invalid(f"{key!r} is a topic, which can only be added to.")
        # A reducer's first value is kept as it comes, so the marker would be kept too.
        is_merged = key in held and isinstance(channel, BinaryOperatorAggregate | DeltaChannel)
        typed = _laid_over(held.get(key), value)
        update[key] = {"__overwrite__": typed} if is_merged else typed
    return update


def _laid_over(old: Any, new: object) -> object:
    if dumps(old) == dumps(new):
        return old
    if isinstance(new, dict):
        return _object(old, new)
    if isinstance(new, list) and type(old) in (list, tuple, set, frozenset):
        return type(old)(_items(list(old), new))
    if new is not None and (isinstance(old, _SPELLED) or (type(old), type(new)) == (float, int)):
        return TypeAdapter(type(old)).validate_python(new)
    return new


def _object(old: Any, new: Json) -> object:
    if isinstance(old, dict):
        keys = {key if isinstance(key, str) else dumps(key).decode().strip('"'): key for key in old}
        return {keys.get(k, k): _laid_over(old.get(keys.get(k)), item) for k, item in new.items()}
    if isinstance(old, BaseMessage) and new.get("type") != old.type:
        return convert_to_messages([new])[0]
    if not (isinstance(old, BaseModel) or dataclasses.is_dataclass(old)):
        return new
    fields = {name: _laid_over(getattr(old, name, None), item) for name, item in new.items()}
    if isinstance(old, BaseModel):
        return type(old).model_validate(fields, by_name=True)
    return type(old)(**fields)  # type: ignore[misc]


def _items(old: list[object], new: list[object]) -> list[object]:
    """An item that is there already stays. Any other takes the types of the one that it ousts."""
    spelled, wanted = [dumps(item) for item in old], [dumps(item) for item in new]
    known, staying = dict(zip(spelled, old, strict=True)), set(wanted)
    ousted = (item for item, text in zip(old, spelled, strict=True) if text not in staying)
    return [
        known[text] if text in known else _laid_over(next(ousted, old[-1] if old else None), item)
        for item, text in zip(new, wanted, strict=True)
    ]
