"""A remote LLM agent as a LangChain chat model.

Such an agent takes one question with a prompt and tool schemas. If it replies with a `tool_call`
block, it waits in that conversation for the result. Anything else needs a new conversation.
"""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from stepwell.api.agentcp.link import MOST_SESSIONS, Inbox, Link
from stepwell.api.agentcp.messages import Message, block, content_of
from stepwell.errors import ModelError
from stepwell.runs.records import Json
from stepwell.turns import calls_of, new_id, results_in, text_of

_ONE_CALL = "Here only one call in a reply is run: make one at a time, with no {{call1}} in it."
_SPEAKERS = {"human": "User", "ai": "Assistant", "tool": "Tool"}


class RemoteModel(BaseChatModel):
    link: Link
    peer: str
    waiting: dict[str, tuple[str, Inbox]] = Field(default_factory=dict)
    """By call id, each conversation in which the agent waits for a result."""

    @property
    def _llm_type(self) -> str:
        return "agentcp"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Any:
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        raise NotImplementedError("The link belongs to an event loop: call this model from it.")

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        if session := self._awaiting(messages):
            content = block("content", _line(messages[-1]))
        else:
            session = await self.link.open(self.peer)
            content = _opening(messages, options.get("tools", []))
        session_id, inbox = session
        reply = None
        try:
            await self.link.send(session_id, self.peer, content)
            while not (reply := self._read(await inbox.get())):
                pass
        finally:
            if reply and reply.tool_calls:
                self._keep(reply.tool_calls[0]["id"] or "", session)
            else:
                self.link.close(session_id)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _awaiting(self, messages: Sequence[BaseMessage]) -> tuple[str, Inbox] | None:
        """The conversation that the last message answers. Those that were passed over end."""
        last = messages[-1]
        found = self.waiting.pop(last.tool_call_id, None) if isinstance(last, ToolMessage) else None
        for result in results_in(messages):
            if stale := self.waiting.pop(result.tool_call_id, None):
                self.link.close(stale[0])
        return found

    def _keep(self, call_id: str, session: tuple[str, Inbox]) -> None:
        self.waiting[call_id] = session
        # A turn that is cancelled never comes back for its conversation.
        if len(self.waiting) > MOST_SESSIONS:
            self.link.close(self.waiting.pop(next(iter(self.waiting)))[0])

    def _read(self, message: Message) -> AIMessage | None:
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
        return AIMessage("", tool_calls=[{"id": new_id(), "name": name, "args": _object(args)}])
    except (ValueError, KeyError, TypeError, RecursionError):
        # The graph tells the model what was wrong, and asks again.
        return AIMessage("", invalid_tool_calls=[{"id": None, "name": None, "args": str(content)}])


def _object(args: Any) -> Any:
    return json.loads(args) if isinstance(args, str) else args
