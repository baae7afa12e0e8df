"""The examples on the manual's pages about memory and schedules."""

import shlex
from pathlib import Path

import pytest

from stepwell.settings import load_settings
from tests.support.docs import examples
from tests.support.model import call


def test_the_note_is_kept_and_listed(stepwell, model):
    model.script = [call("remember", text="Is allergic to peanuts."), "Noted."]
    [commands] = examples("docs/memory.md", "sh")
    asked, listed = (stepwell(*shlex.split(line)[1:]) for line in commands.splitlines())
    assert asked.code == 0
    assert "Is allergic to peanuts." in listed.out


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From Apprise's own imports.
def test_the_address_for_notices_is_one_that_apprise_knows():
    from apprise import Apprise

    Path(".env").write_text(*examples("docs/schedules.md", "ini"))
    [url] = load_settings().notify
    assert Apprise.instantiate(url.get_secret_value()).topics == ["my-topic"]
