"""The two agents, behind one interface, with the same model, limits and approvals."""

import asyncio
import contextlib
import datetime
import json
import time

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, wrap_tool_call
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import ToolMessage, convert_to_openai_messages
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stepwell.errors import ToolError
from stepwell.graphs import build_agent
from stepwell.local import start_engine
from stepwell.scope import CallScope, current_call
from stepwell.settings import DEEPSEEK_URL
from stepwell.tools.contract import conduct_of

OUTPUT_TOKENS = 768
STEPS = 6
PEER_PROMPT = """\
You are a careful assistant with tools. Today is {today:%A, %Y-%m-%d}.
Call a tool whenever one fits the request; never guess what a tool can tell you. \
Make independent calls together. \
If no tool fits, call none, and answer briefly or say that you cannot. \
Change files only when asked to.
Once you have the results, answer in a few plain sentences, in the user's language."""


class Meter(AsyncCallbackHandler):
    """Counts both agents' model calls in the same way, and keeps what was sent and received."""

    def __init__(self):
        self.usage = dict.fromkeys(
            ("model_calls", "input_tokens", "cached_tokens", "output_tokens"), 0
        )
        self.transcript = []
        self.seconds = 0

    @contextlib.contextmanager
    def timing(self):
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - started

    async def on_chat_model_start(self, serialized, messages, **_):
        self.usage["model_calls"] += 1
        self.transcript.append({"prompt": convert_to_openai_messages(messages[0])})

    async def on_llm_end(self, response, **_):
        reply = response.generations[0][0].message
        used = reply.usage_metadata or {}
        self.usage["input_tokens"] += used.get("input_tokens", 0)
        self.usage["cached_tokens"] += used.get("input_token_details", {}).get("cache_read", 0)
        self.usage["output_tokens"] += used.get("output_tokens", 0)
        fields = {"content", "tool_calls", "invalid_tool_calls"}
        self.transcript[-1]["reply"] = reply.model_dump(include=fields)


class Contender:
    """One agent for one case. A subclass supplies `build(tools)`."""

    def __init__(self, settings):
        self.settings = settings.model_copy(
            update={"max_output_tokens": OUTPUT_TOKENS, "max_steps": STEPS}
        )
        self.meter = Meter()
        self._config = {"callbacks": [self.meter], "configurable": {"thread_id": "case"}}

    async def first_calls(self, tools, question):
        """The calls of the first reply, none of which is run."""
        stream = self.build(tools).astream(
            {"messages": [("user", question)]},
            self._config,
            stream_mode="updates",
            interrupt_after=[self.first_node],
        )
        messages = []
        with self.meter.timing():
            async for update in stream:
                messages += (update.get(self.first_node) or {}).get("messages", [])
        calls = [call for message in messages for call in getattr(message, "tool_calls", ())]
        return [(call["name"], call["args"]) for call in calls]

    async def converse(self, tools, questions):
        """Yield each turn's messages, from the question to the answer."""
        graph = self.build(tools)
        for question in questions:
            with self.meter.timing():
                state = await graph.ainvoke({"messages": [("user", question)]}, self._config)
                # Only what no standing approval may cover is left to ask about.
                while state.get("__interrupt__"):
                    state = await graph.ainvoke(Command(resume="reject"), self._config)
            messages = state["messages"]
            yield messages[max(i for i, m in enumerate(messages) if m.type == "human") :]


class Stepwell(Contender):
    first_node = "extract_intent"

    def build(self, tools):
        approving = self.settings.model_copy(update={"auto_approve": tuple(t.name for t in tools)})
        return build_agent(tools=tools, checkpointer=InMemorySaver(), settings=approving)


class CreateAgent(Contender):
    first_node = "model"

    def build(self, tools):
        # One more than the rounds of calls, for the answer.
        limit = ModelCallLimitMiddleware(run_limit=STEPS + 1, exit_behavior="end")
        return create_agent(
            _plain_model(self.settings),
            tools,
            system_prompt=PEER_PROMPT.format(today=datetime.date.today()),
            middleware=[limit, _run_as_stepwell_would],
            checkpointer=InMemorySaver(),
        )


CONTENDERS = {"stepwell": Stepwell, "create_agent": CreateAgent}


def connection(settings):
    """The configured model's address, key and name."""
    if settings.provider == "embedded":
        endpoint = start_engine(settings)
        return endpoint.url, endpoint.key, endpoint.name
    key = settings.model_key if settings.model_url else settings.deepseek_api_key
    name = settings.model or "deepseek-flash"
    return settings.model_url or DEEPSEEK_URL, key.get_secret_value() if key else "none", name


def _plain_model(settings):
    url, key, name = connection(settings)
    body = {"max_tokens": settings.max_output_tokens}
    if name.startswith("deepseek"):
        body["thinking"] = {"type": "disabled"}
    return ChatOpenAI(
        model=name,
        base_url=url,
        api_key=key,
        temperature=0,
        extra_body=body,
        timeout=settings.model_timeout_seconds,
    )


@wrap_tool_call
async def _run_as_stepwell_would(request, handler):
    """Gives the peer the same standing approval, and a failed call's message, not a crash."""
    call = request.tool_call
    question = next(m.text for m in reversed(request.state["messages"]) if m.type == "human")
    current_call.set(CallScope(question=question, approved=True))
    try:
        if request.tool and await asyncio.to_thread(_needs_person, request.tool, call["args"]):
            raise ToolError("The user declined this call.")
        return await handler(request)
    except ToolError as error:
        content = json.dumps({"error": str(error)}, ensure_ascii=False)
        return ToolMessage(content, tool_call_id=call["id"], name=call["name"], status="error")


def _needs_person(tool, arguments):
    impact = conduct_of(tool).impact
    try:
        return (impact(arguments) if callable(impact) else impact).needs_person
    except (KeyError, TypeError):
        # The arguments are malformed, which the tool's own validation reports.
        return False
