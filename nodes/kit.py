"""What the nodes work with: the settings, the model and the tools, set up on first use."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from stepwell.clock import is_zone
from stepwell.errors import SettingsError
from stepwell.grounding import evidence_in, find_unsupported
from stepwell.model import Profile, build_model, profile_for
from stepwell.nodes.offer import CALLER, FINDER, Catalogue, Offer
from stepwell.settings import Settings, load_settings
from stepwell.state import Context, Usage, total_usage
from stepwell.tools.contract import conduct_of
from stepwell.tools.names import KnownNames, names_of
from stepwell.tools.schemas import Function
from stepwell.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from stepwell.local.encoder import TextEncoder

ToolLoader = Callable[[Settings], Awaitable[Toolbox | Sequence[BaseTool]]]
RELOAD_SECONDS = 30
# A small model that is not done by then is lost, and on a CPU each of its steps is slow.
SMALL_MODEL_LIMITS = {"max_steps": 10, "max_seconds": 900, "max_tokens": 500_000}


@dataclass(frozen=True)
class Used:
    """What counts against a turn's limits."""

    steps: int = 0
    seconds: float = 0
    usage: Usage = field(default_factory=total_usage)


current_share: ContextVar[tuple[Used, int] | None] = ContextVar("current_share", default=None)
"""For one part of a larger job: what the job has used, and how many share its remaining tokens."""


@dataclass(frozen=True)
class Kit:
    settings: Settings
    model: BaseChatModel
    profile: Profile
    catalogue: Catalogue
    instructions: tuple[str, ...]
    only_source: str | None
    """Where set, an answer is released only if this source's results support it."""
    fixed_tools: tuple[str, ...]
    """Those that are part of the graph's wiring, so a run cannot take them away."""
    encoder: "TextEncoder | None" = None
    """The embedded model's means of finding examples that are like a question."""
    reload_at: float = math.inf
    """When to look again for an MCP server that was down."""
    known: KnownNames = field(default_factory=KnownNames)
    wanted: tuple[str, ...] | None = None
    """The names to which a run narrows the tools."""
    suspects: frozenset[str] = frozenset()
    """Tools whose schemas are left out on trial, after the model's server refused a request."""

    @property
    def offer(self) -> Offer:
        return self.catalogue.offer(self.wanted, self.profile, self.suspects)

    @property
    def tools(self) -> Mapping[str, BaseTool]:
        return self.offer.tools

    @property
    def schemas(self) -> Mapping[str, Function]:
        return self.offer.schemas

    @property
    def saving_tools(self) -> list[str]:
        """Those that a turn may still call once it has reached a limit."""
        return [name for name, tool in self.tools.items() if conduct_of(tool).saves_work]

    @property
    def history_tools(self) -> list[str]:
        return [name for name, tool in self.tools.items() if conduct_of(tool).finds_earlier_turns]

    def unsupported_in(self, text: str, messages: Sequence[BaseMessage]) -> list[str]:
        """The text's figures and links that neither the thread nor the instructions back."""
        return find_unsupported(text, evidence_in(messages, self.instructions))

    def narrowed(self, context: object) -> "Kit":
        """The kit for one run. Inside a larger graph the context may be the parent's own."""
        kit, share = self._in_context(context), current_share.get()
        return kit._with_rest(*share) if share else kit

    def _with_rest(self, used: Used, ways: int) -> "Kit":
        settings = self.settings
        limits = {
            "max_steps": max(settings.max_steps - used.steps, 1),
            "max_seconds": max(settings.max_seconds - used.seconds, 0),
            "max_tokens": max((settings.max_tokens - self.profile.cost_of(used.usage)) // ways, 0),
        }
        return replace(self, settings=settings.model_copy(update=limits))

    def _in_context(self, context: object) -> "Kit":
        known = self.known
        if isinstance(context, Mapping):
            # A parent's list may also name the tools of its other nodes.
            known = replace(known, is_complete=False)
            # Only the engine reads `user`. A parent's, or its `timezone`, may be any kind of value.
            zone = context.get("timezone") if is_zone(context.get("timezone")) else None
            context = Context.model_validate({**context, "user": None, "timezone": zone})
        if not isinstance(context, Context):
            return self
        if context.tools:
            needless = ("none", FINDER, CALLER, *self.fixed_tools)
            known.check([name for name in context.tools if name.casefold() not in needless])
        choices = {
            name: min(wish, getattr(self.settings, name))
            for name in ("max_steps", "max_seconds", "max_tokens")
            if (wish := getattr(context, name))
        }
        if context.timezone:
            choices["timezone"] = context.timezone
        return replace(
            self,
            settings=self.settings.model_copy(update=choices) if choices else self.settings,
            wanted=None if context.tools is None else (*context.tools, *self.fixed_tools),
            instructions=(*self.instructions, context.instructions or ""),
        )


@dataclass(eq=False)
class LazyKit:
    """Defers all set-up to the first run, so a graph can be imported with no key or file."""

    load_tools: ToolLoader
    model: BaseChatModel | None = None
    settings: Settings | None = None
    instructions: str = ""
    only_source: str | None = None
    fixed_tools: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # The connections of a model or a tool may belong to the event loop that opened them.
        self._kits: WeakKeyDictionary[asyncio.AbstractEventLoop, Kit] = WeakKeyDictionary()
        self._loading: dict[asyncio.AbstractEventLoop, asyncio.Task[Kit]] = {}

    async def get(self) -> Kit:
        loop = asyncio.get_running_loop()
        if loop not in self._kits:
            if loop not in self._loading:
                self._loading[loop] = task = loop.create_task(self._load())
                task.add_done_callback(lambda _: self._loading.pop(loop))
            self._kits[loop] = await asyncio.shield(self._loading[loop])
        if (kit := self._kits[loop]).reload_at <= time.monotonic():
            # In the background, so that no turn waits for a server that may still be down.
            self._kits[loop] = replace(kit, reload_at=math.inf)
            self._loading[loop] = task = loop.create_task(self._reload(loop, kit))
            task.add_done_callback(lambda _: self._loading.pop(loop))
        return kit

    def note_model_fault(self) -> None:
        """An embedded engine may have died. Loading anew starts another only if it has."""
        loop = asyncio.get_running_loop()
        if (kit := self._kits.get(loop)) and kit.settings.provider == "embedded" and not self.model:
            del self._kits[loop]

    async def _reload(self, loop: asyncio.AbstractEventLoop, kit: Kit) -> Kit:
        kit = replace(kit, reload_at=time.monotonic() + RELOAD_SECONDS)
        with contextlib.suppress(SettingsError):
            refused, kit = kit.catalogue.refused, await self._load()
            kit.catalogue.refused = refused
        self._kits[loop] = kit
        return kit

    async def _load(self) -> Kit:
        settings = self.settings or await asyncio.to_thread(load_settings)
        loaded = await self.load_tools(settings)
        box = loaded if isinstance(loaded, Toolbox) else Toolbox(list(loaded), {})
        kit = await asyncio.to_thread(self._assemble, settings, box.tools)
        wait = RELOAD_SECONDS if box.lacks_servers else math.inf
        known = box.known or KnownNames(names_of(*box.tools))
        return replace(kit, known=known, reload_at=time.monotonic() + wait)

    def _assemble(self, settings: Settings, tools: Sequence[BaseTool]) -> Kit:
        names = [tool.name for tool in tools]
        if twins := {name for name in names if names.count(name) > 1}:
            raise SettingsError(f"Two tools are named {min(twins)}; rename one of them.")
        profile = profile_for(settings, is_own_model=self.model is not None)
        is_embedded = settings.provider == "embedded" and self.model is None
        if profile.is_small or is_embedded:
            unset = SMALL_MODEL_LIMITS.keys() - settings.model_fields_set
            settings = settings.model_copy(update={n: SMALL_MODEL_LIMITS[n] for n in unset})
        return Kit(
            settings,
            self.model or build_model(settings),
            profile,
            Catalogue(tools, settings.tool_result_chars),
            (self.instructions,),
            self.only_source,
            self.fixed_tools,
            _find_encoder(settings) if is_embedded else None,
        )


def _find_encoder(settings: Settings) -> "TextEncoder | None":
    from stepwell.local.encoder import find_encoder

    return find_encoder(settings)
