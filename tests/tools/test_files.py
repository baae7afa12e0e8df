import asyncio
import io
import json
import os
import sys

import pytest

from stepwell.errors import ToolError
from stepwell.scope import current_owner
from stepwell.settings import load_settings
from stepwell.tools.workspace.folder import Workspace, pinned, store
from tests.support.model import Reply, call
from tests.tools.conftest import find, parsed, use

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")


async def test_a_result_is_saved_copied_and_read_in_one_plan(play, tmp_path):
    calls = [
        ("calculate", {"expression": "3+3"}),
        ("write_file", {"path": "notes/旅游.txt", "content": "{{call1}}"}),
        ("copy_file", {"source": "notes/旅游.txt", "destination": "aaa.txt"}),
        ("read_file", {"path": "aaa.txt"}),
        ("list_files", {}),
    ]
    *_, read, listed = await play("Save it.", Reply(calls=calls))
    assert parsed(read) == {"path": "aaa.txt", "content": "6"}
    assert parsed(listed) == {"files": ["aaa.txt", "notes/", "notes/旅游.txt"]}
    assert (tmp_path / "workspace" / "aaa.txt").read_bytes() == b"6"
    assert play.asked == []


async def test_overwriting_asks_first(play, workspace):
    (workspace / "a.txt").write_text("old")
    await play("Replace it.", call("write_file", path="a.txt", content="new"))
    shown = "This overwrites a.txt.\n@@ -1,1 +1,1 @@\n-old\n+new"
    assert [request["description"] for request in play.asked] == [shown]
    assert (workspace / "a.txt").read_text() == "new"


async def test_only_one_of_many_unapproved_writers_gets_the_name(workspace):
    tool = await find("write_file")
    writes = (tool.ainvoke({"path": "a.txt", "content": str(n) * 10_000}) for n in range(8))
    results = await asyncio.gather(*writes, return_exceptions=True)
    [winner] = [n for n, result in enumerate(results) if isinstance(result, dict)]
    assert sum("needs approval" in str(result) for result in results) == 7
    assert [file.read_text() for file in workspace.iterdir()] == [str(winner) * 10_000]


@posix_only
async def test_an_overwrite_replaces_the_file_whole_and_keeps_its_mode(workspace):
    (file := workspace / "a.txt").write_text("old")
    file.chmod(0o600)
    with file.open() as earlier_reader:
        await use("write_file", path="a.txt", content="new", approved=True)
        assert earlier_reader.read() == "old"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


@posix_only
async def test_no_path_leads_out_of_the_workspace(workspace, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    (workspace / "a.txt").write_text("a")
    for name, target in {"link": secret, "up": tmp_path, "new": tmp_path / "new"}.items():
        (workspace / name).symlink_to(target)
    (workspace / "loop").symlink_to("loop")
    paths = ["../secret.txt", "..\\secret.txt", str(secret), "link", "up/secret.txt", "new"]
    for path in [*paths, "loop/../link", "../workspace2/a", "~/a", "C:\\a.txt"]:
        for name, args in [
            ("read_file", {"path": path}),
            ("list_files", {"path": path}),
            ("write_file", {"path": path, "content": "x"}),
            ("copy_file", {"source": path, "destination": "b.txt"}),
            ("copy_file", {"source": "a.txt", "destination": path}),
        ]:
            with pytest.raises(ToolError, match=r"outside the workspace|loop of links"):
                await use(name, approved=True, **args)
    assert secret.read_text() == "secret"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["secret.txt", "workspace"]
    assert "up/secret.txt" not in (await use("list_files"))["files"]


@posix_only
async def test_keys_and_stepwells_home_stay_hidden_in_a_workspace_around_them(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("STEPWELL_WORKSPACE", ".")
    monkeypatch.setenv("STEPWELL_DATABASE_URL", "sqlite:///runs.db")
    (tmp_path / "home").mkdir()
    for name in (".env", ".env.local", ".env.example", "home/runs.db", "runs.db", "runs.db-wal"):
        (tmp_path / name).write_text("A=b")
    (tmp_path / "alias").symlink_to(".env")
    assert await use("list_files") == {"files": [".env.example", "alias"]}
    for path in (".env", ".ENV", ".env.local", "alias", "home/runs.db", "HOME/x", "a/../.env"):
        with pytest.raises(ToolError, match="may hold keys"):
            await use("read_file", path=path)
        with pytest.raises(ToolError, match="may hold keys"):
            await use("write_file", path=path, content="", approved=True)


async def test_each_owner_has_a_workspace_of_their_own(workspace):
    current_owner.set("first")
    await use("write_file", path="a.txt", content="mine")
    current_owner.set("second")
    assert await use("list_files") == {"files": []}
    with pytest.raises(ToolError, match="outside"):
        await use("read_file", path="../first/a.txt")


@posix_only
def test_a_link_swapped_in_after_the_check_leads_nowhere(workspace, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a.txt").write_text("secret")
    area = Workspace(load_settings())
    checked = area.locate("notes/a.txt")
    (workspace / "notes").symlink_to(outside)
    with pytest.raises(ToolError, match="replaced by a link"), pinned(checked):
        pass
    for target in (checked, checked.parent / "new" / "b.txt"):
        with pytest.raises(ToolError, match="replaced by a link"):
            store(target, io.BytesIO(b"x"), overwrite=True)
    assert list(area.walk(checked.parent)) == []
    assert [(file.name, file.read_text()) for file in outside.iterdir()] == [("a.txt", "secret")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can pin a path")
def test_a_pinned_file_is_still_read_after_a_swap(workspace, tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    (file := workspace / "a.txt").write_text("mine")
    with pinned(file) as pin:
        file.unlink()
        file.symlink_to(tmp_path / "secret.txt")
        assert pin.read_text() == "mine"


async def test_a_long_file_is_read_in_pages_that_fit_and_add_up(workspace, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_RESULT_CHARS", "500")
    (workspace / "a.txt").write_text(text := '"引"\t\\ line\n' * 200, "utf-8")
    pages = [await use("read_file", path="a.txt")]
    while pages[-1].get("cut"):
        pages.append(await use("read_file", path="a.txt", offset=pages[-1]["next_offset"]))
    assert "".join(page["content"] for page in pages) == text
    assert 490 < max(len(json.dumps(page, ensure_ascii=False)) for page in pages) <= 500


async def test_a_long_listing_is_cut_and_says_so(workspace, monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_RESULT_CHARS", "500")
    for number in range(100):
        (workspace / f"{number:03}.txt").touch()
    result = await use("list_files")
    assert (result["cut"], result["files"][0]) == (True, "000.txt")
    assert len(json.dumps(result)) <= 500


async def test_a_copy_keeps_every_byte_and_may_name_a_folder(workspace):
    (workspace / "a.bin").write_bytes(data := bytes(range(256)))
    assert (await use("copy_file", source="a.bin", destination="to/"))["path"] == "to/a.bin"
    assert (workspace / "to" / "a.bin").read_bytes() == data


@posix_only
async def test_what_cannot_be_used_is_explained_without_the_servers_paths(workspace):
    (workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 20)
    (workspace / "a.txt").write_text("a")
    with (workspace / "huge.txt").open("wb") as file:
        file.truncate(2**30)
    os.mkfifo(workspace / "pipe")
    for name, args, words in [
        ("read_file", {"path": "missing"}, "no file named missing"),
        ("read_file", {"path": "pipe"}, "no file named pipe"),
        ("read_file", {"path": "."}, "is a folder"),
        ("read_file", {"path": "a.png"}, "is damaged"),
        ("read_file", {"path": "huge.txt"}, "limit of 20 MB"),
        ("read_file", {"path": "a.txt", "offset": 5}, "past the end"),
        ("read_file", {"path": "a\0"}, "control characters"),
        ("write_file", {"path": "", "content": ""}, "is a folder"),
        ("write_file", {"path": "a.txt/b", "content": ""}, "a.txt is a file"),
        ("write_file", {"path": "n" * 300, "content": ""}, "too long"),
        ("copy_file", {"source": "a.txt", "destination": "./a.txt"}, "same file"),
    ]:
        with pytest.raises(ToolError, match=words) as caught:
            await use(name, **args)
        assert str(workspace) not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("write_file", {"path": "b.txt", "content": "same"}),
        ("copy_file", {"source": "a.txt", "destination": "b.txt"}),
    ],
)
async def test_after_a_crash_only_the_very_content_counts_as_done(workspace, name, args):
    (workspace / "a.txt").write_text("same")
    find_outcome = (await find(name)).conduct.find_outcome
    assert find_outcome(args) is None
    (workspace / "b.txt").write_text("other")
    assert find_outcome(args) is None
    (workspace / "b.txt").write_text("same")
    assert find_outcome(args) == {"path": "b.txt", "saved_bytes": 4}


async def test_a_missing_file_names_those_that_differ_in_folder_case_or_ending(workspace):
    (workspace / "old").mkdir()
    (workspace / "old/Lease.md").write_text("Rent")
    with pytest.raises(ToolError, match=r"no file named lease\.txt.*old/Lease\.md"):
        await use("read_file", path="lease.txt")
