"""What the parts of one engine share."""

import asyncio
import copy
from dataclasses import dataclass, field
from typing import Literal

from stepwell.runs.catalog import Catalog, Graph
from stepwell.runs.dispatch import Dispatcher
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.classes import Classes
from stepwell.runs.storage.codec import Encoder
from stepwell.runs.storage.database import Database
from stepwell.runs.storage.journal import Claim, Journal, Writer
from stepwell.runs.store import Store
from stepwell.settings import Settings

Role = Literal["server", "gateway", "command"]
"""A server executes its project's runs, a gateway executes none, and a command only its own."""


@dataclass
class Backend:
    settings: Settings
    role: Role
    database: Database
    catalog: Catalog
    dispatcher: Dispatcher
    journal: Journal
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def store(self, owner: str) -> Store:
        return Store(self.database, owner, self.loop)

    def forget_prompts(self) -> None:
        """The embedded model keeps its last prompt on disk, which may be a deleted thread's."""
        from stepwell.local.cache import forget_prompts

        forget_prompts(self.settings)

    def writer(self, claim: Claim, run: int = 0, last_event: int = 0) -> Writer:
        return Writer(self.journal, claim, Encoder(self.settings.redact), run, last_event)

    def bind(self, graph: Graph, owner: str, thread: int, writer: Writer | None = None) -> Graph:
        """A copy of the graph that can reach one thread and one owner's store, and no other."""
        bound = copy.copy(graph)
        bound.checkpointer = Checkpointer(self.database.reader, thread, writer, Classes(graph))
        bound.store = self.store(owner)
        return bound
