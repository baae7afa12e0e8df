"""A limited number of places, shared among callers so that none can shut out another."""

from collections import Counter, deque
from collections.abc import Hashable
from typing import Generic, TypeVar

Caller = TypeVar("Caller", bound=Hashable)
Item = TypeVar("Item")


class Shares(Generic[Caller, Item]):
    """A free place goes to the waiting caller who holds the fewest, and to its oldest item.

    The last `reserve` places are only for callers who hold fewer than `least`.
    """

    def __init__(self, places: int, *, reserve: int, least: int) -> None:
        self.free = places
        self.held: Counter[Caller] = Counter()
        self._reserve = reserve
        self._least = least
        self._lines: dict[Caller, deque[Item]] = {}

    def add(self, caller: Caller, item: Item) -> None:
        self._lines.setdefault(caller, deque()).append(item)

    def room_for(self, caller: Caller) -> int:
        """How many more items the caller could start now. Those in its line count as started."""
        places = max(self.free - self._reserve, min(self.free, self._least - self.held[caller]))
        return places - len(self._lines.get(caller, ()))

    def take(self) -> tuple[Caller, Item] | None:
        """Give a place to the next item, if one may start."""
        if not (self._lines and self.free):
            return None
        caller = min(self._lines, key=self.held.__getitem__)
        if self.free <= self._reserve and self.held[caller] >= self._least:
            return None
        line = self._lines.pop(caller)
        item = line.popleft()
        if line:
            # At the end, so that equal callers take turns.
            self._lines[caller] = line
        self.free -= 1
        self.held[caller] += 1
        return caller, item

    def release(self, caller: Caller) -> None:
        self.free += 1
        self.held[caller] -= 1
        if not self.held[caller]:
            del self.held[caller]
