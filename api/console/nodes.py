"""The plain tree that stands for an answer."""

from typing import TypeAlias, TypedDict

MAX_DEPTH = 60


class Element(TypedDict):
    tag: str
    attributes: dict[str, str]
    children: list["Piece"]


Piece: TypeAlias = Element | str


class TooIntricate(Exception):
    """The text nests or expands beyond any real answer, and is shown as it was written."""


def element(tag: str, *children: Piece, **attributes: str) -> Element:
    return {"tag": tag, "attributes": attributes, "children": [*children]}
