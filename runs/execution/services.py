"""What the parts of one engine share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from langgraph.store.base import BaseStore

from stepwell.runs.access.gate import Gate, Who
from stepwell.runs.access.rules import load_rules
from stepwell.runs.catalog import Catalog, Graph, GraphConfig
from stepwell.runs.execution.delivery.dispatch import Dispatcher
from stepwell.runs.execution.host import Host
from stepwell.runs.records import RunSpec
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Database, Row
from stepwell.runs.storage.journal import Claim, Journal, Writer
from stepwell.runs.storage.values.classes import Classes
from stepwell.runs.storage.values.codec import Encoder
from stepwell.settings import Settings

Role = Literal["server", "gateway", "command"]
"""A server executes its project's runs, a gateway executes none, and a command only its own."""


@dataclass(frozen=True)
class Borrower:
    """A run whose graph is about to start."""

    run: Row
    spec: RunSpec
    who: Who


Lender = Callable[[Borrower], None]
"""Sets the context variable through which tools reach a part of the engine, for one run."""


@dataclass
class Services:
    settings: Settings
    role: Role
    database: Database
    catalog: Catalog
    dispatcher: Dispatcher
    journal: Journal
    store: Callable[[str], BaseStore]
    """Gives an owner's store."""

    config: GraphConfig | None = None
    """The project's `langgraph.json`, if it has one."""

    host: Host = field(default_factory=Host)
    lenders: list[Lender] = field(default_factory=list)

    @cached_property
    def gate(self) -> Gate:
        return Gate(load_rules(self.config))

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
