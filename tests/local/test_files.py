import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell.errors import SettingsError
from stepwell.local import describe, start_engine
from stepwell.local.files import prepare
from stepwell.settings import load_settings
from tests.local.conftest import needs_extra
from tests.support.loopback import Response

pytestmark = needs_extra

WEIGHTS = b"GGUF" + bytes(range(256)) * 4000


def test_first_use_states_the_size_and_later_uses_need_no_network(hub, capsys):
    hub.files = {"m.gguf": WEIGHTS}
    assert "first use" in describe(load_settings())
    assert not hub.requests
    path = prepare(load_settings())
    out, err = capsys.readouterr()
    assert (out, path.read_bytes()) == ("", WEIGHTS)
    assert "downloading 1 MB" in err and "100%" in err
    hub.requests.clear()
    assert prepare(load_settings(model="Some/Model")) == path
    assert "ready" in describe(load_settings())
    assert not hub.requests
    assert not [entry for entry in path.parent.iterdir() if entry.is_dir()]


def test_the_best_whole_file_of_a_repository_is_chosen(hub):
    names = ["m-f16", "m-Q8_0", "m-Q4_K_M", "mmproj-Q4_0", "m-Q4_0-00001-of-00002"]
    hub.files = {f"{name}.gguf": name.encode() for name in names}
    assert prepare(load_settings()).read_bytes() == b"m-Q4_K_M"


def test_a_killed_download_goes_on_where_it_stopped(hub):
    hub.files = {"m.gguf": WEIGHTS}
    killed = threading.Event()

    def stall(body):
        yield body[:600_000]
        killed.wait()

    hub.deliver = lambda response: Response(stall(response.body), 206)
    code = "import stepwell.local as l, stepwell.settings as s; l.start_engine(s.load_settings())"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as child:
        assert any(b"50%" in line for line in child.stderr)
        child.kill()
    killed.set()
    assert "first use" in describe(load_settings())
    hub.deliver = lambda response: response
    assert prepare(load_settings()).read_bytes() == WEIGHTS
    assert int(hub.downloads[-1][1].removeprefix("bytes=").rstrip("-")) > 400_000


def test_dropped_connections_are_resumed(hub):
    def drop(body):
        yield body[:200_000]
        if len(body) > 200_000:
            raise ConnectionError

    hub.files = {"m.gguf": WEIGHTS}
    hub.deliver = lambda response: Response(drop(response.body), 206)
    assert prepare(load_settings()).read_bytes() == WEIGHTS


def test_a_reply_that_ends_early_in_good_order_loses_nothing(hub):
    hub.files = {"m.gguf": WEIGHTS}
    hub.deliver = lambda response: Response(response.body[:400_000], 206)
    assert prepare(load_settings()).read_bytes() == WEIGHTS
    assert len(hub.downloads) == 3


def test_a_server_that_ignores_ranges_still_gives_the_right_file(hub):
    def drop():
        yield WEIGHTS[:1000]
        raise ConnectionError

    hub.files = {"m.gguf": WEIGHTS}
    replies = [Response(drop()), Response(WEIGHTS)]
    hub.deliver = lambda _: replies.pop(0)
    assert prepare(load_settings()).read_bytes() == WEIGHTS


def test_a_damaged_download_is_thrown_away(hub):
    hub.files = {"m.gguf": WEIGHTS}
    hub.deliver = lambda response: Response(response.body[::-1], 206)
    with pytest.raises(SettingsError, match="damaged"):
        prepare(load_settings())
    hub.deliver = lambda response: response
    assert prepare(load_settings()).read_bytes() == WEIGHTS


def test_simultaneous_first_uses_download_once(hub):
    hub.files = {"m.gguf": WEIGHTS}
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(prepare, [load_settings()] * 3))) == 1
    assert len(hub.downloads) == 1


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    config = json.dumps({"model_type": "gpt2"}).encode()
    hub.files = {"config.json": config, "tokenizer.json": b"{}", "tokenizer_config.json": b"{}"}
    hub.files["model.safetensors"] = WEIGHTS
    with pytest.raises(SettingsError, match=r"architecture is gpt2.*GGUF"):
        prepare(load_settings())
    assert "model.safetensors" not in dict(hub.downloads)


@pytest.mark.parametrize(
    ("files", "message"),
    [({}, "no model some/model"), ({"README.md": b"x"}, "neither"), ({"m.gguf": b"x"}, "HTTP 503")],
)
def test_hub_problems_are_named(hub, files, message):
    hub.files = files
    hub.deliver = lambda _: Response(status=503)
    with pytest.raises(SettingsError, match=message):
        prepare(load_settings())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.gguf", "no such file"),
        ("text.gguf", "not in GGUF format"),
        ("cut.GGUF", "did not start"),
        ("../models/folder", "owner/name"),
    ],
)
def test_a_wrong_model_setting_is_named(tmp_path, capfd, name, message):
    (tmp_path / "text.gguf").write_text("version https://git-lfs")
    (tmp_path / "cut.GGUF").write_bytes(b"GGUF\3\0\0\0")
    with pytest.raises(SettingsError, match=message):
        start_engine(load_settings(model=name))
    assert capfd.readouterr() == ("", "")


def test_a_home_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="STEPWELL_HOME"):
        prepare(load_settings(home=tmp_path / "file"))


@pytest.mark.parametrize("function", [describe, start_engine])
def test_without_the_extra_both_ways_forward_are_named(monkeypatch, function):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SettingsError, match=r"DEEPSEEK_API_KEY.*stepwell\[local\]"):
        function(load_settings())
