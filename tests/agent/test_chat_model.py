"""What `build_model` gives is an ordinary LangChain chat model."""

import pytest
from langchain_core.callbacks import AsyncCallbackHandler, get_usage_metadata_callback
from langgraph.constants import TAG_NOSTREAM
from pydantic import BaseModel

from stepwell.model import build_model
from stepwell.settings import load_settings
from tests.support.model import Reply, call


class City(BaseModel):
    """A city."""

    name: str


@pytest.fixture
def chat(model):
    return build_model(load_settings())


async def test_it_answers_with_and_without_an_event_loop(chat):
    assert chat.invoke("Hi").text == (await chat.ainvoke("Hi")).text == "Hello."
    assert "".join(chunk.text for chunk in chat.stream("Hi")) == "Hello."
    assert chat.invoke("Hi").usage_metadata["input_token_details"] == {"cache_read": 64}


def test_a_stream_can_be_left_early(chat, model):
    model.script = [Reply("word " * 50, pause_seconds=0.01)]
    assert next(chat.stream("Hi")).text.startswith("word")


def test_bound_tools_are_called_and_reasoning_goes_back(chat, model):
    model.script = [Reply(calls=[("City", {"name": "Oslo"})], reasoning="Hm."), "Done."]
    bound = chat.bind_tools([City])
    reply = bound.invoke("Hi")
    assert reply.tool_calls[0]["args"] == {"name": "Oslo"}
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0]["id"], "content": "Cold"}
    assert bound.invoke(["Hi", reply, result]).text == "Done."
    assert model.bodies[1]["messages"][1]["reasoning_content"] == "Hm."


@pytest.mark.parametrize("method", ["function_calling", "json_mode", "json_schema"])
async def test_structured_output(model, method):
    model.script = [call("City", name="Oslo") if "call" in method else '{"name": "Oslo"}']
    shaped = build_model(load_settings(model="other")).with_structured_output(City, method=method)
    assert shaped.invoke("Hi") == await shaped.ainvoke("Hi") == City(name="Oslo")
    assert not any(key.startswith(("_", "ls_")) for key in model.bodies[0])


class Listener(AsyncCallbackHandler):
    def __init__(self):
        self.tokens = []

    async def on_llm_new_token(self, token, **_):
        self.tokens.append(token)


async def test_a_call_that_is_kept_out_of_the_stream_still_reaches_whoever_listens(chat):
    async def ask(**config):
        chunks = chat.astream("Hi", {"tags": [TAG_NOSTREAM], **config})
        return "".join([chunk.text async for chunk in chunks])

    listener = Listener()
    assert await ask() == await ask(callbacks=[listener]) == "".join(listener.tokens) == "Hello."
    with get_usage_metadata_callback() as counter:
        await ask()
    assert [usage["output_tokens"] > 0 for usage in counter.usage_metadata.values()] == [True]
