"""Property tests: however a stream is cut up, the reply and what is shown are the same."""

import itertools
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from stepwell.model import build_model
from stepwell.model.live_text import LiveText, visible
from stepwell.model.parsing import BadReply, parse
from stepwell.settings import Settings
from tests.agent.test_recovery import dsml
from tests.support.loopback import Loopback, Response
from tests.support.model import SSE, Reply, stream_of

prose = st.text('ab <>|{}"\\\n北京😀t', max_size=30)
markups = st.builds(dsml, st.just("f"), st.sampled_from(["｜", "｜｜", "|"]), x=st.just("北"))
cuts = st.lists(st.integers(1, 9), min_size=1, max_size=8)


def pieces(whole, sizes):
    ends = itertools.takewhile(len(whole).__gt__, itertools.accumulate(itertools.cycle(sizes)))
    return [whole[a:b] for a, b in itertools.pairwise([0, *ends, len(whole)])]


def play(text, sizes, is_plan):
    chunks = []
    live = LiveText(chunks.append)
    for so_far in itertools.accumulate(pieces(text, sizes)):
        live.show(visible(so_far, is_plan=is_plan))
    reply = parse(AIMessage(text), [], is_plan=is_plan)
    live.show(reply.text, is_whole=True)
    assert len({chunk.id for chunk in chunks}) <= 1
    return reply, "".join(chunk.content for chunk in chunks)


@given(prose, markups, cuts)
def test_markup_is_never_shown(before, markup, sizes):
    reply, shown = play(before + markup, sizes, is_plan=False)
    assert shown == before.strip()
    assert [(call["name"], call["args"]) for call in reply.calls] == [("f", {"x": "北"})]


@given(prose.filter(str.strip), cuts, st.booleans(), st.sampled_from(["%s", "```json\n%s\n```"]))
def test_a_plans_answer_is_shown_exactly_once(answer, sizes, is_escaped, wrap):
    plan = json.dumps({"intent": '"answer": "no"', "answer": answer}, ensure_ascii=is_escaped)
    plan = plan if is_escaped or "\\" in answer else plan.replace("\\n", "\n")
    reply, shown = play(wrap % plan, sizes, is_plan=True)
    assert shown == reply.text == answer.strip()


@given(st.dictionaries(prose, prose, min_size=1), st.data())
def test_cut_arguments_are_never_completed(args, data):
    plan = json.dumps({"calls": [{"tool": "f", "args": args}]})
    text = data.draw(st.sampled_from([plan, dsml("f", x="北京")]))
    last = len(plan) - 1 if text == plan else re.search("</.DSML.invoke", text).end()
    try:
        calls = parse(AIMessage(text[: data.draw(st.integers(1, last))]), [], is_plan=True).calls
    except BadReply:
        calls = []
    assert calls == []


async def test_the_adapter_reads_any_split_of_the_bytes():
    reply = Reply("北京😀\u2028ok", [("f", {"x": "北"}), ("g", {})], reasoning="想")
    whole = b"".join(stream_of(reply))
    with Loopback(None) as server:
        chat = build_model(Settings(model_url=server.url))

        @settings(max_examples=25)
        @given(st.lists(st.integers(1, 200), min_size=1, max_size=8))
        def collect(sizes):
            splits.append(pieces(whole, sizes))

        splits = []
        collect()
        server.handle = lambda request: Response(splits.pop(), headers=SSE)
        while splits:
            message = await chat.ainvoke("Hi")
            assert (message.content, message.additional_kwargs["reasoning_content"]) == (
                reply.text,
                "想",
            )
            assert [(call["name"], call["args"]) for call in message.tool_calls] == reply.calls
