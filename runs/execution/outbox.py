"""Recording a run's webhook, or a schedule's notice, in the transaction that ends the run.

A delivery holds all that it will send, so it needs neither its run nor its thread afterwards.
"""

import json
from urllib.parse import urlsplit

from stepwell.runs.records import Json, Outcome, timestamp
from stepwell.runs.requests.specs import run_record
from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.values.codec import Decoder
from stepwell.runs.storage.values.requests import with_whole_spec
from stepwell.runs.to_json import as_text, dumps

WEBHOOKS = "webhooks"
"""The topic that says a delivery may be due."""

NOTICES = "(notices)"
"""Stands for the host of a delivery that goes to STEPWELL_NOTIFY."""

# The Agent Server's names, which receivers test for.
_STOPS = {
    "interrupted": {"error": "UserInterrupt", "message": "The run was stopped."},
    "rollback": {"error": "UserRollback", "message": "The run was rolled back."},
}


async def record_delivery(
    sql: Transaction, key: int, status: str, outcome: Outcome | None = None
) -> None:
    """Call it before the run's row changes. With no outcome, the thread's values are sent."""
    [run] = await sql.all("SELECT * FROM runs WHERE id = ?", key)
    values = None if status == "rollback" else await _values(sql, run["thread"], outcome)
    now = timestamp()
    ending: Json = {
        "status": status,
        "updated_at": now,
        # Nothing but a claim changes this column of an unfinished run.
        "run_started_at": run["updated_at"] if run["attempt"] else None,
        "run_ended_at": now,
    }
    if error := (outcome and outcome.error) or _STOPS.get(status):
        ending["error"] = error
    if isinstance(values, dict) and "__interrupt__" in values:
        values = values.copy()
        ending["interrupts"] = values.pop("__interrupt__")
    record = as_text({**run_record(await with_whole_spec(sql, run)), **ending})
    output = dumps(values)
    await sql.add(
        "deliveries",
        run_id=run["run_id"],
        project=run["project"],
        url=run["webhook"],
        host=urlsplit(run["webhook"]).netloc.lower(),
        tries=0,
        due_at=now,
        size=len(record) + len(output),
        record=record,
        output=output,
    )
    sql.signal(WEBHOOKS)


async def record_ending(sql: Transaction, key: int, outcome: Outcome | None) -> None:
    """How a scheduled run ended. With no outcome, it was stopped."""
    [run] = await sql.all("SELECT run_id, thread_id, errand FROM runs WHERE id = ?", key)
    status, values, error = outcome or Outcome("interrupted", None, None)
    if isinstance(values, dict) and isinstance(values.get("messages"), list):
        values = values | {"messages": values["messages"][-1:]}
    news = {"thread_id": run["thread_id"], "status": status, "cause": error and error["message"]}
    await record_notice(sql, f"{run['run_id']} notice", json.loads(run["errand"]) | news, values)


async def record_notice(sql: Transaction, name: str, record: Json, values: object = None) -> None:
    """The addresses are secrets, so only the process that sends it knows them."""
    text, output = as_text(record), dumps(values)
    size = len(text) + len(output)
    row = (name, sql.project.key, NOTICES, 0, timestamp(), size, "", text, output)
    into = "deliveries (run_id, project, host, tries, due_at, size, url, record, output)"
    await sql.insert(into, [row], "DO NOTHING")
    sql.signal(WEBHOOKS)


async def _values(sql: Transaction, thread: int, outcome: Outcome | None) -> object:
    if outcome:
        return outcome.values
    output = await sql.value("SELECT output AS value FROM threads WHERE id = ?", thread)
    return await Decoder(sql, thread).load(output)


async def record_deletion(sql: Transaction, thread: int) -> None:
    """Deleting a thread ends its unfinished runs. Its values go with it, so none is sent."""
    query = "SELECT id FROM runs WHERE thread = ? AND stage IS NOT NULL AND webhook IS NOT NULL"
    for run in await sql.all(query, thread):
        await record_delivery(sql, run["id"], "interrupted", Outcome("interrupted", None, None))
