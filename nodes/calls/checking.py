"""Whether a call names a tool on offer, whether its arguments fit, and what it would do."""

import asyncio
import contextlib

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError

from stepwell.errors import ToolError
from stepwell.nodes.kit import Kit
from stepwell.tools.contract import Args, Impact, conduct_of


def find_tool(name: str, kit: Kit) -> BaseTool:
    if name not in kit.tools:
        raise ToolError(
            f"there is no tool {name}. The tools are: {', '.join(kit.tools) or 'none'}."
        )
    return kit.tools[name]


async def check_arguments(tool: BaseTool, args: Args, kit: Kit) -> dict[str, object]:
    """The arguments without the nulls that models write for what they leave out."""
    schema = kit.schemas[tool.name].get("parameters", {})
    fields, required = schema.get("properties", {}), schema.get("required", ())
    given = {name: value for name, value in args.items() if value is not None or name in required}
    model = tool.tool_call_schema
    if isinstance(model, dict):
        problems = await asyncio.to_thread(_against_schema, model, given)
        is_open = model.get("additionalProperties", "properties" not in model)
    else:
        problems = _against_model(model, given)
        is_open = schema.get("additionalProperties") or "__arg1" in fields
    # Ignoring an argument such as append=true would do something that nobody asked for.
    problems += [f"{name}: no such argument" for name in given if not (name in fields or is_open)]
    if problems:
        raise ToolError(
            f"wrong arguments ({'; '.join(problems[:5])})."
            f" {tool.name} takes: {', '.join(fields) or 'nothing'}."
        )
    return given


def are_same(tool: BaseTool, first: Args, second: Args) -> bool:
    """Whether the tool would get the same arguments, once its defaults and types are applied."""
    model = tool.tool_call_schema
    if isinstance(model, dict):
        fields = model.get("properties", {}).items()
        defaults = {k: v["default"] for k, v in fields if isinstance(v, dict) and "default" in v}
        return {**defaults, **first} == {**defaults, **second}
    with contextlib.suppress(ValidationError):
        if first != second and issubclass(model, BaseModel) and "__arg1" not in first:
            return model.model_validate(first) == model.model_validate(second)
    return first == second


async def judge(tool: BaseTool, args: Args) -> Impact:
    impact = conduct_of(tool).impact
    return impact if isinstance(impact, Impact) else await asyncio.to_thread(impact, args)


def _against_model(model: type, args: Args) -> list[str]:
    try:
        if issubclass(model, BaseModel) and "__arg1" not in args:
            model.model_validate(args)
    except ValidationError as error:
        return [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
    return []


def _against_schema(schema: dict[str, object], args: Args) -> list[str]:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # An empty registry keeps a schema's remote references from being fetched.
    errors = Draft202012Validator(schema, registry=Registry()).iter_errors(dict(args))
    return [
        f"{'.'.join(map(str, error.path)) or 'call'}: {error.message[:200]}" for error in errors
    ]
