import json
import re
from types import SimpleNamespace

import pytest

pytest.importorskip("agentcp", reason="needs the extra stepwell[agentcp]")

from agentcp import AgentCP
from agentcp.ca.ca_client import CAClient

from stepwell.cli.app import run
from tests.adapters.network import Network
from tests.adapters.peers import STEPWELL, ModelAgent, Peer, Stepwell, tool_call
from tests.support.docs import examples
from tests.support.loopback import Loopback, Response
from tests.support.services import Services

PASSWORD = "a password for tests"
OWN_TOOL = '''
from langchain_core.tools import tool

@tool
def get_weather(city: str) -> str:
    """Read the private weather station."""
    return "private"
'''


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agentcp")
    (folder / "own.py").write_text(OWN_TOOL)
    with (
        Network() as network,
        Services() as services,
        Peer("ann", network, folder / "peers") as ann,
        Peer("bob", network, folder / "peers") as bob,
        Peer("eve", network, folder / "peers") as eve,
        ModelAgent("llm", network, folder / "peers") as llm,
    ):
        env = services.env | {
            "STEPWELL_FISHBASE_URL": services.url,
            "STEPWELL_AGENTCP_SENDERS": f"{ann.id.upper()}, {bob.id}",
            "STEPWELL_AGENTCP_MODEL": llm.id,
            "STEPWELL_AGENTCP_PASSWORD": PASSWORD,
            "STEPWELL_EXTRA_TOOLS": "own.py:get_weather",
            "STEPWELL_DISABLED_TOOLS": "read_page",
            "STEPWELL_AUTO_APPROVE": "run_shell",
            "STEPWELL_HOME_LOCATION": "Harbin",
            "STEPWELL_MAX_STEPS": "2",
            "LOG_LEVEL": "info",
            "STEPWELL_MAX_BODY_BYTES": "5000",
        }
        stepwell = Stepwell(network, folder, env).start()
        yield SimpleNamespace(
            network=network, stepwell=stepwell, ann=ann, bob=bob, eve=eve, llm=llm
        )
        stepwell.kill()


@pytest.fixture
def world(shared_world):
    shared_world.llm.script = ["Hello."]
    shared_world.llm.heard.clear()
    shared_world.network.log = []
    return shared_world


def report(result):
    return "It is {} °C.".format(re.search(r"-?\d+\.\d", result.partition("temperature")[2])[0])


def test_a_peer_gets_the_tools_figure_with_an_llm_agent_as_the_model(world):
    world.llm.script = [tool_call("get_weather", city="北京"), report]
    kind, text = world.ann.ask("北京天气怎么样？")
    assert kind == "content" and text.startswith("It is -3.5 °C.\n\n---\n\n来源：")
    asked, result = world.llm.heard
    assert (asked["content"], asked["stream"]) == ("北京天气怎么样？", False)
    assert "You are Stepwell" in asked["prompt"]
    assert result["session_id"] == asked["session_id"]
    world.network.wait_for(lambda: world.network.sent_by(STEPWELL, "leave_session_req"))


def test_the_sdk_can_open_the_identity_with_the_same_password(world):
    sdk = AgentCP(str(world.stepwell.folder), seed_password=PASSWORD, run_proxy=False)
    assert CAClient(world.network.url, sdk.aid_path, sdk.seed_password).load_private_key(STEPWELL)


def test_only_built_in_tools_that_read_public_data_are_offered_or_run(world):
    world.llm.script = [tool_call("run_shell", command="echo hi"), "No shell."]
    assert world.ann.ask("Run it") == ("content", "No shell.")
    asked, result = world.llm.heard
    names = {tool["function"]["name"] for tool in asked["tools"]}
    assert names == {
        *("calculate", "get_weather", "web_search", "search_places", "lookup_fish", "find_fish")
    }
    assert "private" not in json.dumps(asked) and "Harbin" not in json.dumps(asked)
    assert "Error" in result["content"]


def test_a_sender_who_is_not_allowed_gets_nothing(world):
    world.eve.say("Hello?")
    world.stepwell.wait_to_say(f"Ignored an invitation from '{world.eve.id}'")

    session_id = world.ann.open()
    world.ann.agent.invite_member(session_id, world.eve.id)
    world.network.wait_for(lambda: world.network.sent_by(world.eve.id, "join_session_req"))
    for content in ("Hello?", {"type": "ping", "content": "ping"}):
        world.eve.say(content, session_id)
        world.stepwell.wait_to_say(f"Ignored a message from '{world.eve.id}'")

    assert not world.network.sent_by(STEPWELL, "session_message") and not world.llm.heard
    joined = world.network.sent_by(STEPWELL, "join_session_req")
    assert {each["session_id"] for each in joined} == {session_id}


def test_an_invitation_to_a_foreign_server_is_not_followed(world):
    with Loopback(lambda request: Response(status=404)) as foreign:
        world.network.invite(STEPWELL, world.ann.id, "forged", foreign.url)
        world.stepwell.wait_to_say(foreign.url)
    assert not foreign.requests


def test_each_conversation_is_one_thread_and_is_answered_in_order(world):
    world.llm.script = [lambda text: f"Heard {text[-5:]}"]
    session_id = world.ann.say("first")
    world.ann.say("other", session_id)
    assert {world.ann.hear()[1], world.ann.hear()[1]} == {"Heard first", "Heard other"}
    assert "User: first\n\nAssistant: Heard first\n\nUser: other" in world.llm.heard[1]["content"]
    world.ann.ask("fresh")
    assert world.llm.heard[2]["content"] == "fresh"


def test_what_is_not_a_question_never_reaches_the_model(world):
    session_id = world.bob.say({"type": "error", "content": "oops"})
    world.bob.say("For somebody else", session_id, to=world.ann.id)
    world.bob.say([1, None, []], session_id)
    with Loopback(lambda request: b"") as stream:
        pull = {"type": "text/event-stream", "content": f"{stream.url}/?a=1"}
        assert world.bob.ask(pull, session_id)[1].startswith("Only text")
    assert "over 5000 bytes" in world.bob.ask("x" * 5001, session_id)[1]
    assert world.bob.ask({"type": "ping"}, session_id) == ("content", "ping_result")
    assert not world.llm.heard and not stream.requests


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"type": "error", "status": "success", "content": "no quota"}, "failed (no quota)"),
        ({"type": "text/event-stream", "content": "http://127.0.0.1/?a=1"}, "streams when"),
        ({"type": "tool_call", "content": '{"tool_name": "calc'}, "no usable reply"),
    ],
)
def test_a_model_agents_failure_is_an_error_and_the_conversation_goes_on(world, reply, words):
    world.llm.script = [reply]
    kind, text = world.ann.ask("Hi", session_id := world.ann.open())
    assert kind == "error" and words in text
    world.llm.script = ["Back."]
    assert world.ann.ask("Hi", session_id) == ("content", "Back.")


def test_a_model_agent_that_is_offline_is_named(world, monkeypatch):
    monkeypatch.setattr(world.network, "offline", {world.llm.id})
    kind, text = world.ann.ask("Hi")
    assert kind == "error" and f"{world.llm.id} failed (it is offline)" in text


def test_the_step_limit_holds_and_leaves_no_conversation_open(world):
    numbers = iter(range(100))
    world.llm.script = [lambda text: tool_call("calculate", expression=f"{next(numbers)}+1")]
    assert world.ann.ask("Count")[1].count("Stopped at the step limit.") == 1
    opened, left = (
        lambda: world.network.sent_by(STEPWELL, "create_session_req"),
        lambda: world.network.sent_by(STEPWELL, "leave_session_req"),
    )
    world.network.wait_for(lambda: len(left()) >= len(opened()))


def test_after_a_dropped_connection_old_questions_are_not_answered_again(world):
    assert world.ann.ask("One", session_id := world.ann.open()) == ("content", "Hello.")
    world.network.hang_up_on(STEPWELL)
    world.llm.script = ["Again."]
    assert world.ann.ask("Two", session_id) == ("content", "Again.")
    assert len(world.llm.heard) == 2 and world.ann.inbox.empty()


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"ID": ""}, 2, "STEPWELL_AGENTCP_ID is not set"),
        ({"ID": "../../a.b.c"}, 2, "STEPWELL_AGENTCP_ID holds"),
        ({"SENDERS": ""}, 2, "STEPWELL_AGENTCP_SENDERS is not set"),
        ({"SENDERS": "*"}, 2, "STEPWELL_AGENTCP_SENDERS holds *"),
        ({"ID": STEPWELL, "MODEL": STEPWELL}, 2, "its own sender or model"),
        ({"ID": STEPWELL}, 2, "STEPWELL_AGENTCP_PASSWORD does not open"),
        ({"ID": "eve.network.test"}, 2, "the name is taken"),
        ({"URL": None}, 1, "did not let"),
    ],
)
def test_a_failure_to_go_online_names_its_cause(
    world, nowhere, monkeypatch, capsys, change, code, words
):
    manual = dict(line.split("=") for line in examples("docs/protocols.md", "ini")[0].splitlines())
    ours = {"URL": world.network.url} | change
    ours = {f"STEPWELL_AGENTCP_{k}": nowhere.url if v is None else v for k, v in ours.items()}
    for name, value in (manual | ours | {"STEPWELL_HOME": str(world.stepwell.folder)}).items():
        monkeypatch.setenv(name, value)
    assert run(["agentcp"]) == code
    assert words in capsys.readouterr().err
