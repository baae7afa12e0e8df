"""Crons: runs that start on a schedule."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from pydantic import AfterValidator, Field

from stepwell.api.http.context import Access, Caller
from stepwell.api.http.fields import Body, Id, Many, Paged, Searchable, Text, examples, selected
from stepwell.api.http.replies import JsonReply, list_reply, next_page
from stepwell.api.routes.run_options import QUESTION, RunOptions
from stepwell.runs.records import Cron, RunSpec, timestamp

router = APIRouter(tags=["Crons"])

SortField = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]
CronField = Literal[
    SortField,
    "schedule",
    "timezone",
    "user_id",
    "payload",
    "metadata",
    "now",
    "on_run_completed",
    "enabled",
]


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the year is out of range") from None


class CronOptions(RunOptions):
    schedule: Text | None = Field(
        default=None, description="Minute, hour, day, month and weekday, as in a crontab."
    )
    timezone: Text | None = Field(
        default=None, description="Such as `Asia/Shanghai`. By default UTC."
    )
    end_time: Annotated[datetime, AfterValidator(_in_utc)] | None = Field(
        default=None, description="In UTC unless it has an offset."
    )
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = Field(
        default="delete",
        description="What becomes of each run's thread, for a cron that has none of its own.",
    )


class CronPatch(CronOptions):
    """The fields to change. A null `end_time` removes it."""

    model_config = examples({"enabled": False})

    @classmethod
    def is_given(cls, key: str, value: object) -> bool:
        return key == "end_time" or super().is_given(key, value)


class CronCreate(CronOptions):
    model_config = examples({"assistant_id": "agent", "schedule": "0 8 * * *", "input": QUESTION})

    assistant_id: Id
    schedule: Text = Field(description="Minute, hour, day, month and weekday, as in a crontab.")


class CronFilter(Body):
    assistant_id: Id | None = None
    thread_id: Id | None = None
    enabled: bool | None = None
    metadata: Searchable | None = None


class CronSearch(CronFilter, Paged):
    model_config = examples({"enabled": True})

    sort_by: SortField = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: Many[CronField] = Field(default=[])


@router.post("/threads/{thread_id}/runs/crons", response_model=Cron)
async def create_thread_cron(thread_id: Id, body: CronCreate, caller: Caller) -> Response:
    """Schedule runs on a thread."""
    return await _create(thread_id, body, caller)


@router.post("/runs/crons", response_model=Cron)
async def create_cron(body: CronCreate, caller: Caller) -> Response:
    """Schedule runs, each on a new thread."""
    return await _create(None, body, caller)


@router.post("/runs/crons/search", response_model=list[Cron])
async def search_crons(body: CronSearch, caller: Caller) -> Response:
    """Find crons."""
    filters = body.model_dump(include=set(CronFilter.model_fields))
    page = body.page(body.sort_by, body.sort_order)
    count, crons = await caller.engine.crons.find(caller.owner, page, **filters)
    extra = {"now": timestamp()} if "now" in body.select else {}
    shown = (selected([{**cron, **extra}], body.select)[0] async for cron in crons)
    return await list_reply(shown, next_page(count, body.limit, body.offset))


@router.post("/runs/crons/count")
async def count_crons(body: CronFilter, caller: Caller) -> int:
    """Count the crons that match."""
    return await caller.engine.crons.count(caller.owner, **body.given())


@router.get("/runs/crons/{cron_id}", response_model=Cron)
async def get_cron(cron_id: Id, caller: Caller) -> Response:
    """Get a cron."""
    return JsonReply(await caller.engine.crons.get(caller.owner, cron_id))


@router.patch("/runs/crons/{cron_id}", response_model=Cron)
async def update_cron(cron_id: Id, body: CronPatch, caller: Caller) -> Response:
    """Change a cron, pause it or start it again."""
    own = CronPatch.model_fields.keys() - RunOptions.model_fields.keys()
    changes = body.spec_fields() | body.model_dump(exclude_unset=True, include=own)
    return JsonReply(await caller.engine.crons.update(caller.owner, cron_id, changes))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: Id, caller: Caller) -> None:
    """Delete a cron. Runs that it has started go on."""
    await caller.engine.crons.delete(caller.owner, cron_id)


async def _create(thread_id: str | None, body: CronCreate, caller: Access) -> Response:
    cron = await caller.engine.crons.create(
        caller.owner,
        thread_id,
        RunSpec(**body.spec_fields(), on_completion=body.on_run_completed),
        schedule=body.schedule,
        timezone=body.timezone,
        end_time=body.end_time,
        enabled=body.enabled,
    )
    return JsonReply(cron)
