"""Whether a call names a tool on offer, whether its arguments fit, and what it would do."""

import asyncio
import contextlib
import difflib
import json

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError

from stepwell.errors import ToolError
from stepwell.nodes.kit import Kit
from stepwell.tools.contract import Args, Impact, conduct_of
from stepwell.tools.names import LONGEST_NAME
from stepwell.tools.schemas import JsonSchema, fields_of, problems_in, required_in, takes_null

MOST_NAMES = 30


def find_tool(name: str, kit: Kit) -> BaseTool:
    if name in (tools := kit.tools):
        return tools[name]
    if len(tools) <= MOST_NAMES:
        raise ToolError(f"there is no tool {name}. The tools are: {', '.join(tools) or 'none'}.")
    nearest = ", ".join(difflib.get_close_matches(name[:LONGEST_NAME], tools, n=5, cutoff=0))
    raise ToolError(f"there is no tool {name}. The nearest names are: {nearest}.")


async def check_arguments(tool: BaseTool, args: Args, kit: Kit) -> dict[str, object]:
    """The arguments without the nulls that models write for what they leave out."""
    schema = kit.schemas[tool.name]["parameters"]
    fields, required = fields_of(schema), required_in(schema)
    given = {
        name: value
        for name, value in args.items()
        if value is not None or name in required or _means_null(fields.get(name, {}), tool)
    }
    if isinstance(tool.args_schema, dict):
        problems = await asyncio.to_thread(problems_in, given, tool.args_schema)
    else:
        problems = _against_model(tool.tool_call_schema, given)
    # Ignoring an argument such as append=true would do something that nobody asked for.
    if not (schema.get("additionalProperties") or "__arg1" in fields):
        problems += [f"{name}: no such argument" for name in given if name not in fields]
    if problems:
        takes = ", ".join(fields) or "nothing"
        if tool.name in kit.offer.on_demand:  # The model may never have seen its schema.
            takes = json.dumps(schema, ensure_ascii=False)
        raise ToolError(f"wrong arguments ({'; '.join(problems[:5])}). {tool.name} takes: {takes}.")
    return given


def _means_null(field: JsonSchema, tool: BaseTool) -> bool:
    """A function cannot tell a null from its default of None. A server can."""
    is_default = not isinstance(tool.args_schema, dict) and field.get("default") is None
    return takes_null(field) and not is_default


def are_same(tool: BaseTool, first: Args, second: Args) -> bool:
    """Whether the tool would get the same arguments, once its defaults and types are applied."""
    model = tool.tool_call_schema
    if isinstance(model, dict):
        defaults = {k: v["default"] for k, v in fields_of(model).items() if "default" in v}
        return {**defaults, **first} == {**defaults, **second}
    with contextlib.suppress(ValidationError):
        if first != second and issubclass(model, BaseModel) and "__arg1" not in first:
            return model.model_validate(first) == model.model_validate(second)
    return first == second


async def judge(tool: BaseTool, args: Args) -> Impact:
    impact = conduct_of(tool).impact
    return impact if isinstance(impact, Impact) else await asyncio.to_thread(impact, args)


def _against_model(model: object, args: Args) -> list[str]:
    try:
        if isinstance(model, type) and issubclass(model, BaseModel) and "__arg1" not in args:
            model.model_validate(args)
    except ValidationError as error:
        return [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
    return []
