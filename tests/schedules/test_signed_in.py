import json
from pathlib import Path

from stepwell.api import create_app
from stepwell.settings import load_settings
from tests.api.conftest import connect, say
from tests.auth.conftest import PROJECT, signed
from tests.schedules.conftest import order
from tests.support.server import serving
from tests.support.waiting import wait_for


def test_a_signed_in_users_schedule_is_theirs_and_runs_as_them(obedient, phone, monkeypatch):
    config = {
        "dependencies": [str(PROJECT)],
        "graphs": {"agent": "stepwell.graphs.agent:graph"},
        "auth": {"path": f"{PROJECT}/rules.py:uniform"},
    }
    Path("langgraph.json").write_text(json.dumps(config))
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "schedule")
    settings = load_settings(drain_seconds=0.01, notify_for="/alice")
    with (
        serving(create_app(settings, config="langgraph.json")) as url,
        connect(url, headers=signed("alice")) as alice,
        connect(url, headers=signed("bob")) as bob,
    ):

        def ask(client, text, **fields):
            thread = client.post("/threads").json()["thread_id"]
            body = {"assistant_id": "agent", "input": say(text), **fields}
            return client.post(f"/threads/{thread}/runs/wait", json=body).json()["answer"]

        made = json.loads(ask(alice, order("schedule", task="Hers", when="0 0 1 1 *")))
        ask(alice, order("schedule", task=order("manage_schedules"), when="in 1 second"))
        assert bob.get("/schedules").json() == []
        assert bob.delete(f"/schedules/{made['id']}").status_code == 404
        assert "Hers" not in ask(bob, order("manage_schedules"), context={"user": "alice"})
        wait_for(lambda: phone.requests)
        assert "Hers" in phone.requests[0].json["message"]
        assert phone.requests[0].json["title"].startswith("For alice: ")
        assert [each["id"] for each in alice.get("/schedules").json()] == [made["id"]]
