"""Figures and links are checked against what the tools returned."""

import time
from decimal import Decimal
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.jobs import figures as benchmark
from stepwell.graphs import build_agent, build_research
from stepwell.grounding import find_unsupported
from stepwell.grounding.figures import figures_in
from tests.agent.talk import THREAD, question
from tests.support.model import Reply, call
from tests.support.shared import DATA, needs_data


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
        ("277.55 K, and 12K users", "277.55 and 12000"),
        ("$51 million, 1.2亿", "(in millions)\n| a | 51 |\n| b | 120 |"),
        ("24,193 thousand, -300", "Income was $24.19 million.\n| 24,193 | (300) |"),
        ("3,500万元", "单位：万元\n收入 3500"),
        ("| Sales (in millions) |\n| 51.2 |", "51200000"),
        ("$20m", "20 million dollars"),
        ("From 80 to 100: up 20, or 25%, with a mean of 90", "80, 100"),
        ("30 kg against 12 g, so 2,500 times as heavy", "30 kg; 12 g"),
        ("15% of $200 is $30", "15%, $200"),
        ("| 11 |\n| 23 |\n| 40 |\n| total 74 |", "11; 23; 40"),
        ("1889 to 1930, which is 41 years", "1889; 1930"),
        ("8.2°C (46.8°F), 5 km or 3.1 miles", '{"t": 8.2}, 5 km'),
        ("5:30 PM, 9 AM, 下午5点30分, 以1比3", "9:00-17:30, won 3-1"),
        ("3月5日，25人", "On March 5, twenty-five people came."),
        ("COVID-19 [12] 【13】\n```python\nport = 8080\n```", "nothing"),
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
        ("51 billion", "(in millions)\n| 51 |", ["51 billion"]),
        ("51 million", "51", ["51 million"]),
        ("From 80 to 100: up 23", "80, 100", ["23"]),
        ("From 70 to 100: up 30", "80, 100", ["70", "30"]),
        ("Up 20", "80, 100", ["20"]),
        ("12%, 3场, 18 people", "12 km, 3人, 18:42", ["12%", "3", "18"]),
        ("June 14, 5 PM, 2比1", "May 14 and June 2, 17:30, 1比0", ["14", "5", "2比1"]),
        ("12 floors", "It is tall.[12]", ["12"]),
        ("㎡ ½ 气温２３．５度", "1", ["２３．５"]),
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


@given(st.text("0123456789０５．，.,-−e%万亿比第以年点 $m()[]`\n/:²½㎡", max_size=40))
def test_a_flag_is_text_as_it_stands_in_the_answer(answer):
    assert all(flag in answer for flag in find_unsupported(answer, ["7; 12%; 3万"]))


@given(
    st.decimals(1, 10**6, places=2),
    st.sampled_from([("", 0), ("k", 3), ("万", 4), (" million", 6), ("亿", 8), ("bn", 9)]),
    st.sampled_from([",", ""]),
    st.booleans(),
)
def test_a_number_is_read_as_it_was_written(number, scale, separator, is_negative):
    word, power = scale
    value = -number if is_negative else number
    written = f"{value:{separator}}{word}"
    [figure] = figures_in(text := f"So: {written} in all.")
    assert (figure.value, text[figure.start : figure.end]) == (value.scaleb(power), written)


@pytest.mark.parametrize("piece", ["7", "7,", "7 km ", "[7]", "一", "`", "$7", "May 7:", " "])
def test_time_grows_no_faster_than_the_text(piece):
    def seconds(count):
        started = time.thread_time()
        find_unsupported(f"{piece * (count // 10)} 91 million", [piece * count])
        return time.thread_time() - started

    # A collection or a first use can slow one try. Quadratic time slows them all.
    assert any(seconds(8000) < 24 * seconds(1000) + 0.05 for _ in range(3))


@needs_data
def test_the_goals_hold_on_labelled_answers():
    rows = benchmark.read(DATA / "quality" / "figures.jsonl")
    flags = [find_unsupported(row["answer"], [row["context"], row["question"]]) for row in rows]
    for group, (right, wrong) in benchmark.verdicts(rows, flags).items():
        _, most, fewest = benchmark.GOALS[group]
        assert mean(right) <= most and mean(wrong) >= fewest, group


async def test_the_benchmark_asks_the_real_agent():
    row = {"question": "How tall?", "context": "330 m"}
    rows = [row | {"answer": "330 m."}, row | {"answer": "350 m."}]
    assert await benchmark.flags_of(rows) == [[], ["350"]]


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
