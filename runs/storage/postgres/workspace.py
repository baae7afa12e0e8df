"""Finding out whether the workers of one project share a workspace.

The asker leaves a file in its workspace and signals. Each worker reports the files that it sees.
"""

import asyncio
import tempfile
from pathlib import Path

from stepwell.runs.storage.connect import choose_database
from stepwell.runs.storage.database import Database, Transaction
from stepwell.settings import Settings

PROBE = "probe"
ANSWER_SECONDS = 2
_PREFIX = ".stepwell-probe-"


async def report_probes(database: Database, workspace: Path) -> None:
    seen = await asyncio.to_thread(lambda: [file.name for file in workspace.glob(f"{_PREFIX}*")])
    if seen:
        query = "UPDATE workers SET probes = ? WHERE worker = ?"
        await database.write(lambda sql: sql.run(query, " ".join(seen), database.worker))


async def _signal(sql: Transaction) -> None:
    sql.signal(PROBE)


async def ask_workers(settings: Settings) -> list[tuple[str, bool]]:
    """For each live worker: its host, and whether it sees a file in this process's workspace."""
    database = choose_database(settings, "command")
    try:
        await database.open()
        workers = await database.servers()
        if not workers:
            return []
        settings.workspace.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=settings.workspace, prefix=_PREFIX) as probe:
            name = Path(probe.name).name
            query = "SELECT host, probes FROM workers WHERE worker IN ? ORDER BY host"
            for _ in range(ANSWER_SECONDS * 10):
                await database.write(_signal)
                await asyncio.sleep(0.1)
                rows = await database.reader.all(query, workers)
                answers = [(row["host"], name in (row["probes"] or "")) for row in rows]
                if all(shared for _, shared in answers):
                    break
        return answers
    finally:
        await database.close()
