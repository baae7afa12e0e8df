"""Marking each row of format 1 with its graph, for the projects that have that graph to find."""

import json

from stepwell.runs.storage.database import Transaction
from stepwell.runs.storage.project import graph_key, key_of

_MARKED = ("threads", "assistants", "crons", "items")


async def mark_with_graphs(sql: Transaction) -> None:
    """A store item, and a thread that has run no graph or several, stay open to any project."""
    for run in await sql.all("SELECT DISTINCT graph_id FROM runs"):
        await sql.run(
            "UPDATE threads SET project = ? WHERE id IN (SELECT thread FROM runs"
            " GROUP BY thread HAVING min(graph_id) = ? AND max(graph_id) = ?)",
            *(graph_key(run["graph_id"]), run["graph_id"], run["graph_id"]),
        )
    for cron in await sql.all("SELECT DISTINCT assistant_id FROM crons"):
        query = "UPDATE crons SET project = ? WHERE assistant_id = ?"
        await sql.run(query, -key_of(cron["assistant_id"]), cron["assistant_id"])
    for row in await sql.all("SELECT * FROM assistants"):
        key = graph_key(json.loads(row["record"])["graph_id"])
        for table in ("assistants", "assistant_versions", "crons"):
            query = f"UPDATE {table} SET project = ? WHERE owner = ? AND assistant_id = ?"
            await sql.run(query, key, row["owner"], row["assistant_id"])
    await sql.run(
        "UPDATE threads SET project = (SELECT min(project) FROM crons WHERE thread = id)"
        " WHERE id IN (SELECT thread FROM crons EXCEPT SELECT thread FROM runs)"
    )
    await sql.run(
        "UPDATE threads SET project = 0"
        " WHERE EXISTS (SELECT 1 FROM crons WHERE thread = id AND crons.project <> threads.project)"
    )
    await sql.run(
        "UPDATE runs SET project = (SELECT project FROM threads WHERE threads.id = runs.thread)"
    )
    used = " UNION ".join(f"SELECT project FROM {table}" for table in _MARKED)
    await sql.run(f"INSERT INTO projects (project) {used}")
