"""A Chat Completions request, written in the form that its server wants."""

import hashlib
from collections.abc import Mapping, Sequence

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages

from stepwell.model.client.assembly import Json
from stepwell.model.opaque import REASONING, Opaque, opaque_of
from stepwell.model.quirks import RequestForm
from stepwell.turns import text_of

LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
LONGEST_CALL_ID = 40
# Google's word for a call that another model made.
_UNSIGNED: Json = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}


def write_parameters(wanted: Mapping[str, object], form: RequestForm) -> Json:
    """All but the messages. Of two limits on the reply's length, the later one counts."""
    parameters: Json = {}
    for name, value in wanted.items():
        if name in LIMIT_NAMES and isinstance(value, int):
            parameters = {key: each for key, each in parameters.items() if key not in LIMIT_NAMES}
            name, value = form.limit_name or name, min(value, form.most_output_tokens or value)
        if value is not None and name not in form.dropped and not name.startswith("_"):
            parameters[name] = value
    if form.needs_no_reasoning and "tools" in parameters:
        parameters["reasoning_effort"] = "none"
    if form.lacks_json_schema and "response_format" in parameters:
        parameters["response_format"] = {"type": "json_object"}
    if not parameters.get("stream"):
        parameters.pop("stream_options", None)
    return parameters


def write_messages(
    messages: Sequence[BaseMessage], model: str, form: RequestForm, *, is_deepseek: bool
) -> list[Json]:
    written = []
    for message in messages:
        if isinstance(message, AIMessage):
            sent = _reply(message, model, form)
            if is_deepseek:
                sent.setdefault(REASONING, "")
            elif form.needs_reasoning_back:  # Kimi takes an empty one for none.
                sent[REASONING] = sent.get(REASONING) or " "
        else:
            sent = convert_to_openai_messages(message)
        if sent["role"] == "tool":
            sent.pop("name", None)
            sent["tool_call_id"] = _call_id(sent["tool_call_id"], form)
        written.append(_without(sent, form.dropped))
    return _without_system_role(written) if form.lacks_system_role else written


def _reply(message: AIMessage, model: str, form: RequestForm) -> Json:
    # Blocks of other types are another API's, and its calls are in `tool_calls` as well.
    if not isinstance(message.content, str):
        message = message.model_copy(update={"content": text_of(message)})
    sent, kept = convert_to_openai_messages(message), opaque_of(message)
    if kept.get("model", model) != model or form.is_opaque_stale:
        kept = Opaque()
    elif (reasoning := message.additional_kwargs.get(REASONING)) is not None:
        sent[REASONING] = reasoning
    if calls := sent.get("tool_calls"):
        extras = kept.get("calls") or ([_UNSIGNED] if form.needs_signed_calls else [])
        for call, extra in zip(calls, extras, strict=False):
            call |= _without(dict(extra), form.dropped) | call
        for call in calls:
            call["id"] = _call_id(call["id"], form)
        sent["content"] = sent["content"] or None
    return kept.get("fields", {}) | sent


def _without(fields: Json, dropped: frozenset[str]) -> Json:
    return {key: v for key, v in fields.items() if key not in dropped} if dropped else fields


def _call_id(call_id: str | None, form: RequestForm) -> str | None:
    """Stepwell, or another model, may have made an id that this one refuses."""
    if not call_id or (len(call_id) <= LONGEST_CALL_ID and not form.needs_plain_call_ids):
        return call_id
    digest = hashlib.sha256(call_id.encode(errors="replace")).hexdigest()
    return digest[:9] if form.needs_plain_call_ids else f"call_{digest[:24]}"


def _without_system_role(messages: list[Json]) -> list[Json]:
    merged: list[Json] = []
    for message in messages:
        message = message | {"role": "user"} if message["role"] == "system" else message
        pair = [*merged[-1:], message]
        # Such chat templates also refuse two user messages in a row.
        if merged and all(m["role"] == "user" and isinstance(m["content"], str) for m in pair):
            message = message | {"content": f"{merged.pop()['content']}\n\n{message['content']}"}
        merged.append(message)
    return merged
