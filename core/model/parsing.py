"""Reading a model's finished output, in either call style, into one `Reply`.

Only what is unambiguous is repaired. Anything else raises `BadReply`, and the model is asked again.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall

from stepwell.model.written import bare_calls, markup
from stepwell.text import storable
from stepwell.turns import calls_of, new_id, text_of

MAX_ARGUMENT_DEPTH = 32
_FENCE = re.compile(r"```[a-zA-Z0-9]*+(.*?)```", re.S)
_PLAN = re.compile(r'\{\s*"(use|intent|keywords|calls|answer)"\s*:')
_DECODER = json.JSONDecoder(strict=False, parse_constant=str)
_THOUGHT = re.compile(r"\s*<(think|thought)>.*?(?:</\1>|\Z)", re.S)
# Where the chat template opens the thought, only its end is in the text.
_THOUGHT_END = re.compile(r"(?:^|(?<=\n))</think>|(?<=[.!?。！？]) ?</think>|</think>(?=\n\n)")
_EMPTY = "Your reply was empty. Answer the user, or call a tool."
_LEAKED = "Your reply held tool-call markup as text. Make a proper call, or answer in plain words."
MAYBE_AN_EXAMPLE = (
    "Your reply held a tool call as text, and nothing was run. If you meant it, make a proper call."
    " If it is only an example for me to read, send the same reply again."
)


@dataclass(frozen=True)
class Reply:
    """Calls to make, or else the answer."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    intent: str = ""
    keywords: list[str] = field(default_factory=list)
    is_cut: bool = False


class BadReply(Exception):
    """The message tells the model what was wrong; `cause` tells the user."""

    def __init__(self, feedback: str, cause: str) -> None:
        super().__init__(feedback)
        self.cause = cause


def without_thought(text: str) -> str:
    """Some servers leave the model's reasoning at the start of its text."""
    thought = _THOUGHT.match(text) or unopened_thought(text)
    return text[thought.end() if thought else 0 :].lstrip()


def unopened_thought(text: str) -> re.Match[str] | None:
    """The end of reasoning that has no opening tag. A tag that is quoted ends nothing."""
    if (first := text.find("</think>")) < 0 or "<think>" in text[:first]:
        return None
    end = _THOUGHT_END.search(text, max(first - 1, 0))
    return end if end and not text.count("`", 0, end.start()) % 2 else None


def parse(
    message: AIMessage,
    history: Sequence[BaseMessage],
    *,
    is_plan: bool,
    tools: tuple[str, ...] = (),
    allows_examples: bool = False,
) -> Reply:
    text = storable(without_thought(text_of(message)).rstrip())
    reply = Reply(text, [_call(*raw) for raw in _raw_calls(message)])
    if is_plan and not reply.calls and not _is_bare_call(text, tools):
        reply = _read_plan(text, history) or reply
    marker = markup.MARKER.search(reply.text)
    if marker and not (marker.start() and markup.is_only_named(reply.text, tools)):
        reply = _recover_markup(reply, reply.text[: marker.start()], history)
    elif found := bare_calls.find_calls(reply.text, tools):
        reply = _recover_bare_calls(reply, found, history, allows_examples=allows_examples)
    if not reply.text and not reply.calls:
        raise BadReply(_EMPTY, "its reply was empty")
    return replace(reply, calls=_with_fresh_ids(reply.calls, history))


def _raw_calls(message: AIMessage) -> list[tuple[object, object, str | None]]:
    # A chunk's `tool_calls` would not do: LangChain completes cut-off JSON there.
    if isinstance(message, AIMessageChunk):
        return [(call["name"], call["args"], call["id"]) for call in message.tool_call_chunks]
    valid = [(call["name"], call["args"], call["id"]) for call in message.tool_calls]
    return [*valid, *((c["name"], c["args"], c["id"]) for c in message.invalid_tool_calls)]


def _call(name: object, args: object, call_id: str | None = None) -> ToolCall:
    if not name or not isinstance(name, str):
        raise BadReply("A tool call of yours had no tool name.", "it named no tool in a call")
    raw = args
    try:
        for _ in range(2):  # Some models encode the arguments twice.
            if isinstance(args, str):
                args = _load(args) if args.strip() else {}
        args = _plain({} if args is None else args, MAX_ARGUMENT_DEPTH)
        if not isinstance(args, dict):
            raise ValueError("not an object")
    except (ValueError, RecursionError) as error:
        raise BadReply(
            f"The arguments of your {name} call were not a valid JSON object ({error}):"
            f" {str(raw)[:200]}\nNothing was run. Send your calls again.",
            f"its arguments for {name} were not valid JSON",
        ) from None
    return ToolCall(name=storable(name), args=args, id=call_id, type="tool_call")


def _load(text: str) -> object:
    fenced = _FENCE.fullmatch(text.strip())
    return _DECODER.decode(fenced[1] if fenced else text)


def _plain(value: object, depth: int) -> object:
    """The value in a form that every checkpointer can store."""
    if depth < 0:
        raise ValueError(f"nested more than {MAX_ARGUMENT_DEPTH} deep")
    if isinstance(value, dict):
        return {storable(str(key)): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth - 1) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    return storable(value) if isinstance(value, str) else value


def _read_plan(text: str, history: Sequence[BaseMessage]) -> Reply | None:
    """None where the model answered in plain words."""
    is_bare = re.match(r"(```(json)?\s*+)?(\{|\[\s*+[{\d]\W*+\Z|\[\s*+\{)", text, re.I)
    if not is_bare:
        if not (start := _PLAN.search(text)):
            return None
        text = text[start.start() :]
    try:
        text = text[text.index("{") :]
        plan, end = _DECODER.raw_decode(text)
        text, rest = text[:end], text[end:]
        if not is_bare and _is_quoted(text, history):
            return None
        if _PLAN.search(rest):
            raise ValueError("more than one object")
        steps = [_read_step(step) for step in plan.get("calls") or ()]
        answer, keywords = plan.get("answer"), plan.get("keywords")
        if not isinstance(answer, str | None):
            answer = json.dumps(answer, ensure_ascii=False)
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError) as error:
        raise BadReply(
            f"Your reply was not one JSON object of the required shape ({error!r}). Send it again.",
            "its plan was not valid JSON",
        ) from None
    if steps and _is_quoted(text, history):
        raise BadReply(
            "You copied that plan from the conversation. Reply with your own.",
            "it copied a plan from the conversation",
        )
    # A reference names a call by its label, which therefore starts the call's id.
    calls = [_call(name, args, f"{label or 'call'}_{new_id()[:8]}") for name, args, label in steps]
    return Reply(
        "" if calls or answer is None else storable(str(answer)).strip(),
        calls,
        storable(str(plan.get("intent") or "")),
        [storable(str(word)) for word in keywords] if isinstance(keywords, list) else [],
    )


def _read_step(step: dict[str, object]) -> tuple[object, object, object]:
    step = {{"name": "tool", "arguments": "args"}.get(key, key): v for key, v in step.items()}
    if "args" not in step and (strays := step.keys() - {"id", "tool"}):
        raise ValueError(f"{min(strays)} must stand inside args")
    return step["tool"], step.get("args"), step.get("id")


def _recover_markup(reply: Reply, before: str, history: Sequence[BaseMessage]) -> Reply:
    if reply.calls:
        return replace(reply, text=before.rstrip())
    written = markup.read_calls(reply.text)
    if before.count("`") % 2 and not before.startswith("```"):  # An example, set as code.
        return reply
    if any(markup.mentions(text, reply.text) for text in _outside_texts(history)):
        # The model may be repeating what it read, so none of this markup is ever a call.
        if all(_is_quoted(call.source, history) for call in written):
            return reply
    elif written:
        calls = [_call(each.name, each.args) for each in written]
        return replace(reply, text="" if before.startswith("```") else before.rstrip(), calls=calls)
    raise BadReply(_LEAKED, "it wrote tool calls as text")


def _is_bare_call(text: str, tools: tuple[str, ...]) -> bool:
    found = None if _PLAN.search(text) else bare_calls.find_calls(text, tools)
    return bool(found and found.calls)


def _recover_bare_calls(
    reply: Reply, found: bare_calls.Found, history: Sequence[BaseMessage], *, allows_examples: bool
) -> Reply:
    before = reply.text[: found.start].rstrip()
    if reply.calls:
        return replace(reply, text=before)
    if found.calls and all(_is_quoted(call.source, history) for call in found.calls):
        return reply
    is_explained = before and (found.rest or reply.text.startswith("```", found.start))
    if is_explained or found.may_be_data:
        if allows_examples:
            return reply
        raise BadReply(MAYBE_AN_EXAMPLE, "it wrote tool calls as text")
    # The model may be rewording a call that it read, and that is never its own choice.
    texts = [text for text in _outside_texts(history) if "{" in text]
    is_prompted = any(call.name in text for call in found.calls for text in texts)
    if is_prompted or found.rest or not found.calls:
        raise BadReply(_LEAKED, "it wrote tool calls as text")
    return replace(reply, text=before, calls=[_call(each.name, each.args) for each in found.calls])


def _outside_texts(history: Sequence[BaseMessage]) -> list[str]:
    return [text_of(message) for message in history if message.type in ("human", "tool")]


def _is_quoted(passage: str, history: Sequence[BaseMessage]) -> bool:
    def bare(text: str) -> str:  # A tool's result is JSON, which escapes all but plain ASCII.
        return re.sub(r"\\+(u[0-9a-fA-F]{4}|[nrt])?|[^!-~]", "", text)

    return any(bare(passage) in bare(text) for text in _outside_texts(history))


def _with_fresh_ids(calls: list[ToolCall], history: Sequence[BaseMessage]) -> list[ToolCall]:
    """Some servers give no ids, and some give the same one every time."""
    used = {call["id"] for message in history for call in calls_of(message)}
    for call in calls:
        if call["id"] in used or not re.fullmatch(r"[\w.:-]{1,64}", call["id"] or "", re.ASCII):
            call["id"] = f"call_{new_id()[-12:]}"
        used.add(call["id"])
    return calls
