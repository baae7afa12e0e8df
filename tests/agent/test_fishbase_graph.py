"""The `fishbase` graph releases only what FishBase supports, whatever the model says."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from stepwell.graphs import build_fishbase
from stepwell.settings import Settings
from stepwell.tools.fishbase.sync import sync
from tests.agent.talk import THREAD, last_said, watch
from tests.fishbase.release import TABLES, write_tables


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    sync(Settings(home=home), str(write_tables(home / "tables", TABLES)), lambda line: None)
    return home


@pytest.fixture
def graph(home, monkeypatch):
    monkeypatch.setenv("STEPWELL_HOME", str(home))
    return build_fishbase()


async def test_a_supported_answer_comes_with_its_link(model, graph, style):
    model.script = [style.call("lookup_fish", name="Rivulana magna"), style.answer("30 kg.")]
    output, shown = await watch(graph)
    assert (shown, output["usage"]["model_calls"]) == (["30 kg."], 2)
    assert output["sources"][0]["url"].endswith("/summary/10")


async def test_an_answer_from_memory_is_never_released(model, graph, style):
    model.script = [style.answer("它生活在火星。")]
    output, shown = await watch(graph, "这种鱼分布在哪里？")
    assert shown == [output["answer"]] == ["我不知道：没有从 FishBase 查到相关资料。"]
    assert "火星" not in str(output)


async def test_an_unknown_species_gets_candidates_and_no_guess(model, graph, style):
    model.script = [style.call("lookup_fish", name="Rivulana magma"), style.answer("On Mars.")]
    output, _ = await watch(graph)
    assert output["answer"].startswith("I don't know")
    assert "Rivulana magna" in output["answer"]
    assert "Mars" not in str(output)


@pytest.mark.parametrize(("second", "released"), [("30 kg.", "30 kg."), ("88 kg.", "I don't know")])
async def test_an_unsupported_figure_is_mended_or_withheld(model, graph, style, second, released):
    lookup = style.call("lookup_fish", name="Rivulana magna")
    model.script = [lookup, style.answer("77 kg."), style.answer(second)]
    output, shown = await watch(graph)
    assert "without 77" in last_said(model.bodies[2])
    assert shown == [output["answer"]]
    assert output["answer"].startswith(released)
    assert output["unsupported"] == []


@pytest.mark.parametrize(
    ("follow_up", "cited"),
    [
        ("Rivulana magna, at 30 kg [1] to 2 g [2], is 15,000 times as heavy.", [1, 2]),
        ("Rivulana magna is heavier than Rivulana parva.", [1, 2]),
        ("它重30公斤。", [1]),
        ("Rivulana magna weighs 77 kg.", None),
        ("Pikes hunt ducklings on Mars [1].", None),
    ],
)
async def test_a_follow_up_may_restate_only_what_was_fetched(model, graph, style, follow_up, cited):
    graph = build_fishbase(checkpointer=InMemorySaver())
    for name, answer in [("Rivulana magna", "30 kg [1]"), ("Rivulana parva", "2 g [2]")]:
        model.script = [style.call("lookup_fish", name=name), style.answer(f"{name}: {answer}.")]
        await watch(graph, config=THREAD)
    model.script = [style.answer(follow_up)]
    output, shown = await watch(graph, config=THREAD)
    if cited:
        assert (shown, output["usage"]["model_calls"]) == ([follow_up], 1)
        assert [source["number"] for source in output["sources"] if source["cited"]] == cited
    else:
        assert shown[0].startswith("I don't know")
        assert output["sources"] == []
