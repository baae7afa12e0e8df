"""Entering a project, taking over what format 1 left to do, and pointing to other projects."""

import shlex
from collections.abc import Sequence

from stepwell.runs.execution.services import Services
from stepwell.runs.storage.checkpointer import Checkpointer
from stepwell.runs.storage.database import Database, Reader, Row, Transaction
from stepwell.runs.storage.project import ANY_GRAPH, WHOLE_DATABASE, graph_key, is_gone
from stepwell.runs.storage.thread_rows import lock_thread

_NEXT_NODE = "branch:to:"
_MOST_NAMED = 5


async def enter(database: Database, graph_ids: Sequence[str]) -> None:
    """Record the project's name, and find out which rows of format 1 it sees."""
    project = database.project
    query = "SELECT project FROM projects WHERE project <= 0 OR project = ?"
    keys = {row["project"] for row in await database.reader.all(query, project.key)}
    if project.key not in keys:
        row = (project.key, project.name)
        await database.write(
            lambda sql: sql.insert("projects (project, name)", [row], "DO NOTHING")
        )
    # An engine with no graphs only looks, and cannot know which graphs its project has.
    if graph_ids and project.name != WHOLE_DATABASE:
        keys &= {ANY_GRAPH, *map(graph_key, graph_ids)}
    project.inherit(sorted(keys - {project.key}))


async def adopt_work(services: Services) -> None:
    """Take the unfinished runs and active crons of format 1 that this server's graphs fit."""
    project = services.database.project
    if not project.inherited:
        return
    graphs = {graph_key(graph_id): graph_id for graph_id in services.catalog.ids}
    sql, left = services.database.reader, project.inherited
    query = "SELECT thread, graph_id FROM runs WHERE stage IS NOT NULL AND project IN ?"
    if project.name != WHOLE_DATABASE:
        # A killed command's thread is left for `stepwell resume`, in whichever folder that was.
        query += " AND substr(coalesce(worker, ''), 1, 7) <> 'command'"
    wanted = {(run["thread"], run["graph_id"]) for run in await sql.all(query, left)}
    query = "SELECT thread, project FROM crons WHERE due_at IS NOT NULL AND project IN ?"
    wanted |= {(cron["thread"], graphs.get(cron["project"])) for cron in await sql.all(query, left)}
    threads = {
        thread
        for thread, graph_id in wanted
        if thread and graph_id in graphs.values() and await _fits(services, thread, graph_id)
    }

    async def work(sql: Transaction) -> None:
        for thread in sorted(threads):
            await lock_thread(sql, thread)
        await sql.run(
            "UPDATE crons SET project = ?"
            " WHERE thread IS NULL AND due_at IS NOT NULL AND project IN ?",
            *(project.key, list(graphs)),
        )

    if wanted:
        await services.database.write(work)


async def _fits(services: Services, thread: int, graph_id: str) -> bool:
    """Many graphs are called `agent`, but one that has none of a thread's nodes is another."""
    graph = services.catalog.fixed(graph_id)
    saver = Checkpointer(services.database.reader, thread, None)
    saved = await saver.aget_tuple({"configurable": {"thread_id": ""}})
    if graph is None or saved is None:
        return True
    nodes = {name for name in saved.checkpoint["channel_versions"] if name.startswith(_NEXT_NODE)}
    return not nodes or not nodes.isdisjoint(graph.channels)


async def with_data(sql: Reader) -> list[Row]:
    """The projects that hold something."""
    tables = ("threads", "crons", "assistants", "items", "notes")
    used = " UNION ".join(f"SELECT project FROM {table}" for table in tables)
    query = f"SELECT * FROM projects WHERE project > 0 AND project IN ({used}) ORDER BY name"
    return await sql.all(query)


async def point_to_others(database: Database) -> str | None:
    """A sentence for someone who may be missing their threads, as after moving a folder."""
    project = database.project
    query = "SELECT name FROM projects WHERE project > 0 AND project <> ? LIMIT 1"
    if not await database.reader.one(query, project.key):
        return None
    names = [row["name"] for row in await with_data(database.scanner)]
    others = [name for name in names if name != project.name]
    if gone := list(filter(is_gone, others)):
        others, cause = gone, "The database holds projects whose folders were moved or deleted"
    elif others and project.name not in names:
        cause = "Other projects in the database keep their threads to themselves"
    else:
        return None
    choices = " or ".join(f"STEPWELL_PROJECT={shlex.quote(n)}" for n in others[:_MOST_NAMED])
    more = " (`stepwell database projects` lists all)" if others[_MOST_NAMED:] else ""
    return f"{cause}. To carry on with one, set {choices}{more}"
