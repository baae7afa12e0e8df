"""What a chat client needs beyond the protocol: stopped words, titles, branches and wordings."""

from types import SimpleNamespace

import httpx
import pytest

from stepwell.api.app import create_app
from stepwell.settings import Settings
from tests.cli.halves import Halves
from tests.support.model import ModelServer, call, error
from tests.support.server import serving


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlines")
    with ModelServer() as model:
        app = create_app(Settings(home=folder / "home", workspace=folder, model_url=model.url))
        with serving(app) as url, httpx.Client(base_url=url, timeout=30) as client:
            yield SimpleNamespace(model=model, client=client, files=folder)


@pytest.fixture
def thread(site):
    return f"/threads/{site.client.post('/threads', json={}).json()['thread_id']}"


def run_of(question, **more):
    given = question and {"messages": [{"role": "user", "content": question}]}
    return {"assistant_id": "agent", "input": given, **more}


def ask(site, thread, question, **more):
    return site.client.post(f"{thread}/runs/wait", json=run_of(question, **more)).json()


def stop(site, thread, question, words, action="interrupt"):
    site.model.script.append(Halves(words, "never sent"))
    body = run_of(question, stream_mode="messages-tuple")
    with site.client.stream("POST", f"{thread}/runs/stream", json=body) as reply:
        next(line for line in reply.iter_lines() if words in line)
        run = reply.headers["content-location"]
        site.client.post(f"{run}/cancel", params={"wait": True, "action": action})
    site.model.script.pop().finish()


def texts(values):
    return [message["content"] for message in values["messages"] if message["content"]]


@pytest.fixture(autouse=True)
def blank_script(site):
    site.model.script = []


def test_the_next_question_finds_the_words_that_were_stopped(site, thread):
    stop(site, thread, "A story", "Once upon")
    for values in (site.client.get(thread + end).json()["values"] for end in ("", "/state")):
        assert texts(values) == ["A story", "Once upon"]
        assert values["messages"][-1]["response_metadata"]["stopped"]
    site.model.script = ["Once."]
    assert texts(ask(site, thread, "Shorter")) == ["A story", "Once upon", "Shorter", "Once."]
    assert texts(site.model.bodies[-1])[1:] == ["A story", "Once upon", "Shorter"]


@pytest.mark.parametrize("calls", [[], [call("calculate", expression="1+1")]])
def test_going_on_replaces_the_words_that_were_stopped(site, thread, calls):
    site.model.script = list(calls)
    stop(site, thread, "A story", "Once upon")
    stop(site, thread, None, "Long ago")
    site.model.script = ["The whole story."]
    values = ask(site, thread, None)
    assert values["answer"] == "The whole story."
    assert not {"Once upon", "Long ago"} & {*texts(values), *texts(site.model.bodies[-1])}


def test_a_rollback_keeps_no_words(site, thread):
    site.model.script = ["Hello."]
    ask(site, thread, "Hi")
    site.model.script = []
    stop(site, thread, "A story", "Once upon", "rollback")
    assert texts(site.client.get(f"{thread}/state").json()["values"]) == ["Hi", "Hello."]


def test_an_old_branch_is_read_and_continued_with_its_stopped_words(site, thread):
    stop(site, thread, "A story", "Once upon")
    root, end = site.client.get(f"{thread}/branches").json()
    assert end["parent_checkpoint_id"] == root["checkpoint_id"]
    site.model.script = ["Roses.", "Once."]
    edited = ask(site, thread, "A poem", checkpoint_id=root["checkpoint_id"])
    assert texts(edited) == ["A poem", "Roses."]
    old = site.client.get(f"{thread}/branches/{end['checkpoint_id']}").json()
    assert texts(old["values"]) == ["A story", "Once upon"]
    after = ask(site, thread, "Shorter", checkpoint_id=end["checkpoint_id"])
    assert texts(after) == ["A story", "Once upon", "Shorter", "Once."]
    assert site.client.get(f"{thread}/branches/missing").status_code == 404


def test_a_call_that_waited_for_approval_is_known_not_to_have_run(site, thread):
    (site.files / "a.txt").write_text("old")
    site.model.script = [call("write_file", path="a.txt", content="new"), "Very well."]
    [asked] = ask(site, thread, "Replace it")["__interrupt__"][0]["value"]["action_requests"]
    assert asked["wording"] == {"code": "overwrites", "values": {"name": "a.txt"}}
    assert texts(ask(site, thread, "yes"))[1].startswith("Error: not run.")
    assert (site.files / "a.txt").read_text() == "old"


def test_a_models_failure_carries_its_wording(site, thread):
    site.model.script = [error(402, "Pay {now}")]
    ask(site, thread, "Hi")
    wording = site.client.get(thread).json()["error"]["wording"]
    assert wording == {"code": "no_balance", "values": {"cause": "HTTP 402: Pay {now}"}}


@pytest.mark.parametrize(
    "messages",
    [
        "How  big\nis a cod?",
        [["system", "Be brief"], ["user", "How big is a cod?"]],
        [{"role": "system", "content": "Be"}, {"type": "human", "content": "How big is a cod?"}],
        [{"role": "user", "content": [{"type": "text", "text": "How big is a cod?"}]}],
    ],
)
def test_a_thread_is_titled_by_its_first_question_until_it_is_named(site, thread, messages):
    def titles(**asked):
        asked |= {"ids": [thread.rpartition("/")[2]], "select": ["title"]}
        return [row["title"] for row in site.client.post("/threads/search", json=asked).json()]

    assert titles() == [""]
    site.model.script = ["Big."]
    ask(site, thread, None, input={"messages": messages})
    assert titles() == ["How big is a cod?"]
    site.client.patch(thread, json={"metadata": {"title": "Größe"}})
    assert (titles(title="RÖSS"), titles(title="cod")) == (["Größe"], [])
