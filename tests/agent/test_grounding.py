"""Figures and links are checked against what the tools returned."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver

from stepwell.graphs import build_agent, build_research
from stepwell.grounding import find_unsupported
from tests.agent.talk import THREAD, question
from tests.support.model import Reply, call


@pytest.mark.parametrize(
    ("answer", "evidence"),
    [
        ("about 18.7°C, or 19", '{"t": 18.66}'),
        ("1,234,567 and 1.2 million and 123.5万 and 0.01亿", "1234567"),
        ("２３．５度", "23.5"),
        ("12.5% and 0.3", "0.125 30%"),
        ("24870000 people", "2487万人"),
        ("零下3.5度, -3.5°C, −3.5", '{"t": -3.5}'),
        ("3-5 days, 2020-2024, 8°-9°", "3 to 5, 2020 to 2024, 8 to 9"),
        ("1. One\n2) Two\n**3.** Three [9]\n4、四 (5) 第7名", "nothing"),
        ("Here are 2 good places:\n- A\n- B", "A B"),
        ("130 cm (1.3 m), 30 kg, 30公斤, 30千克", "130 cm, 30000 g"),
        ("2027年1月5日 at 2 PM, closing 10:00 PM", "2027-01-05T14:00, 22:00"),
        ("about 4,900 km, roughly 30", "4909 km, 34"),
        ("H2O, call1, 5 m², 7，123", "5, 7, 123"),
        ("3 apples", "three apples"),
        ("1500000", "1.5e6"),
        ("$19.99, 2,500,000", "$19<sup>99</sup>, 2.5 × 10<sup>6</sup>"),
        ("10度-20度, 100元-200元", "10 20 100 200"),
        ("1.2-1.5万, 1亿2000万, 3万5千, 1 234 567", "12000; 15000; 120000000; 35000; 1234567"),
        ("Step 1: go. 第3天 ① x", "nothing"),
        ("-5°C, -6°C, -7°C", '零下5度 –6°C "a\\n-7"'),
        ("35000 and 12 and 204", "三万五千, twelve, 二零四"),
        ("https://a.example/x", "读https://a.example/x然后总结"),
        ("See [it](https://a.example/x_(y)).", '{"url": "https://a.example/x_(y)"}'),
        ("见https://a.example/p/7了解，或 http://www.a.example/", "https://a.example/p/7"),
        ("https://a.example/北京#top", "https://a.example/%E5%8C%97%E4%BA%AC"),
    ],
)
def test_a_restated_figure_is_supported(answer, evidence):
    assert find_unsupported(answer, [evidence]) == []


@pytest.mark.parametrize(
    ("answer", "evidence", "unsupported"),
    [
        ("18°C and 25°C, 25°C", "18", ["25"]),
        ("气温是81度", "18 or 8.1", ["81"]),
        ("-5°C", "5", ["-5"]),
        ("30 degrees", "34", ["30"]),
        ("18.5", "18", ["18.5"]),
        ("3.2亿", "3.2万", ["3.2亿"]),
        ("45%", "4.5", ["45%"]),
        ("2 degrees:\n- A\n- B", "A B", ["2"]),
        ("最长20米, 2 kg", "2027-01-01", ["20", "2"]),
        ("纽约30度, Hanover 40°C", "26 36", ["30", "40"]),
        ("about 1,000, founded in 1900", "520; 1887", ["1,000", "1900"]),
        ("42.", "7", ["42"]),
        ("Beijing (25), RMB999\n| 31 | x |", "7", ["25", "999", "31"]),
        ("www.fake.example/x", "7", ["www.fake.example/x"]),
        ("https://a.example/x气温为99度", "https://a.example/x", ["99"]),
        ("7 km", "https://a.example/7", ["7"]),
        ("See https://a.example/8.", "https://a.example/87", ["https://a.example/8"]),
    ],
)
def test_an_invented_figure_is_listed(answer, evidence, unsupported):
    assert find_unsupported(answer, [evidence]) == unsupported


@given(st.decimals(-(10**9), 10**9, places=4), st.integers(1, 3), st.sampled_from([",", ""]))
def test_any_rounding_passes_and_the_next_value_up_does_not(value, places, separator):
    def written(number):
        return f"It is {number:{separator}.{places}f} now."

    wrong = abs(value) + 2 * Decimal(10) ** -places
    assert find_unsupported(written(value), [f'{{"value": {value}}}']) == []
    assert find_unsupported(written(wrong), [f'{{"value": {value}}}']) != []


@given(st.text("0123456789.,-e%万 ()/:²٣h", max_size=40))
def test_a_text_always_supports_itself(text):
    assert find_unsupported(text, [text]) == []


async def test_only_the_turns_tools_give_sources_and_an_invention_stays_unsupported(
    model, services
):
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    answer = "8.2°C, not the 40 you said; 97% pollen: https://made.example/up"
    model.script = [call("get_weather", city="Shanghai"), answer]
    first = await agent.ainvoke(question("Is it 40 degrees?"))
    assert first["unsupported"] == ["97%", "https://made.example/up"]
    assert ["open-meteo" in source["url"] for source in first["sources"]] == [True]

    model.script = [call("calculate", expression="1+1"), "2; still 8.2°C and 97%.", "About 1066."]
    second = await agent.ainvoke(question())
    assert (second["unsupported"], second["sources"]) == (["97%"], [])
    assert (await agent.ainvoke(question()))["unsupported"] == ["1066"]


async def test_a_turn_with_no_tools_vouches_for_nothing(model):
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    model.script = ["It is 99.5.", call("calculate", expression="1+1"), "2, and 99.5."]
    await agent.ainvoke(question())
    assert (await agent.ainvoke(question()))["unsupported"] == ["99.5"]


async def test_a_figure_that_the_model_saved_and_read_back_stays_unsupported(model, tmp_path):
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace" / "real").write_text("It sold 4,217.")
    answer = "4217 and 8,351: https://made.example/up"
    reads = [call("read_file", path=path) for path in ("real", "own")]
    model.script = [reads[0], call("write_file", path="own", content=answer), reads[1], answer]
    output = await build_agent().ainvoke(question())
    assert output["unsupported"] == ["8,351", "https://made.example/up"]


@pytest.mark.parametrize(
    ("snippet", "unsupported"), [("Results for Tower 330 m", ["330"]), ("It is 330 m tall.", [])]
)
async def test_a_search_supports_a_guess_only_in_words_of_its_own(
    model, services, snippet, unsupported
):
    hit = {"link": "https://a.example/", "snippet": snippet}
    services.searches["tower"] = {"organic_results": [hit]}
    model.script = [call("web_search", query="tower 330 m"), "330 m."]
    assert (await build_agent().ainvoke(question()))["unsupported"] == unsupported


async def test_a_parts_answer_from_memory_supports_nothing(model):
    parts = Reply(calls=[("research_part", {"question": text}) for text in "ab"])
    model.script = [parts, "It is 99.5."]
    assert (await build_research().ainvoke(question()))["unsupported"] == ["99.5"]
