"""A schedule made at the command line, and run by a server on the same home."""

import json

import httpx
import pytest

from stepwell.api import create_app
from stepwell.cli.app import run
from stepwell.settings import load_settings
from tests.schedules.conftest import MORNING, order
from tests.support.server import serving
from tests.support.waiting import wait_for


@pytest.mark.usefixtures("no_clock_strikes")
def test_a_server_runs_what_the_command_line_scheduled(obedient, phone, monkeypatch, capsys):
    def stepwell(*args):
        return run(args), *capsys.readouterr()

    monkeypatch.setenv("STEPWELL_TIMEZONE", "Asia/Kathmandu")
    for task, when in (("Stretch", "in 1 second"), ("Wake me", MORNING), ("Sleep", "0 23 * * *")):
        asking = order("schedule", task=task, when=when)
        code, answer, told = stepwell("ask", asking, "--yes", "--thread", "day")
        assert code == 0 and "No server is up" in answer and "No server is up" in told
    _, table, warning = stepwell("schedules")
    assert "08:00  Asia/Kathmandu  0 8 * * *" in table and "stepwell serve" in warning
    ids = {each["task"]: each["id"] for each in json.loads(stepwell("schedules", "--json")[1])}
    assert [stepwell("schedules", "cancel", ids["Sleep"])[0] for _ in range(2)] == [0, 2]

    app = create_app(load_settings(drain_seconds=0.01))
    with serving(app) as url, httpx.Client(base_url=url) as http:
        wait_for(lambda: phone.requests)
        assert [request.json["message"] for request in phone.requests] == ["Done: Stretch"]
        assert stepwell("schedules")[2] == ""
        [left] = http.get("/schedules", params={"thread_id": "day"}).json()
        assert left.pop("next_at").endswith("T08:00:00+05:45")
        where = {"id": ids["Wake me"], "thread_id": "day", "timezone": "Asia/Kathmandu"}
        assert left == where | {"task": "Wake me", "when": MORNING}
        assert http.get("/schedules", params={"thread_id": "night"}).json() == []
        assert [http.delete(f"/schedules/{left['id']}").status_code for _ in range(2)] == [204, 404]
