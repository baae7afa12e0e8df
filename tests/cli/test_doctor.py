import re
from pathlib import Path

from tests.support.model import error


def verdicts(result):
    rows = [line.split()[:2] for line in result.out.splitlines()[1:]]
    return {name: verdict for verdict, name in reversed(rows)}


def test_a_working_set_up_passes_and_says_what_is_withheld(stepwell, model):
    result = stepwell("doctor")
    found = verdicts(result)
    assert result.code == 0 and len(model.bodies) == 1
    assert found.keys() == {"model", "tools", "sandbox", "fishbase", "database", "workspace"}
    assert [found[name] for name in ("model", "tools", "database", "workspace")] == ["ok"] * 4
    assert re.search("search_places is withheld: .*SERPAPI_API_KEY", result.out)
    assert re.search("note +fishbase .*stepwell fishbase sync", result.out)
    assert not Path("workspace").exists()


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
