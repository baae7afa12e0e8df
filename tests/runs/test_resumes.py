"""A resume answers the interrupt that waited when it arrived, and no other."""

import asyncio
from pathlib import Path

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from stepwell.runs.errors import Conflict, Invalid
from stepwell.runs.records import RunSpec
from tests.runs.graphs import GRAPHS, Work, call, note
from tests.runs.steps import finish, join, ledger, open_gate, started, work


async def ask_and_ask_again(state):
    first = interrupt("one")
    await call("hold")
    if not Path("mended").exists():
        raise ConnectionError("down")
    return {"log": [f"one={first}", f"two={interrupt('two')}"]}


def graph_of(node):
    builder = StateGraph(Work).add_node("node", node)
    return builder.add_edge(START, "node").compile()


@task
async def ask(name):
    answer = interrupt(name)
    await call("hold")
    return f"{name}={answer}"


@entrypoint()
async def functional(_):
    return {"log": [await ask("one"), await ask("two")]}


ASKING = {
    "one node": graph_of(ask_and_ask_again),
    "nested": graph_of(graph_of(ask_and_ask_again)),
    "two nodes": GRAPHS["twice"],
    "functional": functional,
}


def start(graph, **options):
    return RunSpec(graph, input={"log": []}, if_not_exists="create", **options)


def resume(graph, answer, **options):
    return RunSpec(graph, command={"resume": answer}, **options)


def questions(outcome):
    return [asked["value"] for asked in outcome.values.get("__interrupt__", ())]


@pytest.fixture
async def engine(database, open_engine):
    async with open_engine(graphs=GRAPHS | ASKING) as engine:
        yield engine


@pytest.mark.parametrize("graph", ASKING)
async def test_a_retried_answer_does_not_go_to_the_next_question(engine, graph):
    open_gate("mended")
    [asked] = (await finish(engine, "t", start(graph))).values["__interrupt__"]
    run = await engine.runs.create("", "t", resume(graph, "yes"))
    for strategy in ("enqueue", "interrupt", "rollback"):
        with pytest.raises(Conflict, match="Nothing on this thread waits"):
            await engine.runs.create("", "t", resume(graph, "yes", multitask_strategy=strategy))
    open_gate("hold")
    assert questions(await join(engine, run)) == ["two"]
    with pytest.raises(Conflict, match="given already"):
        await engine.runs.create("", "t", resume(graph, {asked["id"]: "yes"}))
    assert questions(await finish(engine, "t", RunSpec(graph))) == ["two"]
    outcome = await finish(engine, "t", resume(graph, False))
    assert outcome.values["log"] == ["one=yes", "two=False"]
    with pytest.raises(Conflict):
        await engine.runs.create("", "t", resume(graph, "yes"))


async def test_of_answers_that_arrive_together_one_is_taken(engine):
    await finish(engine, "t", start("two nodes"))
    tries = [engine.runs.create("", "t", resume("two nodes", "yes")) for _ in range(5)]
    results = await asyncio.gather(*tries, return_exceptions=True)
    assert sum(isinstance(result, Conflict) for result in results) == 4


async def test_an_answer_sent_before_the_question_is_refused(engine):
    await engine.runs.create("", "t", work("hold"))
    with pytest.raises(Conflict):
        await engine.runs.create("", "t", resume("work", "yes"))


@pytest.mark.parametrize("graph", ["one node", "nested"])
@pytest.mark.parametrize("ending", ["failed", "cancelled"])
async def test_after_a_run_that_broke_off_a_new_answer_replaces_the_old(engine, graph, ending):
    await finish(engine, "t", start(graph))
    run = await engine.runs.create("", "t", resume(graph, "yes"))
    await started("hold")
    if ending == "cancelled":
        await engine.runs.cancel("", "t", run["run_id"], wait=True)
    open_gate("hold")
    assert (await join(engine, run)).status != "success"
    open_gate("mended")
    assert questions(await finish(engine, "t", resume(graph, "no"))) == ["two"]
    assert (await finish(engine, "t", resume(graph, 2))).values["log"] == ["one=no", "two=2"]


async def test_an_answer_whose_question_went_away_while_it_waited_answers_nothing(engine):
    await finish(engine, "t", work("ask-old"))
    late = await engine.runs.create("", "t", resume("work", "yes", after_seconds=0.3))
    await engine.runs.create("", "t", work("ask-new"))
    assert (await join(engine, late)).error["error"] == "UnknownInterruptError"
    thread = await engine.threads.get("", "t")
    assert (thread["status"], thread["values"]["log"]) == ("interrupted", [])


async def test_several_questions_are_answered_by_id_and_may_be_answered_in_a_row(engine):
    asked = (await finish(engine, "t", work("ask-hold", "ask"))).values["__interrupt__"]
    with pytest.raises(Invalid, match="answer by id"):
        await engine.runs.create("", "t", resume("work", "yes"))
    runs = [await engine.runs.create("", "t", resume("work", {a["id"]: 1})) for a in asked]
    open_gate("ask-hold")
    assert (await join(engine, runs[1])).values["log"] == ["ask-hold=1", "ask=1", "closed"]


async def test_a_resume_at_a_breakpoint_goes_on_and_answers_nothing(engine):
    await finish(engine, "t", work("ask", interrupt_before=["call"]))
    assert questions(await finish(engine, "t", resume("work", "yes"))) == ["ask"]


async def test_an_answer_still_reaches_its_node_after_an_edit_and_reaches_no_other(open_engine):
    def node(name):
        return name, lambda state: {"log": [f"{name}={interrupt(name)}"]}

    graph = StateGraph(Work).add_sequence([node("a"), node("b"), node("c")]).add_edge(START, "a")
    async with open_engine(graphs={"g": graph}) as engine:
        await finish(engine, "t", start("g"))
        await engine.states.update("", "t", {"log": ["edited"]})
        assert (await finish(engine, "t", resume("g", 1))).values["log"] == ["edited", "a=1"]
        await engine.states.update("", "t", {}, as_node="b")
        assert questions(await finish(engine, "t", resume("g", 2))) == ["c"]


@pytest.mark.parametrize("edited", ["parent", "subgraph"])
async def test_an_edit_keeps_a_subgraphs_first_question_open_and_no_later_one(engine, edited):
    async def edit_and_answer(answer):
        state = await engine.states.get("", "t", subgraphs=True)
        state = state["tasks"][0]["state"] if edited == "subgraph" else state
        await engine.states.update("", "t", {"calls": []}, checkpoint=state["checkpoint"])
        return questions(await finish(engine, "t", resume("nested", answer)))

    open_gate("hold"), open_gate("mended")
    await finish(engine, "t", start("nested"))
    assert await edit_and_answer("for one") == ["two"]
    assert await edit_and_answer("for two") == ["one"]


async def test_an_earlier_checkpoints_question_can_be_answered_anew(open_engine):
    def node(state):
        note(answer := interrupt("which?"))
        return {"log": [answer]}

    async with open_engine(graphs={"g": graph_of(node)}) as engine:
        await finish(engine, "t", start("g"))
        paused = (await engine.states.get("", "t"))["checkpoint"]
        for answer in ("left", "right"):
            outcome = await finish(engine, "t", resume("g", answer, checkpoint=paused))
            assert outcome.values["log"] == [answer]
    assert ledger() == ["left", "right"]
