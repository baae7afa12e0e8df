"""The two commands that start runs: `run.start` and `input.respond`."""

import asyncio
from contextlib import aclosing, suppress
from typing import Literal, Self

from pydantic import AliasChoices, Field, model_validator

from stepwell.api.http.context import Access
from stepwell.api.http.fields import Body, Config, Id, Many, RunCommand, Searchable
from stepwell.errors import StepwellError
from stepwell.runs.errors import Conflict, NotFound
from stepwell.runs.records import Json, Run, RunSpec, StreamMode, Thread

PAUSE_SECONDS = 5
"""How long an answer waits for its run to end. A client may see an interrupt before that."""

_MODES: list[StreamMode] = [
    "values",
    "updates",
    "messages-tuple",
    "tools",
    "lifecycle",
    "checkpoints",
    "tasks",
    "custom",
]


class NoSuchInterrupt(StepwellError):
    """An answer names an interrupt that does not wait."""


class RunParams(Body):
    config: Config = Config()
    context: Json = Field(default={})
    metadata: Searchable = Field(default={})
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = Field(
        default="enqueue", validation_alias=AliasChoices("multitaskStrategy", "multitask_strategy")
    )

    def spec(self, assistant_id: str, **fields: object) -> RunSpec:
        """A run that logs all that any connection might ask for."""
        given = self.model_dump(exclude_unset=True, include=set(RunParams.model_fields))
        given.update(fields)
        return RunSpec(assistant_id, stream_mode=_MODES, stream_subgraphs=True, **given)


class StartParams(RunParams):
    assistant_id: Id
    input: object = None

    async def carry_out(self, caller: Access, thread_id: str) -> Run:
        fields: Json = {"input": self.input}
        if self.input is not None and not self.config.configurable.get("checkpoint_id"):
            with suppress(NotFound):
                thread = await caller.engine.threads.get(caller.owner, thread_id)
                if thread["status"] == "interrupted" and thread["interrupts"]:
                    fields = {"command": {"resume": self.input}}
        spec = self.spec(self.assistant_id, if_not_exists="create", **fields)
        return await caller.engine.runs.create(caller.owner, thread_id, spec)


class InterruptAnswer(Body):
    interrupt_id: Id
    namespace: Many[str] = Field(default=[], description="The id alone names the interrupt.")
    response: object = None


class RespondParams(RunParams, RunCommand):
    responses: Many[InterruptAnswer] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_one(cls, data: object) -> object:
        if not isinstance(data, dict) or data.get("responses") is not None:
            return data
        one = {key: data[key] for key in InterruptAnswer.model_fields if key in data}
        return {key: value for key, value in data.items() if key not in one} | {"responses": [one]}

    @model_validator(mode="after")
    def _gather_answers(self) -> Self:
        self.resume = {answer.interrupt_id: answer.response for answer in self.responses}
        return self

    async def carry_out(self, caller: Access, thread_id: str) -> Run:
        thread = await _once_paused(caller, thread_id)
        waiting = {each["id"] for some in thread["interrupts"].values() for each in some}
        for answer in self.responses:
            if answer.interrupt_id not in waiting:
                raise NoSuchInterrupt(f"No interrupt {answer.interrupt_id!r} waits on this thread.")
        # The command names no assistant and often no settings: those of the paused run hold.
        before, config = thread["config"], self.config.given()
        settings = before.get("configurable", {}) | self.context | self.config.configurable
        spec = self.spec(
            thread["metadata"].get("assistant_id", ""),
            command=self.model_dump(exclude_unset=True, include=set(RunCommand.model_fields)),
            config=before | config | {"configurable": settings},
        )
        try:
            return await caller.engine.runs.create(caller.owner, thread_id, spec)
        except Conflict as error:
            raise NoSuchInterrupt(str(error)) from None


async def _once_paused(caller: Access, thread_id: str) -> Thread:
    engine, owner = caller.engine, caller.owner
    thread = await engine.threads.get(owner, thread_id)
    if thread["status"] != "busy":
        return thread
    streams = engine.thread_streams
    latest = streams.logs(owner, thread_id, await streams.last_revision(owner, thread_id))
    with suppress(TimeoutError):
        async with asyncio.timeout(PAUSE_SECONDS), aclosing(latest):
            if run := await anext(latest, None):
                await run.outcome()
    return await engine.threads.get(owner, thread_id)


COMMANDS: dict[str, type[StartParams | RespondParams]] = {
    "run.start": StartParams,
    "input.respond": RespondParams,
}
