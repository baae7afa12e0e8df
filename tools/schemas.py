"""A tool's schema as a model is shown it.

Model servers refuse a whole request for one schema that they dislike, and each dislikes other
things. So only the plainest keywords are sent. A call is still checked against the real schema.
"""

import json
from collections.abc import Iterator
from typing import TypedDict
from urllib.parse import unquote

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import JsonValue

from stepwell.text import storable
from stepwell.tools.contract import Args, Tool
from stepwell.tools.names import own_name_of

JsonSchema = dict[str, JsonValue]

DESCRIPTION_CHARS = 4_000
MOST_DEPTH = 10
MOST_PARTS = 2_000
TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
BOUNDS = ("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength")
OWNERS = {
    "items": "array",
    "properties": "object",
    "required": "object",
    "additionalProperties": "object",
}
TOLD_IN_WORDS = ("format", "pattern", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


class Function(TypedDict):
    name: str
    description: str
    parameters: JsonSchema


def function_of(tool: BaseTool) -> Function:
    """The tool as an OpenAI function."""
    schema = tool.args_schema
    if not isinstance(schema, dict):
        schema = convert_to_openai_function(tool).get("parameters", {})
    description = tool.description or own_name_of(tool)
    if not (own_name_of(tool).isascii() or own_name_of(tool) in description):
        description = f"{own_name_of(tool)}: {description}"
    parameters = schema if isinstance(tool, Tool) else _sendable(_Simplifier(schema).parameters())
    return Function(name=tool.name, description=_short(description), parameters=parameters)


def fields_of(schema: JsonSchema) -> dict[str, JsonSchema]:
    fields = schema.get("properties")
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {name: field if isinstance(field, dict) else {} for name, field in pairs}


def required_in(schema: JsonSchema) -> list[str]:
    return [name for name in _list(schema.get("required")) if isinstance(name, str)]


def takes_null(schema: JsonSchema) -> bool:
    """Whether a simplified schema says so."""
    options = [schema, *_objects(schema.get("anyOf"))]
    return any(each.get("type") == "null" or None in _list(each.get("enum")) for each in options)


def problems_in(value: JsonValue | Args, schema: JsonSchema) -> list[str]:
    """How the value misses the schema, as far as the schema can be used. Blocks."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    try:
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
        # An empty registry keeps remote references from being fetched.
        errors = list(kind(schema, registry=Registry()).iter_errors(value))
    except Exception:  # A broken reference, another dialect's pattern: each fails in its own way.
        return []
    return [
        f"{'.'.join(map(str, error.path))}: {error.message[:200]}".removeprefix(": ")
        for error in errors
        if not (error.instance is None and _is_marked_nullable(error.schema))
    ]


def _is_marked_nullable(schema: object) -> bool:
    """OpenAPI's way, which JSON Schema does not know."""
    return isinstance(schema, dict) and schema.get("nullable") is True


class _Simplifier:
    """What cannot be read, or is too deep or too large, becomes the schema that allows anything."""

    def __init__(self, root: JsonSchema) -> None:
        self._root = root
        self._parts = 0

    def parameters(self) -> JsonSchema:
        schema = _one_object(self._simple(self._root, ("#",)))
        # No server takes a choice of schemas here, and OpenAI takes no object without properties.
        kept: JsonSchema = {"type": "object", "properties": schema.get("properties", {})}
        if schema.get("required"):
            kept["required"] = schema["required"]
        if schema.get("additionalProperties", "properties" not in schema):
            kept["additionalProperties"] = True
        return kept

    def _simple(self, schema: JsonValue, path: tuple[str, ...]) -> JsonSchema:
        """`path` has an entry for each level above, which is the reference where one led there."""
        self._parts += 1
        if not isinstance(schema, dict) or self._parts > MOST_PARTS or path.count("") > MOST_DEPTH:
            return {}
        simple: JsonSchema = {}
        if isinstance(ref := schema.get("$ref"), str) and ref and ref not in path:
            simple = self._simple(self._follow(ref), (*path, ref)) if len(path) < 50 else {}
        path = (*path, "")
        for part in _objects(schema.get("allOf")):
            simple = _both(simple, self._simple(part, path))
        simple = _both(simple, _keywords(schema) | self._children(schema, path))
        if options := [*_list(schema.get("anyOf")), *_list(schema.get("oneOf"))]:
            choice = _any_of([self._simple(option, path) for option in options])
            simple = _both(simple, choice)
        return _typed(simple, schema)

    def _children(self, schema: JsonSchema, path: tuple[str, ...]) -> JsonSchema:
        found: JsonSchema = {}
        if isinstance(schema.get("properties"), dict):
            fields = fields_of(schema).items()
            found["properties"] = {name: self._simple(field, path) for name, field in fields}
        if required := required_in(schema):
            found["required"] = list(required)
        if items := [*_objects(schema.get("prefixItems")), *_objects(schema.get("items"))]:
            found["items"] = _any_of([self._simple(item, path) for item in items])
        others = True if schema.get("patternProperties") else schema.get("additionalProperties")
        if isinstance(others, bool | dict):
            found["additionalProperties"] = others is not False and (
                self._simple(others, path) or True
            )
        return found

    def _follow(self, ref: str) -> JsonValue:
        place: JsonValue = self._root if ref.startswith("#/") else None
        for step in unquote(ref).split("/")[1:]:
            if isinstance(place, list):
                place = {str(index): item for index, item in enumerate(place)}
            step = step.replace("~1", "/").replace("~0", "~")
            place = place.get(step) if isinstance(place, dict) else None
        return place


def _keywords(schema: JsonSchema) -> JsonSchema:
    """Those that hold no schema."""
    kept: JsonSchema = {key: schema[key] for key in BOUNDS if _is_bound(schema.get(key))}
    if values := [schema["const"]] if "const" in schema else _list(schema.get("enum")):
        kept["enum"] = values
    if schema.get("default") is not None:
        kept["default"] = schema["default"]
    told = (f"({key}: {_text(schema[key])})" for key in TOLD_IN_WORDS if key in schema)
    description = schema.get("description")
    if words := " ".join([description if isinstance(description, str) else "", *told]).strip():
        kept["description"] = _short(words)
    return kept


def _typed(simple: JsonSchema, schema: JsonSchema) -> JsonSchema:
    """With one type, or else with a choice of schemas that have one each, as Kimi demands."""
    named = schema.get("type")
    names = [str(name).lower() for name in (named if isinstance(named, list) else [named])]
    types = [name for name in TYPES if name in names] or list(_implied(simple))
    if "anyOf" in simple and "object" in types:
        simple = _one_object(simple)
    if "required" in simple:
        known = fields_of(simple)
        simple["required"] = [name for name in dict.fromkeys(required_in(simple)) if name in known]
    notes = {key: simple.pop(key) for key in ("description", "default") if key in simple}
    forms = _objects(simple.get("anyOf")) or [simple]
    if len(types) == 1 or "anyOf" not in simple:
        forms = [_of_type(form, name) for form in forms for name in types] or forms
    if _is_marked_nullable(schema):
        forms.append({"type": "null"})
    return _any_of(forms) | notes


def _of_type(form: JsonSchema, name: str) -> JsonSchema:
    if (name := str(form.get("type", name))) == "null":
        return {"type": name}
    kept = {key: value for key, value in form.items() if OWNERS.get(key, name) == name}
    return {"type": name} | ({"items": {}} if name == "array" else {}) | kept


def _one_object(schema: JsonSchema) -> JsonSchema:
    """A choice of objects, as one that has the fields of them all."""
    choices = _objects(schema.pop("anyOf", None))
    fields: dict[str, list[JsonSchema]] = {}
    for part in (schema, *choices):
        for name, field in fields_of(part).items():
            fields.setdefault(name, []).append(field)
    if fields:
        schema["properties"] = {name: _any_of(forms) for name, forms in fields.items()}
    if any(choice.get("additionalProperties") for choice in choices):
        schema["additionalProperties"] = True
    by_all = [name for name in fields if choices and all(name in required_in(c) for c in choices)]
    return _both(schema, {"required": [name for name in by_all if name not in required_in(schema)]})


def _implied(schema: JsonSchema) -> Iterator[str]:
    if isinstance(known := schema.get("type"), str):
        yield known
    elif "properties" in schema:
        yield "object"
    elif "items" in schema:
        yield "array"
    elif (values := _list(schema.get("enum"))) and all(isinstance(v, str) for v in values):
        yield "string"


def _both(first: JsonSchema, second: JsonSchema) -> JsonSchema:
    both = first | second
    if "properties" in both:
        both["properties"] = {**fields_of(first), **fields_of(second)}
    if both.pop("required", None) or first.get("required"):
        both["required"] = [*required_in(first), *required_in(second)]
    return both


def _any_of(options: list[JsonSchema]) -> JsonSchema:
    flat = (each for option in options for each in _choices(option))
    distinct = list({_text(option): option for option in flat}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": list(distinct)}


def _choices(schema: JsonSchema) -> list[JsonSchema]:
    return _objects(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def _sendable(schema: JsonSchema) -> JsonSchema:
    """With no NaN, broken character or huge integer, which JSON libraries refuse."""
    sendable: JsonSchema = json.loads(
        storable(_text(schema)),
        parse_constant=str,
        parse_int=lambda digits: int(digits) if len(digits) < 19 else float(digits),
    )
    return sendable


def _is_bound(value: JsonValue) -> bool:
    # Schema libraries write the largest safe integer where there is no bound.
    return type(value) is int and 0 <= value < 2**31


def _list(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else []


def _objects(value: JsonValue) -> list[JsonSchema]:
    return [each for each in _list(value) or [value] if isinstance(each, dict)]


def _text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _short(text: str) -> str:
    return storable(text if len(text) <= DESCRIPTION_CHARS else f"{text[:DESCRIPTION_CHARS]}…")
