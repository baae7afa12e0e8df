"""The real encoder decides which tools a first reply may call. No reply is waited for."""

from pathlib import Path

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.tools import tool

from stepwell.graphs import build_agent
from stepwell.local.files import prepare_encoder
from stepwell.settings import Settings
from tests.agent.talk import question
from tests.agent.test_small_model import allowed_in
from tests.local.conftest import needs_extra

pytestmark = needs_extra


class Asked(BaseException):
    pass


class FirstRequest(AsyncCallbackHandler):
    raise_error = True

    async def on_chat_model_start(self, serialized, messages, *, invocation_params, **_):
        self.said, self.body = messages[0][-1].content, invocation_params
        self.may_answer = "anyOf" in invocation_params["response_format"]["json_schema"]["schema"]
        raise Asked


async def first_request(agent, text):
    request = FirstRequest()
    with pytest.raises(Asked):
        await agent.ainvoke(question(text), {"callbacks": [request]})
    return request


@tool
def set_timer(seconds: int) -> str:
    """Starts a countdown that rings when it ends."""
    return "Ticking."


@pytest.fixture(scope="module")
def encoder_home(tmp_path_factory):
    """Made before the test starts, since no test can reach the hub."""
    home = tmp_path_factory.mktemp("encoder")
    assert prepare_encoder(Settings(home=home))
    return home


async def test_the_tools_that_bear_on_a_question_are_offered(small_model_home, encoder_home):
    model = str(next(small_model_home.glob("models/*.gguf")))
    settings = Settings(model=model, home=encoder_home, local_threads=1)
    agent = build_agent(settings=settings)

    weather = await first_request(agent, "Quel temps fait-il à Nantes ?")
    assert "get_weather" in allowed_in(weather.body) and not weather.may_answer
    assert not allowed_in(weather.body) & {"run_shell", "write_file"}
    assert (await first_request(agent, "非常感谢，回头聊")).may_answer
    # A side effect is never forced.
    writing = await first_request(agent, "Save a limerick in verse.txt")
    assert "write_file" in allowed_in(writing.body) and writing.may_answer

    Path("workspace").mkdir(exist_ok=True)
    Path("workspace/fees.csv").write_text("kind,eur\nBooks,25\n")
    assert "columns kind, eur" in (await first_request(agent, "Total up fees.csv")).said

    steps = await first_request(agent, "See where tour.txt sends me, and get the weather there")
    assert "read_file" in allowed_in(steps.body) and "get_weather" not in allowed_in(steps.body)

    agent = build_agent(tools=[set_timer], settings=settings)
    texts = ("Ring after a countdown of five minutes", "Who owns the bakery on our street?")
    notes = ["None of your tools" in (await first_request(agent, text)).said for text in texts]
    assert notes == [False, True]


def test_the_model_runs_without_an_encoder_that_cannot_be_had(hub, monkeypatch, tmp_path, capsys):
    monkeypatch.delenv("STEPWELL_MODEL")
    assert prepare_encoder(Settings(home=tmp_path)) is None
    assert "HTTP 404" in capsys.readouterr().err
