"""The wheel holds the whole tree, works away from it, and names each extra that it lacks."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.support.docs import ROOT
from tests.support.model import call

FOLDERS = ("core", "api", "cli", "graphs", "nodes", "runs", "tools")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as built:
        yield built


def test_the_wheel_holds_every_source_file(wheel):
    files = (path for name in FOLDERS for path in (ROOT / name).rglob("*") if path.is_file())
    wanted = {
        "stepwell/" + path.relative_to(ROOT).as_posix().removeprefix("core/")
        for path in files
        if "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_the_wheel_works_beside_a_users_own_modules(wheel, model):
    wheel.extractall("site")
    for name in FOLDERS:
        Path(f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    model.script = [call("write_file", path="a.txt", content="6"), "Saved."]
    code = "import stepwell.cli as cli; assert 'site' in cli.__path__[0]; cli.main()"
    env = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
    subprocess.run([sys.executable, "-c", code, "ask", "Save it."], env=env, check=True)
    assert Path("workspace/a.txt").read_text() == "6"


def test_each_missing_extra_gives_its_install_command_and_no_traceback(model, nowhere):
    model.script = [
        lambda body: (
            last["content"]
            if (last := body["messages"][-1])["role"] == "tool"
            else call("draw_chart", sql="SELECT 'a', 1", kind="bar", path="a.svg")
        )
    ]
    program = [sys.executable, "-m", "tests.support.without_extras", nowhere.url]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(program, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    uses = json.loads(done.stdout)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert uses.keys() == extras.keys() - {"test", "lint"}
    for extra, outputs in uses.items():
        for output in outputs:
            assert f'pip install "stepwell[{extra}]"' in output and "Traceback" not in output
