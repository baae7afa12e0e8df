"""The `plan` call style: tools, calls and results as plain text, and the reply as JSON."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from stepwell.model.media import TOOL_IMAGES
from stepwell.notes import notes_of, text_notes_of
from stepwell.turns import calls_of, own_words, rounds_in, text_of

Schema = dict[str, Any]

MOST_PLANNED_CALLS = 8
_REFERENCE = {"type": "string", "pattern": r"^\{\{call[0-9]+(\.[a-zA-Z0-9_]+)*\}\}$"}
_RULE = """\
Reply with one JSON object that holds "intent" (the user's request, restated in a line), \
"keywords", and either "calls" (one for each step of it, each with "id", "tool" and "args") or \
"answer"."""


class PlanFormat:
    """How a plan is asked for. This is all that a capable model needs."""

    has_labels = True
    """Whether each call states the name by which others refer to it."""
    after_question = ""
    """What follows the thread, for one reply alone."""
    tools: Collection[str] = ()
    """Where set, the only ones that this reply may call."""
    must_call = False
    most_calls = MOST_PLANNED_CALLS
    actions: Collection[str] = ()
    """The tools with side effects that the question most likely asks for."""
    may_need_sum = True
    example_words: Collection[str] = ()
    """The subjects of the examples in `after_question`."""

    def without_examples(self) -> "PlanFormat":
        return self

    def instructions(self) -> str:
        opening = self.opening("...", ["..."])
        calls = write_plan(opening, [("call1", "...", {"name": "value"})], "")
        return f"{_RULE}\n\nTo make calls:\n{calls}\nTo answer:\n{write_plan(opening, [], '...')}"

    def opening(self, intent: str, keywords: Sequence[str]) -> Schema:
        """What a turn's first reply has before its calls or its answer."""
        return {"intent": intent, "keywords": keywords} if intent else {}

    def opening_schema(self, tools: Sequence[str]) -> Schema:
        """Before calls to these tools, or with none, before an answer."""
        # Loose bounds: barred from the next keyword, a model rambles on inside the last one.
        words = {"type": "array", "items": {"type": "string", "maxLength": 80}, "maxItems": 20}
        return {"intent": {"type": "string", "maxLength": 400}, "keywords": words}

    def answer_schema(self, turn: Sequence[BaseMessage]) -> Schema:
        return {"type": "string"}

    def text_schema(self, tool: str, argument: str) -> Schema:
        """For each of the tool's arguments that is free text."""
        return {"type": "string"}

    def result(self, result: BaseMessage) -> str:
        return text_of(result)

    def after_results(self, question: str, *, have_all_failed: bool) -> str:
        return 'Reply with more "calls", or with the "answer".'


def label_of(call: ToolCall, position: int) -> str:
    """The name by which later calls refer to this one: its plan id, or its place in its reply."""
    planned = re.match(r"call\d+(?=_)", call["id"] or "")
    return planned[0] if planned else f"call{position + 1}"


def describe(tool: Schema) -> str:
    parameters = tool.get("parameters", {})
    return f"- {tool['name']}({_fields(parameters)}): {' '.join(tool['description'].split())}"


def _fields(schema: Schema) -> str:
    return ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {_type(field)}"
        + (f" /* {field['description']} */" if field.get("description") else "")
        for name, field in schema.get("properties", {}).items()
    )


def _type(schema: object) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        return "|".join(map(_dump, schema["enum"]))
    if options := schema.get("anyOf"):
        return "|".join(_type(option) for option in options if option != {"type": "null"})
    if schema.get("properties"):
        return f"{{{_fields(schema)}}}"
    return f"[{_type(schema['items'])}]" if "items" in schema else str(schema.get("type", "any"))


def reply_schema(
    tools: Sequence[Schema], turn: Sequence[BaseMessage], form: PlanFormat, *, must_call: bool
) -> Schema:
    """The shape of the next reply, for servers that can hold a model to it."""
    opening = form.opening_schema([]) if len(turn) == 1 else {}
    answer = _object(**opening, answer=form.answer_schema(turn))
    if not tools:
        return answer
    opening = opening and form.opening_schema([tool["name"] for tool in tools])
    label = {"id": {"type": "string", "pattern": "^call[0-9]{1,2}$"}} if form.has_labels else {}
    steps = [_object(**label, tool={"const": t["name"]}, args=_arguments(t, form)) for t in tools]
    limits = {"minItems": 1, "maxItems": form.most_calls}
    calls = _object(**opening, calls={"type": "array", "items": {"anyOf": steps}, **limits})
    return calls if must_call else {"anyOf": [calls, answer]}


def _object(**properties: Schema) -> Schema:
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


def _arguments(tool: Schema, form: PlanFormat) -> Schema:
    parameters = tool.get("parameters", {})
    shapes = {name: _shape(field) for name, field in parameters.get("properties", {}).items()}
    for name, shape in shapes.items():
        if shape == {"type": "string"}:
            shapes[name] = form.text_schema(tool["name"], name)
        elif shape.get("type") in ("number", "integer"):
            shapes[name] = {"anyOf": [shape, _REFERENCE]}
    return _object(**shapes) | {"required": parameters.get("required", [])}


def _shape(schema: object) -> Schema:
    """Only the structure: servers turn patterns and bounds into huge grammars, or refuse them."""
    if not isinstance(schema, dict):
        return {}
    shape = {key: schema[key] for key in ("type", "enum", "const", "required") if key in schema}
    if "anyOf" in schema:
        shape["anyOf"] = [_shape(option) for option in schema["anyOf"]]
    if "items" in schema:
        shape["items"] = _shape(schema["items"])
    if "properties" in schema:
        shape["properties"] = {name: _shape(field) for name, field in schema["properties"].items()}
    return shape


def transcribe(messages: Sequence[BaseMessage], form: PlanFormat) -> list[BaseMessage]:
    """The thread as the model would have written and read it in this style."""
    rounds = iter(rounds_in(messages))
    transcript: list[BaseMessage] = []
    question = ""
    for message in messages:
        if message.type == "human" and message.id != TOOL_IMAGES:
            question = own_words(text_of(message))
        if message.type == "ai":
            transcript.append(_as_plan(message, form))
        elif message.type != "tool":
            transcript.append(message)
        if calls_of(message):
            transcript.append(_results(next(rounds), question, form))
    return transcript


def write_plan(
    opening: Schema, steps: Sequence[tuple[str | None, str, Mapping[str, object]]], answer: str
) -> str:
    """One call to a line: run together, a small model tends to close the list after the first."""
    if not steps:
        return _dump(opening | {"answer": answer})
    lines = (
        _dump(({"id": label} if label else {}) | {"tool": name, "args": args})
        for label, name, args in steps
    )
    return _dump(opening | {"calls": []})[:-2] + "\n  " + ",\n  ".join(lines) + "\n]}"


def _as_plan(message: BaseMessage, form: PlanFormat) -> AIMessage:
    notes = notes_of(message)
    opening = form.opening(notes.get("intent", ""), notes.get("keywords", []))
    steps = [
        (label_of(call, place) if form.has_labels else None, call["name"], call["args"])
        for place, call in enumerate(calls_of(message))
    ]
    plan = AIMessage(write_plan(opening, steps, text_of(message)))
    if reasoning := text_notes_of(message).get("reasoning_content"):
        plan.additional_kwargs["reasoning_content"] = reasoning
    return plan


def _results(
    calls: Sequence[tuple[ToolCall, ToolMessage | None]], question: str, form: PlanFormat
) -> HumanMessage:
    lines = [
        f"{label_of(call, position)} {call['name']}: {form.result(result)}"
        for position, (call, result) in enumerate(calls)
        if result
    ]
    have_all_failed = all(result and result.status == "error" for _, result in calls)
    closing = form.after_results(question, have_all_failed=have_all_failed)
    return HumanMessage("\n".join(["Results:", *lines, "", closing]))


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
