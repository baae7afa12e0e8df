"""One real round with a model: a tool call, and an answer from its result."""

import secrets
from dataclasses import dataclass, replace

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from stepwell.model.live_text import LiveText
from stepwell.model.plan import PlanFormat
from stepwell.model.profile import Profile
from stepwell.model.recovery import Exchange
from stepwell.model.request import Request
from stepwell.model.truncation import learn_window

TIGHT_WINDOW = 8192
_QUESTION = "Call get_code with the name Ada, and then tell me the code."
_TOOL = {
    "name": "get_code",
    "description": "Gives the code that belongs to a name.",
    "parameters": {
        "type": "object",
        "properties": {"name": {"type": "string"}},
        "required": ["name"],
    },
}


@dataclass(frozen=True)
class Trial:
    has_called: bool
    lacks: list[str]


async def try_model(model: BaseChatModel, profile: Profile, seconds: float) -> Trial:
    """Learns the server afresh. A `ModelError` says why there was no reply."""
    await profile.quirks.forget()
    messages: list[BaseMessage] = [HumanMessage(_QUESTION)]
    request = Request(model, profile, messages, [_TOOL], (), 1, seconds, PlanFormat())
    exchange = Exchange(request, LiveText(None))
    reply = await exchange.ask()
    lacks = []
    if reply.calls:
        code = str(1000 + secrets.randbelow(9000))
        results = [ToolMessage(code, tool_call_id=call["id"]) for call in reply.calls]
        messages = [*messages, exchange.message(reply, {}), *results]
        answer = await Exchange(replace(request, messages=messages), LiveText(None)).ask()
        if code not in answer.text:
            lacks.append("The answer did not use the tool's result: the server may not pass it on.")
    else:
        lacks.append(
            "The model made no tool call when it was asked for one, so it may never use a tool:"
            " turn on tool calls in its server, or try STEPWELL_CALL_STYLE=plan."
        )
    if not exchange.usage["input_tokens"]:
        lacks.append("The server reports no usage, so STEPWELL_MAX_TOKENS has no effect.")
    await learn_window(request, is_urgent=True)
    return Trial(bool(reply.calls), lacks + _learnt_lacks(profile))


def _learnt_lacks(profile: Profile) -> list[str]:
    known, lacks = profile.quirks.known, []
    if known.lacks_tools:
        lacks.append("The server refuses native tool calls, so calls are asked for as a plan.")
    if known.form.dropped:
        lacks.append(
            f"Left out, as the server refuses it: {', '.join(sorted(known.form.dropped))}."
        )
    if known.form.needs_no_reasoning:
        lacks.append("Reasoning is off, to allow tools; STEPWELL_THINKING=true turns it on.")
    if known.window_tokens and known.window_tokens < TIGHT_WINDOW:
        lacks.append(
            f"A window of {known.window_tokens:,} tokens leaves little room for results: raise it"
            " on the server (for Ollama, with OLLAMA_CONTEXT_LENGTH)."
        )
    return lacks
