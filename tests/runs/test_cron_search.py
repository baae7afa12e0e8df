import asyncio
import itertools
from datetime import UTC, datetime

from stepwell.runs.records import Page, RunSpec

SORTS = ("cron_id", "assistant_id", "thread_id", "created_at", "next_run_date", "end_time")


async def test_a_search_finds_what_reading_every_cron_would(engine):
    graphs = engine.graph_ids[:2]
    await engine.threads.create("", "t")

    def create(n):
        spec = RunSpec(graphs[n < 4], metadata={"all": 1, "odd": n % 2 == 1, "tags": [n % 3]})
        end = datetime(2200 + n % 5, 1, 1, tzinfo=UTC) if n % 2 else None
        options = {"schedule": f"{n % 60} 0 29 2 *", "end_time": end, "enabled": n % 70 > 0}
        return engine.crons.create("", None if n % 50 else "t", spec, **options)

    # Enough for some filters to be common and others rare.
    crons = await asyncio.gather(*map(create, range(210)))
    await engine.crons.create("other", None, RunSpec(graphs[0]), schedule="0 0 29 2 *")
    await engine.crons.delete("", crons.pop()["cron_id"])
    changes = {"enabled": False, "metadata": {"odd": "moved"}}
    crons[1] = await engine.crons.update("", crons[1]["cron_id"], changes)
    rare = crons[0]["assistant_id"]
    filters = [
        ({}, lambda c: True),
        ({"thread_id": "t", "enabled": True}, lambda c: c["thread_id"] and c["enabled"]),
        ({"assistant_id": graphs[0]}, lambda c: c["assistant_id"] != rare),
        ({"assistant_id": rare}, lambda c: c["assistant_id"] == rare),
        ({"enabled": False}, lambda c: not c["enabled"]),
        ({"metadata": {"all": 1.0, "odd": True}}, lambda c: c["metadata"]["odd"] is True),
        ({"metadata": {"all": True}}, lambda c: False),
        ({"metadata": {"tags": [2]}}, lambda c: c["metadata"]["tags"] == [2]),
    ]
    for given, passes in filters:
        matches = list(filter(passes, crons))
        assert await engine.crons.count("", **given) == len(matches), given
        for sort, order in itertools.product(SORTS, ("asc", "desc")):
            matches.sort(key=lambda c: (c[sort] or "", c["cron_id"]), reverse=order == "desc")
            found = await engine.crons.search("", Page(5, 1, sort, order), **given)
            assert found == matches[1:6], (given, sort, order)
