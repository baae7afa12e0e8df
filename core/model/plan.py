"""The `plan` call style: tools, calls and results as plain text, and the reply as JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from stepwell.turns import calls_of, is_chinese, own_words, rounds_in, text_of

Schema = dict[str, Any]

MOST_PLANNED_CALLS = 8
REPEATED_CHARS = 200
# Small models write line ends raw. Barred from that, they close the string and lose the rest.
_TEXT = {"type": "string", "pattern": r'^([^"\\]|\\["\\/bfnrtu])*$'}
# After a reference's braces, a small model closes one bracket too many. These must pair up.
_FORMULA = {
    "type": "string",
    "pattern": "^" + r'([^"\\()]|\(' * 6 + r'[^"\\()]*' + r"\))*" * 6 + "$",
}
_REFERENCE = {"type": "string", "pattern": r"^\{\{call[0-9]+(\.[a-zA-Z0-9_]+)*\}\}$"}
_NEXT_STEPS = {
    False: (
        'If something is still to be calculated, saved or done, reply {"calls": [...]}. Otherwise'
        ' answer my request from the results, in full sentences in my language: {"answer": "..."}',
        '如果还需要计算、保存或别的操作，回复 {"calls": [...]}。'
        '否则根据结果，用完整的中文句子回答我的请求：{"answer": "..."}',
    ),
    True: (
        'The call failed. If other arguments or another tool would work, reply {"calls": [...]}.'
        ' Otherwise tell me what could not be done, in my language: {"answer": "..."}',
        '调用出错了。如果换个参数或工具能完成，回复 {"calls": [...]}。'
        '否则用中文告诉我什么没做成：{"answer": "..."}',
    ),
}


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


def _type(schema: Any) -> str:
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
    tools: Sequence[Schema], turn: Sequence[BaseMessage], *, must_call: bool
) -> Schema:
    """The shape of the next reply, for servers that can hold a model to it."""
    opening: Schema = {}
    text = _TEXT
    if len(turn) == 1:
        # Loose bounds: barred from the next keyword, a model rambles on inside the last one.
        words = {"type": "array", "items": {"type": "string", "maxLength": 80}, "maxItems": 20}
        opening = {"intent": {"type": "string", "maxLength": 400}, "keywords": words}
    elif is_chinese(text_of(turn[0])):
        # After English results a small model drifts into English, unless its start is forced.
        text = _TEXT | {"pattern": f"^[\u4e00-\u9fff]{_TEXT['pattern'][1:]}"}
    answer = _object(**opening, answer=text)
    if not tools:
        return answer
    label = {"type": "string", "pattern": "^call[0-9]{1,2}$"}
    steps = [_object(id=label, tool={"const": t["name"]}, args=_arguments(t)) for t in tools]
    limits = {"minItems": 1, "maxItems": MOST_PLANNED_CALLS}
    calls = _object(**opening, calls={"type": "array", "items": {"anyOf": steps}, **limits})
    return calls if must_call else {"anyOf": [calls, answer]}


def _object(**properties: Schema) -> Schema:
    required = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **required}


def _arguments(tool: Schema) -> Schema:
    parameters = tool.get("parameters", {})
    shapes = {name: _shape(field) for name, field in parameters.get("properties", {}).items()}
    for name, shape in shapes.items():
        if shape == {"type": "string"}:
            shapes[name] = _FORMULA if tool["name"] == "calculate" else _TEXT
        elif shape.get("type") in ("number", "integer"):
            shapes[name] = {"anyOf": [shape, _REFERENCE]}
    return _object(**shapes) | {"required": parameters.get("required", [])}


def _shape(schema: Any) -> Schema:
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


def transcribe(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The thread as the model would have written and read it in this style."""
    rounds = iter(rounds_in(messages))
    transcript: list[BaseMessage] = []
    question = ""
    for message in messages:
        if message.type == "human":
            question = own_words(text_of(message))
        if message.type == "ai":
            plan = _plan_of(message)
            transcript.append(AIMessage(plan, additional_kwargs=_reasoning_of(message)))
        elif message.type != "tool":
            transcript.append(message)
        if calls_of(message):
            transcript.append(_results(next(rounds), question))
    return transcript


def write_plan(opening: Schema, steps: Sequence[tuple[str, str, Schema]], answer: str) -> str:
    """One call to a line: run together, a small model tends to close the list after the first."""
    if not steps:
        return _dump(opening | {"answer": answer})
    lines = (_dump({"id": label, "tool": name, "args": args}) for label, name, args in steps)
    return _dump(opening | {"calls": []})[:-2] + "\n  " + ",\n  ".join(lines) + "\n]}"


def _plan_of(message: BaseMessage) -> str:
    notes = message.response_metadata
    opening = {key: notes[key] for key in ("intent", "keywords") if key in notes}
    steps = [
        (label_of(c, place), c["name"], c["args"]) for place, c in enumerate(calls_of(message))
    ]
    return write_plan(opening, steps, text_of(message))


def _reasoning_of(message: BaseMessage) -> Schema:
    return {k: v for k, v in message.additional_kwargs.items() if k == "reasoning_content"}


def _results(calls: Sequence[tuple[ToolCall, ToolMessage | None]], question: str) -> HumanMessage:
    lines = [
        f"{label_of(call, position)} {call['name']}: {text_of(result)}"
        for position, (call, result) in enumerate(calls)
        if result
    ]
    # Told that one call of several failed, a small model gives up on the results that it has.
    has_failed = all(result and result.status == "error" for _, result in calls)
    # A small model heeds what it read last, so the request is repeated, in its own language.
    next_step = _NEXT_STEPS[has_failed][is_chinese(question)]
    request = question if len(question) <= REPEATED_CHARS else f"…{question[-REPEATED_CHARS:]}"
    return HumanMessage("\n".join(["Results:", *lines, "", f"> {request}", next_step]))


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
