import re
from pathlib import Path

import pytest

from tests.support.model import call, error


def verdicts(result):
    rows = [line.split()[:2] for line in result.out.splitlines()[1:]]
    return {name: verdict for verdict, name in reversed(rows)}


def test_a_working_set_up_passes_and_says_what_is_withheld(stepwell, model):
    model.script = [call("get_code", name="Ada"), lambda body: body["messages"][-1]["content"]]
    result = stepwell("doctor")
    found = verdicts(result)
    assert result.code == 0 and len(model.bodies) == 2
    assert "made a tool call and answered" in result.out and "note  model" not in result.out
    assert found.keys() == {"model", "tools", "sandbox", "fishbase", "database", "workspace"}
    assert [found[name] for name in ("model", "tools", "database", "workspace")] == ["ok"] * 4
    assert re.search("search_places is withheld: .*SERPAPI_API_KEY", result.out)
    assert re.search("note +fishbase .*stepwell fishbase sync", result.out)
    assert not Path("workspace").exists()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (["Hello."], "note +model +The model made no tool call"),
        ([call("get_code", name="Ada"), "No idea."], "note +model +The answer did not use"),
        ([call("get_code", name="Ada"), error(400, "Bad role")], "FAIL +model .*Bad role"),
        ([error(400, "m does not support tools"), "Hi."], "note +model .*refuses native tool"),
    ],
)
def test_the_model_check_says_what_the_server_lacks(stepwell, model, script, said):
    model.script = script
    assert re.search(said, stepwell("doctor").out)


def test_every_check_runs_after_a_failure_and_no_key_is_shown(stepwell, model, monkeypatch):
    Path("file").touch()
    model.script = [error(400, "Bad request from sk-secret-model")]
    monkeypatch.setenv("STEPWELL_MODEL_URL", model.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("STEPWELL_MODEL_KEY", "sk-secret-model")
    monkeypatch.setenv("SERPAPI_API_KEY", "secret-search")
    monkeypatch.setenv("STEPWELL_WORKSPACE", "file/workspace")
    monkeypatch.setenv("STEPWELL_HOME", "file/home")
    result = stepwell("doctor")
    found = verdicts(result)
    assert result.code == 2
    assert [found[name] for name in ("model", "database", "workspace")] == ["FAIL"] * 3
    assert "STEPWELL_WORKSPACE" in result.out and "STEPWELL_HOME" in result.out
    assert "secret" not in result.out + result.err


def test_an_address_for_notices_is_checked_and_neither_used_nor_shown(
    stepwell, model, services, monkeypatch
):
    monkeypatch.setenv("STEPWELL_NOTIFY", services.url.replace("http://", "json://me:secret@"))
    assert verdicts(stepwell("doctor"))["notices"] == "ok" and not services.requests
    monkeypatch.setenv("STEPWELL_NOTIFY", "unknown://secret")
    result = stepwell("doctor")
    assert verdicts(result)["notices"] == "FAIL" and "secret" not in result.out + result.err
