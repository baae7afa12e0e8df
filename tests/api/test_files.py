"""Handing files to the agent and getting them back, over HTTP."""

import os
from pathlib import Path

import pytest

from tests.api.conftest import say
from tests.support.model import call


def names(http, **options):
    return [file["path"] for file in http.get("/files", **options).json()]


def test_a_file_goes_in_is_read_and_its_copy_comes_out(serve, model):
    http, data = serve(max_body_bytes=1000), os.urandom(600_000)
    assert names(http) == []
    assert http.put("/files/资料/a b.html", content=data).json()["size"] == len(data)
    model.script = [call("copy_file", source="资料/a b.html", destination="b.html"), "Done."]
    run = {"assistant_id": "agent", "input": say("Copy it.")}
    assert http.post("/runs/wait", json=run).json()["files"] == ["b.html"]
    reply = http.get("/files/b.html")
    assert (reply.content, reply.headers["content-type"]) == (data, "application/octet-stream")
    assert reply.headers["content-disposition"].startswith("attachment")
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert [http.delete("/files/b.html").status_code for _ in range(2)] == [204, 404]
    assert names(http) == ["资料/a b.html"]


def test_an_upload_past_the_limit_leaves_the_old_file(serve):
    http = serve(max_upload_bytes=1000)
    http.put("/files/a", content=b"old")
    for content in (b"x" * 1001, iter([b"x" * 600] * 2)):
        reply = http.put("/files/a", content=content)
        assert (reply.status_code, "MAX_UPLOAD_BYTES" in reply.text) == (413, True)
    assert "not a form" in http.put("/files/a", files={"file": b"x"}).text
    assert [path.read_bytes() for path in Path("workspace").iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_no_path_leaves_the_callers_workspace(serve):
    http = serve(api_keys={"ann": "ann-key", "bob": "bob-key"})
    ann, bob = ({"headers": {"x-api-key": f"{name}-key"}} for name in ("ann", "bob"))
    http.put("/files/pay.txt", content=b"secret", **ann)
    http.put("/files/own/file", content=b"", **bob)
    pay = Path("workspace/ann/pay.txt").absolute()
    Path("workspace/bob/link").symlink_to(pay)
    Path("workspace/bob/.env").write_text("secret")
    paths = ["%2e%2e/ann/pay.txt", "..%5Cann%5Cpay.txt", pay, "link", ".env", "a%00", "own", ""]
    for path in [*paths, "x" * 300]:
        for method in ("GET", "PUT", "DELETE"):
            reply = http.request(method, f"/files/{path}", **bob)
            assert reply.status_code in (404, 422), (method, path)
    assert (names(http, **bob), pay.read_bytes()) == (["own/file"], b"secret")
    assert http.get("/files/pay.txt").status_code == 401


def test_an_upload_can_keep_a_different_file_of_its_name(serve):
    http = serve()
    bodies = [b"one", b"two", b"one", b"", b"two"]
    replies = [http.put("/files/in/a.txt?if_exists=rename", content=body) for body in bodies]
    paths = ["in/a.txt", "in/a (2).txt", "in/a.txt", "in/a (3).txt", "in/a (2).txt"]
    assert [reply.json()["path"] for reply in replies] == paths
    assert [http.get(f"/files/{path}").content for path in paths] == bodies


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_a_preview_of_a_long_file_ends_with_a_whole_line(serve, encoding):
    http, line = serve(), "南京今天的天气\t12345\n"
    http.put("/files/a.tsv", content=(line * 20_000).encode(encoding))
    preview = http.get("/files/a.tsv?preview=true").json()
    assert set(f"{preview['text']}\n".splitlines(keepends=True)) == {line}
    assert (preview["rows"], preview["is_cut"]) == ([line.split()] * 200, True)
