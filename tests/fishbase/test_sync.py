import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from stepwell.cli.app import run
from stepwell.errors import StepwellError, ToolError
from stepwell.settings import Settings
from stepwell.tools.fishbase import describe
from stepwell.tools.fishbase.index import index_path
from stepwell.tools.fishbase.sync import default_source
from tests.fishbase.release import TABLES, rows, species_row, write_tables
from tests.support.docs import examples
from tests.support.loopback import Loopback, Response

ONE_SPECIES = {"species": [species_row(10, "Nova species")]}


def serve(folder, **replies):
    """Serves the folder's tables under any `parquet` path, after the replies given for a table."""

    def handle(request):
        parent, _, name = request.path.rpartition("/")
        if waiting := replies.get(name.removesuffix(".parquet")):
            return waiting.pop(0)
        is_there = parent.endswith("/parquet") and (folder / name).exists()
        return (folder / name).read_bytes() if is_there else Response(status=404)

    return Loopback(handle)


def test_the_manuals_commands_build_an_index_and_show_the_licence(
    release, tmp_path, monkeypatch, capsys
):
    shutil.copytree(release, tmp_path / "fishbase-tables")
    with serve(release) as host:
        monkeypatch.setenv("STEPWELL_FISHBASE_URL", host.url)
        for line in examples("docs/fishbase.md", "sh")[0].splitlines():
            assert run(shlex.split(line, comments=True)[1:]) == 0
    output = capsys.readouterr()
    assert "FishBase 26.06: 5 species." in output.out
    assert "CC BY-NC" in output.out
    assert "comnames.parquet" in output.err
    paths = {request.path.removesuffix(".parquet") for request in host.requests}
    assert paths == {f"/cboettig/fishbase/fb/v26.06/parquet/{table}" for table in TABLES}


def test_the_default_source_is_the_pinned_release():
    official = "https://data.source.coop/cboettig/fishbase/fb/v26.06/parquet"
    assert default_source(Settings()) == official
    assert default_source(Settings(fishbase_url="https://www.fishbase.se/")) == official


def test_a_download_outlasts_a_passing_fault_and_a_missing_table(release, unsynced):
    with serve(release, stocks=[Response(status=503)], country=[Response(status=404)]) as host:
        about = unsynced.sync(f"{host.url}/v25.04/")
    assert about.release == "FishBase 25.04"
    assert [name for name in about.lacked if "." not in name] == ["country"]
    assert any(request.path.endswith("/countfao.parquet") for request in host.requests)


@pytest.mark.parametrize("declares_length", [True, False])
def test_a_table_that_arrives_cut_is_fetched_again(release, unsynced, declares_length):
    whole = (release / "stocks.parquet").read_bytes()
    headers = {"Content-Length": str(len(whole))} if declares_length else {}
    with serve(release, stocks=[Response(whole[:-20], headers=headers)]) as host:
        assert "stocks" not in unsynced.sync(host.url).lacked


def test_a_sync_waits_for_a_lookup_that_holds_the_index_open(release, unsynced, monkeypatch):
    replace = Path.replace

    def refuse_once_as_windows_does(path, target):
        monkeypatch.setattr(Path, "replace", replace)
        raise PermissionError

    monkeypatch.setattr(Path, "replace", refuse_once_as_windows_does)
    unsynced.sync(release)
    assert "5 species" in describe(unsynced.settings)


@pytest.mark.parametrize(
    ("reply", "message"),
    [(Response(status=403), "refused stocks.parquet"), (b"<html>", "stocks is damaged")],
)
def test_a_failed_sync_leaves_the_old_index(release, unsynced, reply, message):
    path = index_path(unsynced.settings)
    path.parent.mkdir(parents=True)
    path.write_bytes(b"old")
    with serve(release, stocks=[reply]) as host, pytest.raises(StepwellError, match=message):
        unsynced.sync(host.url)
    assert path.read_bytes() == b"old"
    assert not list(path.parent.rglob("*.parquet"))


def test_a_source_with_no_species_is_named(tmp_path, nowhere, capsys):
    write_tables(tmp_path / "other", {"species": [{"Petal": 1}]})
    for source, code, message in [
        ("absent", 2, "absent is not a folder"),
        (".", 2, "has no species.parquet"),
        ("http://127.0.0.1:port", 2, "not a valid address"),
        (nowhere.url, 1, "has no species.parquet"),
        ("other", 1, "no rows with SpecCode"),
    ]:
        assert run(["fishbase", "sync", "--from", source]) == code
        assert message in capsys.readouterr().err


async def test_running_tools_see_each_new_index(release, unsynced, tmp_path):
    assert "stepwell fishbase sync" in describe(unsynced.settings)
    unsynced.sync(release.parent)
    assert describe(unsynced.settings).startswith("FishBase 26.06: 5 species.")
    assert (await unsynced.lookup("Nova speceis"))["candidates"] == []

    folder = write_tables(tmp_path / "鱼 [new]", ONE_SPECIES)
    (folder / "species.parquet").rename(folder / "Species.PARQUET")
    about = unsynced.sync(folder)
    assert {"stocks", "comnames", "species.Length"} <= set(about.lacked)
    assert (await unsynced.lookup("10"))["name"] == "Nova species"
    assert (await unsynced.lookup("Nova speceis"))["candidates"] == ["Nova species"]
    assert "lacks the tables" in (await unsynced.find(threat="CR"))["note"]


async def test_slimmer_tables_stand_in_for_missing_ones(unsynced, tmp_path):
    tables = {
        "species": TABLES["species"],
        "countref": TABLES["countref"],
        "taxamatch": TABLES["synonyms"],
        "countfao": rows("SpecCode C_Code", (10, 36), (10, 764), (10, 156), (11, 36), (11, 36)),
        "country_status_by_name": rows(
            "country Status Species",
            ("Thailand", "native", "Rivulana magna"),
            ("China", "error", "Rivulana magna"),
        ),
    }
    unsynced.sync(write_tables(tmp_path / "slim", tables))
    assert (await unsynced.lookup("Barbus magnus"))["countries"] == "native in Thailand"
    assert (await unsynced.lookup("11"))["countries"] == "recorded in Australia"


def test_one_sync_runs_at_a_time_and_clears_what_a_killed_one_left(unsynced, tmp_path):
    folder, home = write_tables(tmp_path / "one", ONE_SPECIES), unsynced.settings.home / "fishbase"
    (home / "staging").mkdir(parents=True)
    (home / "staging" / "index.sqlite").write_bytes(b"half an index")
    with FileLock(home / "sync.lock"), pytest.raises(StepwellError, match="Another"):
        unsynced.sync(folder)
    assert unsynced.sync(folder).species == 1


@pytest.mark.parametrize("content", [b"", b"not a database, whatever its name says"])
async def test_a_damaged_index_says_to_sync(unsynced, content):
    index_path(unsynced.settings).parent.mkdir(parents=True)
    index_path(unsynced.settings).write_bytes(content)
    with pytest.raises(ToolError, match=r"cannot be read.*fishbase sync"):
        await unsynced.lookup("10")
    assert "cannot be read" in describe(unsynced.settings)


def test_making_the_tools_loads_nothing_heavy_and_writes_nothing(tmp_path):
    script = (
        "import json, sys; from stepwell.settings import load_settings;"
        "from stepwell.tools.fishbase import make_tools; make_tools(load_settings());"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"duckdb", "rapidfuzz", "lxml", "opencc", "babel", "sqlite3"} & set(loaded)
    assert not (tmp_path / "home").exists()
