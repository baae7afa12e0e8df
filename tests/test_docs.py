"""The READMEs' commands work, and the manual's links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stepwell.api import create_app
from tests.support.docs import ROOT, examples
from tests.support.model import call
from tests.support.server import serving

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_both_readmes_give_the_same_commands():
    assert examples("README.md", "sh") == examples("README.zh-CN.md", "sh")


def test_the_readmes_question_and_request_are_answered(model):
    ask, _, serve = examples("README.md", "sh")
    model.script = [call("write_file", path="hello.txt", content="6"), "6"]
    arguments = shlex.split(ask.split("&& .venv/bin/stepwell")[1])
    subprocess.run([sys.executable, "-m", "stepwell", *arguments], check=True)
    assert Path("workspace/hello.txt").read_text() == "6"
    with serving(create_app()) as url:
        curl = shlex.split(serve.splitlines()[1].replace("localhost:2024", url))
        assert json.loads(subprocess.check_output(curl))["answer"] == "6"
