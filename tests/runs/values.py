"""Values that people keep in a graph's state, generated from a seed."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import random
import re
import threading
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy
import pydantic
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, RootModel, v1

T = TypeVar("T")


class Colour(enum.Enum):
    RED = "red"
    ORIGIN = (0, 0)


class Level(enum.IntEnum):
    HIGH = 3


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Mood(enum.StrEnum):
    GLAD = "glad"


class Name(str):
    pass


class Cents(int):
    def __new__(cls, dollars, cents):
        return super().__new__(cls, dollars * 100 + cents)


class Tags(list):
    pass


class Pair(NamedTuple):
    left: Any
    right: Any = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    held: Any


@dataclasses.dataclass
class Doubling:
    held: Any
    number: int
    seen: list = dataclasses.field(default_factory=list)
    factor: dataclasses.InitVar[int] = 2

    def __post_init__(self, factor):
        self.number *= factor
        self.seen.append("made")
        self.half = self.number // 2
        self.lock = threading.Lock()


class Aliased(BaseModel):
    model_config = ConfigDict(extra="allow")

    held: Any = Field(alias="Held")
    price: int = 1
    unset: tuple[int, ...] = ()
    _note: str = PrivateAttr("none")
    _lock: Any = PrivateAttr(None)

    @pydantic.field_validator("price")
    @classmethod
    def in_cents(cls, price):
        return price * 100

    @pydantic.model_validator(mode="after")
    def add_lock(self):
        self._lock = threading.Lock()
        return self


class Page(BaseModel, Generic[T]):
    items: list[T]


AnyPage = Page[Any]


class Cell(BaseModel, frozen=True):
    at: tuple[int, int]


class Shelf:
    class Book(BaseModel):
        held: Any


class Old(v1.BaseModel):
    held: Any = v1.Field(alias="Held")
    _note: str = v1.PrivateAttr("none")


class Anything(RootModel[Any]):
    pass


class Signed(AIMessage):
    signature: Any = None


PARIS = ZoneInfo("Europe/Paris")
KEYS = [
    *(None, True, 0, -7, 2**64, -(10**40), 1.5, float("inf"), "", "1", "名", "a\udc80", b"\x00"),
    *("long " * 80, Name("ann"), Cents(1, 5), (), (1, (2, "3")), frozenset({(1, 2)})),
    *(Colour.RED, Colour.ORIGIN, Level.HIGH, Access.READ | Access.WRITE, Mood.GLAD),
    *(dt.date(2024, 2, 29), dt.datetime(2024, 1, 1), dt.timedelta(-1, 2, 3), dt.time(1, fold=1)),
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
    dt.datetime(2024, 1, 1, 0, 0, 0, 5, dt.timezone(dt.timedelta(hours=5.5), "IST")),
    *(dt.time(9, tzinfo=dt.UTC), PARIS, uuid.UUID(int=5), Decimal("1.10"), Fraction(1, 3), 1 - 2j),
    *(Path("a/b"), PureWindowsPath("C:/a"), ipaddress.ip_interface("10.0.0.1/8")),
    *(Pair(1, (2,)), Frozen((1, 2)), Cell(at=(1, 2)), re.compile("a+", re.I)),
    *(pydantic.SecretStr("s"), pydantic.SecretBytes(b"s"), pydantic.AnyUrl("http://a.test/b")),
]
LEAVES = [
    *KEYS,
    *(float("nan"), -0.0, Decimal("NaN"), bytearray(b"ab"), v1.SecretStr("s")),
    *(numpy.float64(0.5), numpy.int32(4), numpy.bool_(True), numpy.arange(6.0).reshape(2, 3).T),
    *(numpy.array(["2024-01-01"], "datetime64[D]"), numpy.zeros(2, [("x", "i4")])),
]


def noted(model):
    model._note = "kept"
    return model


# What holds one value; and what holds a list of keys, or of values, or both.
HOLDERS = [
    lambda held: Pair(held),
    Frozen,
    Anything,
    lambda held: Doubling(held, 4),
    lambda held: noted(Aliased(Held=held, price=2, more=held)),
    lambda held: noted(Old(Held=held)),
    lambda held: AnyPage(items=[held]),
    lambda held: Shelf.Book(held=held),
    lambda held: Document("text", metadata={"held": held}),
    lambda held: Signed("hi", id="m", signature=held),
    lambda held: AIMessageChunk("h", id="m", additional_kwargs={"held": held}),
]
COLLECTIONS = [
    lambda keys, items: items,
    lambda keys, items: tuple(items),
    lambda keys, items: Tags(items),
    lambda keys, items: deque(items, 50),
    lambda keys, items: set(keys),
    lambda keys, items: frozenset(keys),
    lambda keys, items: Counter(keys),
    lambda keys, items: dict(zip(keys, items, strict=True)),
    lambda keys, items: {str(n): item for n, item in enumerate(items)},
    lambda keys, items: OrderedDict(zip(keys, items, strict=True)),
    lambda keys, items: defaultdict(list, zip(keys, items, strict=True)),
    lambda keys, items: [HumanMessage("hi", id="m", at=(1, 2))] * 17 + items,
    lambda keys, items: (
        [ToolMessage("", id="m", tool_call_id="c", artifact={dt.date.min: Counter("a")})] * 17
    ),
]


def generate(seed):
    def value(depth):
        roll = chance.random()
        if depth == 0 or roll < 0.15:
            return chance.choice(LEAVES)
        if roll < 0.5:
            return chance.choice(HOLDERS)(value(depth - 1))
        size = chance.choice([0, 1, 2, 3, 20 if depth == 1 else 2])
        items = [value(depth - 1) for _ in range(size)]
        return chance.choice(COLLECTIONS)(chance.sample(KEYS, size), items)

    chance = random.Random(seed)
    return [value(3) for _ in range(4)]


def describe(value):
    """Text that differs if the values differ at any depth, even where `==` sees no difference."""
    name = type(value).__name__
    if hasattr(value, "get_secret_value"):
        return f"{name}({value.get_secret_value()!r})"
    if isinstance(value, BaseModel | v1.BaseModel):
        hidden = {key: getattr(value, key) for key in value.__private_attributes__}
        unset = "unset" in getattr(value, "model_fields_set", ())
        return name + describe([dict(iter(value)), hidden, unset])
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return name + describe(fields | getattr(value, "__dict__", {}))
    if isinstance(value, dict):
        pairs = ", ".join(f"{describe(key)}: {describe(item)}" for key, item in value.items())
        return f"{name}({getattr(value, 'default_factory', '')}{pairs})"
    if isinstance(value, set | frozenset):
        return f"{name}({', '.join(sorted(map(describe, value)))})"
    if isinstance(value, list | tuple | deque):
        return f"{name}({getattr(value, 'maxlen', '')}{', '.join(map(describe, value))})"
    if isinstance(value, numpy.ndarray):
        return f"{value!r} writeable={value.flags.writeable}"
    return name if name == "lock" else f"{name}:{value!a}"
