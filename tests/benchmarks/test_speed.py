"""The speed benchmark, at its smallest sizes and against Stepwell alone."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

if sys.platform == "win32":
    pytest.skip("the benchmark needs a POSIX system", allow_module_level=True)

from benchmarks.speed.__main__ import main
from benchmarks.speed.errors import Failure
from benchmarks.speed.results import Results, Sheet
from benchmarks.speed.script import Job
from benchmarks.speed.servers import Timing
from benchmarks.speed.sizes import Sizes
from tests.support.docs import ROOT, examples

PAGE = "docs/benchmarks.md"


def store(path, **samples):
    sheet = Sheet("servers", samples)
    sheet.conditions = {"date": "2027-01-01", "machine": "M", "sizes": vars(Sizes())}
    sheet.conditions["busy_percent"] = 0
    Results(path).merge(sheet, {"Python": "3.12"})


def test_the_manuals_example_checks_every_stream(tmp_path, capsys):
    [commands] = examples(PAGE, "sh")
    for command in commands.splitlines():
        assert main(shlex.split(command.removeprefix("python -m benchmarks.speed"))) == 0
        assert "| 10 | 10 |" in capsys.readouterr().out
    stored = json.loads((tmp_path / "trial.json").read_bytes())
    assert stored["sheets"]["streams"]["samples"]["stepwell"]["peak_mb"][0] > 50


def test_merged_results_are_judged_against_the_best_peer_and_written(tmp_path, capsys):
    results, page = tmp_path / "results.json", tmp_path / "page.md"
    page.write_bytes((ROOT / PAGE).read_bytes())
    store(
        results,
        stepwell={"rate": [1]},
        aegra={"rate": [30], "run_ms": [50]},
        skeino={"rate": [20], "run_ms": [30]},
        floor={"rate": [99], "run_ms": [10]},
    )
    store(results, stepwell={"rate": [10, 63, 70], "run_ms": [20]})
    store(results, **{"stepwell-2": {"rate": [90], "run_ms": [25]}, "aegra-2": {"rate": [36]}})
    main(["--report", "--results", str(results), "--write-docs", str(page)])
    text = capsys.readouterr().out
    assert "| 63.0 | 90.0 | 30.0 | 36.0 | 20.0 | 99.0 | 2.50× | ≥ 2.5×: met |" in text
    assert "two workers against one | 1.43× | ≥ 1.5×: **missed** at 1.43× |" in text
    assert "| 10.0 | 15.0 | 40.0 | – | 20.0 | – | 0.50× | ≤ 0.25×: **missed** at 0.50× |" in text
    assert "≤ 0.4×: not measured" in text
    assert "### Method" in text and "Idle memory is read after one run" in text
    text = page.read_text(encoding="utf-8")
    assert "| Runs/s | 63.0 | 90.0 | 36.0 (Aegra × 2) |" in text
    assert "| One run (ms) | 20.0 | 25.0 | 30.0 (skeino) |" in text
    assert [line for line in text.splitlines() if "**missed**" in line] == [
        "- `servers`: Time that the server adds to a run (ms). Goal ≤ 0.25×: **missed** at 0.50×.",
        "- `servers`: Runs/s, 64 clients: two workers against one."
        " Goal ≥ 1.5×: **missed** at 1.43×.",
    ]
    assert "## Method" in text
    assert "63.0" in "".join(ElementTree.parse(tmp_path / "page.svg").getroot().itertext())


def test_a_wrong_run_is_refused():
    job = Job(1, length=5, plan="chat")
    job.next_calls([])
    job.check(job.answer)
    with pytest.raises(Failure, match="wrong answer"):
        job.check(Job(2, length=5).answer)
    with pytest.raises(Failure, match="a tool result lacks"):
        job.next_calls(["error"])
    with pytest.raises(Failure, match="2 model calls, not 1"):
        job.check(job.answer)


def test_a_token_that_waits_for_the_next_counts_as_held():
    job = Job(1, length=3, sent=[0.0, 0.02, 0.04])
    first, second, third = job.tokens
    timing = Timing(job, 0, 1, [(0.001, first), (0.041, second + third)])
    assert timing.held_back_ms() == pytest.approx([1, 21, 1])


@pytest.mark.parametrize("arguments", ["nothing", "--set rounds=0", "--set size=1"])
def test_bad_arguments_are_named(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert arguments.split()[-1].partition("=")[0] in capsys.readouterr().err.splitlines()[-1]
