"""From a client's request to what LangGraph is called with."""

import dataclasses
import json
from contextvars import ContextVar
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Send

from stepwell.runs.access.gate import Who, auth_values
from stepwell.runs.catalog import Graph
from stepwell.runs.errors import Invalid
from stepwell.runs.factories import known_context
from stepwell.runs.records import Assistant, Json, Run, RunSpec
from stepwell.runs.to_json import as_text

ADDRESS_KEYS = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")
_CONFIG_KEYS = ("tags", "recursion_limit", "run_name", "max_concurrency")
# Clients echo these from an earlier run's config. The engine sets them, whatever is sent.
_IDENTITY_KEYS = {"thread_id", "run_id", "assistant_id", "graph_id", *ADDRESS_KEYS}

header_values: ContextVar[Json | None] = ContextVar("header_values", default=None)
"""Those headers of the present request that the project wants among its configurable values."""


def spec_fields(spec: RunSpec) -> Json:
    return {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)}


def dump_spec(spec: RunSpec) -> str:
    """JSON of the fields that differ from their defaults."""
    return as_text({k: v for k, v in spec_fields(spec).items() if v != _DEFAULTS[k]})


def load_spec(text: str) -> RunSpec:
    return RunSpec(**json.loads(text))


_DEFAULTS = spec_fields(RunSpec(""))


def run_record(row: Any, spec: RunSpec | None = None) -> Run:
    kwargs = spec_fields(spec or load_spec(row["spec"]))
    del kwargs["answering"], kwargs["has_memory"]
    return {
        "run_id": row["run_id"],
        "thread_id": row["thread_id"],
        "assistant_id": kwargs.pop("assistant_id"),
        "created_at": row["created_at"],
        "updated_at": row["updated_at"],
        "status": row["status"],
        "metadata": kwargs.pop("metadata"),
        "multitask_strategy": kwargs.pop("multitask_strategy"),
        "cancel_reason": row["cancel_reason"],
        "kwargs": kwargs,
    }


def _settable(values: Json | None) -> Json:
    if not isinstance(values or {}, dict):
        raise Invalid("The context, the metadata and the configurable values must be objects.")
    for key in values or {}:
        if key.startswith("__pregel_"):
            raise Invalid(f"The key {key} is reserved for LangGraph: take it out.")
    return {
        key: value
        for key, value in (values or {}).items()
        if key not in _IDENTITY_KEYS and not key.startswith(("langgraph_", "__"))
    }


def resolve(spec: RunSpec, assistant: Assistant) -> RunSpec:
    """Lay the request over its assistant's settings, and take out what no client may set."""
    sent = spec.config.get("configurable")
    # Some clients send settings as `context` and some as `configurable`; graphs read either.
    configurable = (
        _settable(assistant["context"])
        | _settable(assistant["config"].get("configurable"))
        | _settable(spec.context)
        | _settable(sent)
        | _settable(header_values.get())
    )
    context = assistant["context"] | spec.context
    overridden = {key: configurable[key] for key in context.keys() & configurable.keys()}
    config = assistant["config"] | spec.config
    kept = {key: config[key] for key in _CONFIG_KEYS if config.get(key) is not None}
    described = (
        _settable(assistant["metadata"])
        | _settable(config.get("metadata"))
        | _settable(spec.metadata)
    )
    return dataclasses.replace(
        spec,
        assistant_id=assistant["assistant_id"],
        # Chat pages send an empty input beside the command that answers an interrupt.
        input=spec.input if spec.command is None else None,
        config=kept | {"configurable": configurable, "metadata": described},
        context=context | overridden | spec.context,
        checkpoint=address(spec.checkpoint or sent) or None,
    )


def address(checkpoint: Json | None) -> Json:
    """The keys that name a checkpoint within its thread."""
    where = {key: checkpoint[key] for key in ADDRESS_KEYS if checkpoint and checkpoint.get(key)}
    for key, value in where.items():
        if not isinstance(value, dict if key == "checkpoint_map" else str):
            raise Invalid(f"The {key} has the wrong type.")
    return where


def graph_config(spec: RunSpec, who: Who, **ids: str) -> RunnableConfig:
    """The config of a resolved request. `ids` are its thread's, run's and graph's."""
    ids["assistant_id"] = spec.assistant_id
    config = cast(RunnableConfig, spec.config.copy())  # `resolve` kept only a config's keys.
    config["configurable"] = config["configurable"] | ids | auth_values(who)
    config["metadata"] = config["metadata"] | ids
    return config


def graph_context(spec: RunSpec, graph: Graph) -> Json:
    """The context, filled from the configurable values. Keys outside its schema are dropped."""
    return known_context(graph.context_schema, spec.config["configurable"] | spec.context)


def to_command(command: Json) -> Command[str]:
    goto = command.get("goto") or []
    update = command.get("update")
    try:
        targets = [
            target if isinstance(target, str) else Send(target["node"], target.get("input"))
            for target in (goto if isinstance(goto, list | tuple) else [goto])
        ]
        if isinstance(update, list):
            update = [(key, value) for key, value in update]
    except (KeyError, TypeError, ValueError):
        raise Invalid("In a command, goto names nodes and update holds keys with values.") from None
    return Command(update=update, resume=command.get("resume"), goto=targets)
