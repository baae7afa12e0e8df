"""Calling a function that makes a graph."""

import asyncio
import dataclasses
import inspect
import typing
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    suppress,
)
from functools import partial
from typing import TYPE_CHECKING

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from pydantic import BaseModel

from stepwell.langgraph_internals import CONFIG_KEY_RUNTIME, server_runtime
from stepwell.runs.records import Json

if TYPE_CHECKING:
    from langgraph_sdk.runtime import AccessContext


@dataclasses.dataclass(frozen=True)
class GraphUse:
    """What a factory is told about the use that its graph is for."""

    config: RunnableConfig
    store: BaseStore
    purpose: "AccessContext"
    context: Json | None


async def call_factory(
    factory: Callable[..., object], use: GraphUse, stack: AsyncExitStack
) -> object:
    """What the factory returns or yields. Meanwhile `get_config()` and `get_store()` work."""
    # The older way for a factory to tell a run from a look at the graph's shape.
    use.config.setdefault("configurable", {})["__is_for_execution__"] = (
        use.purpose == "threads.create_run"
    )
    config = ensure_config(use.config)
    config["configurable"][CONFIG_KEY_RUNTIME] = Runtime(store=use.store, context=use.context)
    # Only for now: a graph that started under it would take itself for a subgraph.
    outer = var_child_runnable_config.set(config)
    try:
        call = _with_arguments(factory, use)
        # A plain function may block, or use the store, whose answer needs this loop.
        made = call() if _is_async(factory) else await asyncio.to_thread(call)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            return await stack.enter_async_context(made)
        return stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
    finally:
        var_child_runnable_config.reset(outer)


def known_context(schema: object, values: Json) -> Json:
    """The values, without those that a context schema would refuse for having no field."""
    if dataclasses.is_dataclass(schema):
        known = {field.name for field in dataclasses.fields(schema) if field.init}
    elif _is_model(schema) and schema.model_config.get("extra") == "forbid":
        fields = schema.model_fields
        known = {*fields, *(field.alias or name for name, field in fields.items())}
    else:
        return values
    return {key: value for key, value in values.items() if key in known}


def _is_model(schema: object) -> typing.TypeGuard[type[BaseModel]]:
    return isinstance(schema, type) and issubclass(schema, BaseModel)


def _is_async(factory: Callable[..., object]) -> bool:
    inner = inspect.unwrap(factory)
    return inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)


def _with_arguments(factory: Callable[..., object], use: GraphUse) -> Callable[[], object]:
    """A factory takes the config, the server's runtime, both, or nothing."""
    placed, named = [], {}
    for name, parameter in inspect.signature(factory).parameters.items():
        hint = f"{name} {parameter.annotation}".lower()
        required = parameter.default is parameter.empty and "VAR" not in parameter.kind.name
        if required or "runtime" in hint or name == "config" or "runnableconfig" in hint:
            value = _runtime(factory, name, use) if "runtime" in hint else use.config
            if parameter.kind is parameter.POSITIONAL_ONLY:
                placed.append(value)
            else:
                named[name] = value
    return partial(factory, *placed, **named)


def _runtime(factory: Callable[..., object], parameter: str, use: GraphUse) -> object:
    """The server's runtime, with a context of the type that `ServerRuntime[...]` names."""
    context: object = use.context
    schemas: tuple[object, ...] = ()
    # An annotation may name what is imported only for type checkers.
    with suppress(NameError, TypeError):
        schemas = typing.get_args(typing.get_type_hints(factory).get(parameter))
    for schema in schemas if use.context is not None else ():
        if isinstance(schema, type) and (dataclasses.is_dataclass(schema) or _is_model(schema)):
            context = schema(**known_context(schema, use.context or {}))
    user = use.config.get("configurable", {}).get("langgraph_auth_user")
    return server_runtime(use.purpose, use.store, context, user)
