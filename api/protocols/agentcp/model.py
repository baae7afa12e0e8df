"""A remote LLM agent as a LangChain chat model.

Such an agent takes one question with a prompt and tool schemas. If it replies with a `tool_call`
block, it waits in that conversation for the result. Anything else needs a new conversation.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from pydantic import Field, InstanceOf

from stepwell.api.protocols.agentcp.link import Inbox, Link
from stepwell.api.protocols.agentcp.messages import PeerMessage, block, content_of
from stepwell.errors import ModelError
from stepwell.runs.records import Json
from stepwell.turns import calls_of, new_id, text_of

_ONE_CALL = "Here only one call in a reply is run: make one at a time, with no {{call1}} in it."
_SPEAKERS = {"human": "User", "ai": "Assistant", "tool": "Tool"}


@dataclass
class PeerSession:
    session_id: str
    inbox: Inbox
    call_ids: Sequence[str | None] = ()
    """What the agent waits for the result of."""


class RemoteModel(BaseChatModel):
    link: Link
    peer: str
    sessions: dict[str, InstanceOf[PeerSession]] = Field(default_factory=dict)
    """The conversation of each thread whose turn is under way."""

    @property
    def _llm_type(self) -> str:
        return "agentcp"

    def bind_tools(
        self, tools: Sequence[Json | type | Callable[..., object] | BaseTool], **options: object
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    def _generate(self, *args: object, **options: object) -> ChatResult:
        raise NotImplementedError("The link belongs to an event loop: call this model from it.")

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: object = None,
        run_manager: object = None,
        tools: Sequence[Json] = (),
        **options: object,
    ) -> ChatResult:
        thread_id, last = get_config()["configurable"]["thread_id"], messages[-1]
        session = self.sessions.get(thread_id)
        if session and isinstance(last, ToolMessage) and last.tool_call_id in session.call_ids:
            content = block("content", _line(last))
        else:
            self.hang_up(thread_id)
            session = self.sessions[thread_id] = PeerSession(*await self.link.open(self.peer))
            content = _opening(messages, list(tools))
        session.call_ids = []
        await self.link.send(session.session_id, self.peer, content)
        while (reply := self._read(await session.inbox.get())) is None:
            pass
        session.call_ids = [call["id"] for call in reply.tool_calls]
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def hang_up(self, thread_id: str) -> None:
        """End the thread's conversation with the agent. Call it after each turn."""
        if session := self.sessions.pop(thread_id, None):
            self.link.close(session.session_id)

    def _read(self, message: PeerMessage) -> AIMessage | None:
        """None for a message that is not yet the reply, such as the agent's reasoning."""
        if failure := message.first("error"):
            raise ModelError(
                f"The model agent {self.peer} failed ({content_of(failure):.200}):"
                " try again, or change STEPWELL_AGENTCP_MODEL."
            )
        if message.first("text/event-stream"):
            # Its address is the peer's to choose, so it is never fetched.
            raise ModelError(
                f"The model agent {self.peer} streams when asked not to:"
                " change STEPWELL_AGENTCP_MODEL."
            )
        if call := message.first("tool_call"):
            return _read_call(call.get("content"))
        return AIMessage(message.text) if message.first("content", "text") else None


def _opening(messages: Sequence[BaseMessage], tools: list[Json]) -> Json:
    prompt = [text_of(message) for message in messages if message.type == "system"]
    said = [message for message in messages if message.type != "system"]
    text = text_of(said[0])
    if len(said) > 1:
        lines = (f"{_SPEAKERS[message.type]}: {_line(message)}" for message in said)
        text = "\n\n".join(["Give the assistant's next reply in this conversation.", *lines])
    prompt += [_ONE_CALL] if tools else []
    return block("content", text, prompt="\n\n".join(prompt), tools=tools, stream=False)


def _line(message: BaseMessage) -> str:
    if message.type == "tool":
        # Never bare JSON, of which the SDK would pass on only a field named `text`.
        return f"{message.name or 'The call'} returned {text_of(message)}"
    calls = (
        f"(called {call['name']} with {json.dumps(call['args'], ensure_ascii=False)})"
        for call in calls_of(message)
    )
    return " ".join([text_of(message), *calls]).strip()


def _read_call(content: Any) -> AIMessage:
    try:
        call = json.loads(content) if isinstance(content, str) else content
        name, args = call["tool_name"], call.get("tool_args") or {}
        args = json.loads(args) if isinstance(args, str) else args
        return AIMessage("", tool_calls=[{"id": new_id(), "name": name, "args": args}])
    except (ValueError, KeyError, TypeError, RecursionError):
        # The graph tells the model what was wrong, and asks again.
        return AIMessage("", invalid_tool_calls=[{"id": None, "name": None, "args": str(content)}])
