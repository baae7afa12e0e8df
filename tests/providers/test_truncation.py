"""A server that drops part of a prompt is noticed, and one that only counts oddly is not."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.agent.talk import THREAD, watch
from tests.providers.job import ANSWER, PROSE, agent, job
from tests.providers.stand_ins.base import QUESTION, StandIn, tokens
from tests.providers.stand_ins.own_machine import VLLM, Ollama


class Nameless(Ollama):
    """Ollama behind a gateway: nothing but the usage tells of it."""

    ending = StandIn.ending
    look_up = StandIn.look_up


class Roomy(StandIn):
    window = 10**6


class Caching(Roomy):
    """Counts only what follows the start that a prompt shares with the one before."""

    def read(self, body):
        last, now = str(self.bodies[-2:-1] and self.bodies[-2]["messages"]), str(body["messages"])
        shared = next((at for at, char in enumerate(now) if last[at : at + 1] != char), len(now))
        return body["messages"], (len(now) - shared) // 4 + 1


def counting(count):
    return type("Odd", (Roomy,), {"read": lambda self, body: (body["messages"], count(body))})


@pytest.mark.parametrize("kind", [Ollama, Nameless])
@pytest.mark.parametrize("padding", [8000, 15_900])
async def test_a_reply_to_a_cut_prompt_is_never_shown(start, kind, padding):
    start(kind)
    _, shown = await watch(agent(padding), QUESTION)
    assert shown == [ANSWER]


async def test_a_window_that_was_raised_is_noticed(start):
    server = start(Ollama)
    await agent(15_000).ainvoke(job())
    server.window = 32_768
    assert (await agent().ainvoke(job(content=QUESTION + PROSE * 500)))["answer"] == ANSWER


@pytest.mark.parametrize(
    "kind",
    [
        Caching,
        counting(lambda body: 0),
        counting(lambda body: 100),
        counting(lambda body: 1234),
        counting(lambda body: 4096),
        counting(lambda body: str(tokens(body))),
        counting(lambda body: tokens(body) + 0.5),
        counting(lambda body: tokens(body) // 3),
        counting(lambda body: len(str(body["messages"][-1])) // 4),
    ],
    ids=[
        "cache",
        "none",
        "small constant",
        "large constant",
        "round constant",
        "text",
        "fraction",
        "a third",
        "last message",
    ],
)
async def test_a_low_count_alone_cuts_nothing(start, kind):
    server = start(kind)
    assert (await agent(15_000).ainvoke(job(6)))["answer"] == ANSWER
    asked = [body for body in server.bodies if "tools" in body]
    assert all("[cut]" not in str(body) and len(body["messages"]) > 13 for body in asked)
    assert len(asked) >= 3 and len(server.bodies) - len(asked) <= 1


async def test_a_count_that_grows_to_a_round_one_costs_no_request(start):
    server = start(counting(lambda body: -(-tokens(body) // 1000) * 1000))
    assert (await agent(9500).ainvoke(job()))["answer"] == ANSWER
    assert "only to be counted" not in str(server.bodies)


async def test_a_chat_that_outgrows_the_window_is_never_answered_from_a_part(start):
    class Forgetful(Roomy):
        def read(self, body):
            kept = list(body["messages"])
            while (size := tokens(body | {"messages": kept})) > 4096:
                del kept[1]
            self.was_whole = kept == body["messages"]
            return kept, size

    server, graph = start(Forgetful), agent(checkpointer=InMemorySaver())
    for length in range(48, 42, -1):
        await graph.ainvoke(job(content=PROSE * length), THREAD)
        assert server.was_whole


async def test_a_larger_window_that_the_server_states_is_used(start):
    server = start(type("Large", (VLLM,), {"window": 131_072}))
    long_turns = [("user", PROSE * 300), ("assistant", PROSE * 300)] * 7
    await agent().ainvoke({"messages": [*long_turns, ("user", QUESTION)]})
    assert tokens(server.bodies[-1]) > 64_000
