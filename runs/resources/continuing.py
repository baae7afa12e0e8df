"""A run with no new input goes on with a turn, and so with the choices that were made for it."""

from stepwell.runs.access.gate import Permit
from stepwell.runs.records import Assistant, RunSpec
from stepwell.runs.requests.specs import address, load_spec
from stepwell.runs.storage.database import Reader, Row
from stepwell.runs.storage.thread_rows import find_thread
from stepwell.runs.storage.values.requests import with_whole_spec


async def as_in_turn(
    sql: Reader, permit: Permit, thread_id: str, spec: RunSpec, assistant: Assistant
) -> Assistant:
    """The assistant, with the turn's context and configurable values among its settings.

    Those may hold a token, so no other signed-in user gets them.
    """
    last = await _run_before(sql, permit.owner, thread_id, spec)
    if not last or (last["user_id"], last["graph_id"]) != (permit.user_id, assistant["graph_id"]):
        return assistant
    turn = load_spec((await with_whole_spec(sql, last))["spec"])
    context, configurable = turn.context, turn.config.get("configurable", {}) | turn.context
    own = assistant["context"] | (assistant["config"].get("configurable") or {})
    # The turn holds what its assistant said then. Another one, or a mended one, has the say.
    is_same = turn.assistant_id == assistant["assistant_id"]
    if not is_same or assistant["updated_at"] > last["created_at"]:
        context, configurable = context | assistant["context"], configurable | own
    config = assistant["config"] | {"configurable": configurable}
    return {**assistant, "context": context, "config": config}


async def _run_before(sql: Reader, owner: str, thread_id: str, spec: RunSpec) -> Row | None:
    """The last that started, or the last before the checkpoint that the request names."""
    if not (thread := await find_thread(sql, owner, thread_id)):
        return None
    test, values = "thread = ? AND attempt > 0", [thread["id"]]
    where = address(spec.checkpoint or spec.config.get("configurable"))
    if "checkpoint_id" in where:
        one = "SELECT revision FROM checkpoints WHERE thread = ? AND ns = ? AND checkpoint_id = ?"
        test += f" AND revision <= ({one})"
        values += [thread["id"], where.get("checkpoint_ns", ""), where["checkpoint_id"]]
    last = f"SELECT id FROM runs WHERE {test} ORDER BY revision DESC LIMIT 1"
    return await sql.one(f"SELECT * FROM runs WHERE id = ({last})", *values)
