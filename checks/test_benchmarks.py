"""Whole benchmarks, at their smallest sizes and on a scripted model."""

from benchmarks.jobs import research
from benchmarks.speed.__main__ import main
from benchmarks.speed.results import Results


def test_a_peer_that_cannot_be_installed_costs_no_other_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    arguments = "servers --here --tiny --servers skeino stepwell --results results.json"
    assert main(arguments.split()) == 0
    assert "skeino failed at start" in capsys.readouterr().out
    sheet = Results(tmp_path / "results.json").sheets["servers"]
    assert list(sheet.failures) == ["skeino"]
    for measure in ("run_ms", "rate", "first_token_ms", "burst_seconds", "idle_mb"):
        assert sheet.figure("stepwell", measure) > 0


async def test_twelve_searches_and_long_pages_end_in_a_report():
    """On a server that states no window, so the smallest is assumed."""
    counts, report = await research.run("Stepwell", is_dense=True, model="any")
    assert [finding for finding in research.FINDINGS if finding not in report] == []
    assert counts.tokens < 225_000
    assert counts.fresh_tokens == counts.largest
