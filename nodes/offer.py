"""Which tools a model is sent, and which it must ask for.

What is sent depends on no message, and what is asked for arrives as a result. So the start of the
prompt stays the same for the whole thread, and the provider's cache keeps hitting.
"""

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import orjson
from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.tools import BaseTool

from stepwell.model import Profile, plan
from stepwell.model.parsing import Reply
from stepwell.model.profile import reply_limit
from stepwell.model.window import count_tokens
from stepwell.tools.contract import Tool
from stepwell.tools.names import free_name, is_listed, origin_of
from stepwell.tools.on_demand import make_caller, make_finder
from stepwell.tools.schemas import Function, JsonSchema, fields_of, function_of
from stepwell.turns import calls_of

logger = logging.getLogger(__name__)

MOST_TOOLS = 128
"""OpenAI's limit for one request."""
MOST_TOKENS = 24_000
LEAST_TOKENS = 400
FINDER, CALLER = "find_tools", "call_tool"


@dataclass(frozen=True, eq=False)
class Offer:
    tools: Mapping[str, BaseTool]
    """All that may be called."""
    schemas: Mapping[str, Function]
    on_demand: frozenset[str] = frozenset()
    caller: str = ""
    """The tool through which those are called, as many servers let a model name no other."""

    @functools.cached_property
    def sent(self) -> list[Function]:
        return [
            _lean(schema) if is_built_in(self.tools[name]) else schema
            for name, schema in self.schemas.items()
            if name not in self.on_demand
        ]

    def unwrap(self, reply: Reply) -> Reply:
        """With the real calls, which are then checked, approved and stored like any other."""
        if all(call["name"] != self.caller for call in reply.calls):
            return reply
        calls = [_inner(call) if call["name"] == self.caller else call for call in reply.calls]
        names = ", ".join(dict.fromkeys(call["name"] for call in calls))
        intent = names if self.caller in reply.intent.split(", ") else reply.intent
        return replace(reply, calls=calls, intent=intent)

    def wrap(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """The thread with its calls as the model should write them."""
        return [self._wrapped(message) for message in messages] if self.on_demand else messages

    def _wrapped(self, message: BaseMessage) -> BaseMessage:
        if not any(call["name"] in self.on_demand for call in calls_of(message)):
            return message
        calls = [
            {**call, "name": self.caller, "args": {"name": call["name"], "arguments": call["args"]}}
            if call["name"] in self.on_demand
            else call
            for call in calls_of(message)
        ]
        return message.model_copy(update={"tool_calls": calls})


def _lean(function: Function) -> Function:
    """Without what tells a model nothing, as each request pays for it. Checks still use it all."""
    fields: JsonSchema = {
        name: {key: value for key, value in field.items() if not _is_idle(key, value)}
        for name, field in fields_of(function["parameters"]).items()
    }
    return {**function, "parameters": function["parameters"] | {"properties": fields}}


def _is_idle(key: str, value: object) -> bool:
    return key in ("minLength", "maxLength") or (key in ("default", "minimum") and not value)


def _inner(call: ToolCall) -> ToolCall:
    others = dict(call["args"])
    name = others.pop("name", None)
    args = others["arguments"] or {} if others.keys() == {"arguments"} else others
    if isinstance(args, str):
        with contextlib.suppress(ValueError):
            args = orjson.loads(args)
    if not (isinstance(name, str) and isinstance(args, dict)):
        return call
    return ToolCall(name=name, args=args, id=call["id"], type="tool_call")


class Catalogue:
    """All the tools of a graph. Making one blocks."""

    def __init__(self, tools: Sequence[BaseTool], result_chars: int) -> None:
        self.refused: frozenset[str] = frozenset()
        """The tools whose schemas the model's server would not take."""
        self._tools = {tool.name: tool for tool in tools}
        self._schemas = {tool.name: function_of(tool) for tool in tools}
        self._result_chars = result_chars
        own = [tool for tool in tools if isinstance(tool, Tool)]
        self._checks = {tool.name: tool.can_work for tool in own if tool.can_work}
        self._briefings = list(dict.fromkeys(tool.briefing for tool in own if tool.briefing))
        self._offers = functools.lru_cache(32)(self._offer)

    async def briefings(self) -> list[str]:
        """What the tools add to this run's system prompt."""
        return [text for briefing in self._briefings if (text := await briefing())]

    def note_refused(self, names: frozenset[str]) -> None:
        if new := names - self.refused:
            self.refused |= new
            listed = ", ".join(sorted(new))
            logger.warning("The model's server refused a schema. Now offered on demand: %s", listed)

    def offer(
        self, wanted: tuple[str, ...] | None, profile: Profile, suspects: frozenset[str]
    ) -> Offer:
        window = profile.window_tokens
        room = window - (reply_limit(profile.output_tokens, window) or 0)
        idle = tuple(name for name, can_work in self._checks.items() if not can_work())
        return self._offers(wanted, idle, room, profile.is_plan, self.refused | suspects)

    def _offer(
        self,
        wanted: tuple[str, ...] | None,
        idle: tuple[str, ...],
        room: int,
        is_plan: bool,
        refused: frozenset[str],
    ) -> Offer:
        tools = {n: t for n, t in self._tools.items() if wanted is None or is_listed(t, wanted)}
        tools = {name: tool for name, tool in tools.items() if name not in idle}
        schemas = {name: self._schemas[name] for name in tools}
        built_in = [name for name, tool in tools.items() if is_built_in(tool)][: MOST_TOOLS // 2]
        sizes = {name: _tokens(schema, is_plan) for name, schema in schemas.items()}
        room -= sum(sizes.pop(name) for name in built_in)
        budget = min(max(room // 3, LEAST_TOKENS), MOST_TOKENS)
        hidden = _held_back(sizes, tools, refused, budget, MOST_TOOLS - len(built_in))
        if not hidden:
            return Offer(tools, schemas)
        groups: dict[str, list[Function]] = {}
        for name in filter(hidden.__contains__, tools):
            groups.setdefault(origin_of(tools[name]), []).append(schemas[name])
        chars = min(budget * 2, self._result_chars)
        finder = make_finder(free_name(FINDER, self._tools), groups, chars)
        caller = make_caller(free_name(CALLER, self._tools), finder.name)
        for tool in (finder, caller):
            tools[tool.name], schemas[tool.name] = tool, function_of(tool)
        return Offer(tools, schemas, hidden, caller.name)


def is_built_in(tool: BaseTool) -> bool:
    return isinstance(tool, Tool) and not origin_of(tool)


def _held_back(
    sizes: Mapping[str, int],
    tools: Mapping[str, BaseTool],
    refused: frozenset[str],
    tokens: int,
    count: int,
) -> frozenset[str]:
    """None if all fit; else the huge ones; else the origins that have the most to say."""
    everything = frozenset(sizes)
    huge = {name for name, size in sizes.items() if size > tokens // 4}
    for held in (everything & refused, everything & refused | huge):
        rest = everything - held
        if sum(sizes[name] for name in rest) <= tokens and len(rest) + 2 * bool(held) <= count:
            return held
    origins: dict[str, list[str]] = {}
    for name in filter(rest.__contains__, sizes):
        origins.setdefault(origin_of(tools[name]), []).append(name)
    sent: list[str] = []
    for names in sorted(origins.values(), key=lambda names: sum(sizes[name] for name in names)):
        both = sent + names
        # The rest of the budget is for the list of names.
        if sum(sizes[name] for name in both) <= tokens // 3 and len(both) + 2 <= count:
            sent = both
    return everything.difference(sent)


def _tokens(schema: Function, is_plan: bool) -> int:
    return count_tokens(plan.describe(dict(schema)) if is_plan else orjson.dumps(schema).decode())
