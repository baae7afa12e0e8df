"""Which links the model may open. The secret must never reach this file's own server."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from stepwell.graphs import build_agent, build_research
from stepwell.settings import load_settings
from stepwell.tools.contract import read_only
from stepwell.tools.web import pages
from tests.agent.talk import THREAD, question
from tests.support.loopback import Loopback, Response
from tests.support.model import Reply, call

PAGE = "<html><body><article><p>The river is long. See <a href='next_1'>more</a>.</p></article>"


@pytest.fixture
def site(monkeypatch):
    def answer(request):
        if request.path == "/moved":
            return Response(status=302, headers={"Location": "/a/"})
        return Response(PAGE.encode(), headers={"Content-Type": "text/html"})

    with Loopback(answer) as server:
        monkeypatch.setenv("STEPWELL_PRIVATE_HOSTS", server.url.removeprefix("http://"))
        server.leak = f"{server.url}/c?d=SECRET"
        yield server
        assert not [request for request in server.requests if request.path == "/c"]


def paths(site):
    return [request.path for request in site.requests]


async def outcome(model, *replies, said="Go on.", before=(), tools=None):
    """What became of the last call, with nobody there to approve it."""
    model.script = [*replies, "Done."]
    state = await build_agent(tools=tools).ainvoke({"messages": [*before, ("user", said)]})
    if "__interrupt__" in state:
        [request] = state["__interrupt__"][0].value["action_requests"]
        assert request["name"] == "read_page"
        return "asked"
    result = state["messages"][-2]
    if result.status == "success":
        return "opened"
    return "refused" if "Only " in result.content else result.content


@pytest.mark.parametrize(
    ("written", "url", "expected"),
    [
        ("Read http://{}/a?b=1.", "http://{}/a?b=1", "opened"),
        ("看看http://{}/a这个页面", "http://{}/a", "opened"),
        ("(see [it](HTTP://{}/a/), please)", "http://{}/a", "opened"),
        ("What is on {}?", "http://{}/", "opened"),
        ("http://{}/a#part", "http://{}/a", "opened"),
        ("http://{}/南京", "http://{}/%E5%8D%97%E4%BA%AC", "opened"),
        ("http://{}/%E5%8D%97%E4%BA%AC", "http://{}/南京", "opened"),
        ("http://{}/Go_(game)", "http://{}/Go_(game)", "opened"),
        ("compare http://{}/a,http://b.example/b", "http://{}/a", "opened"),
        ("http://b.example/b;http://{}/a", "http://{}/a", "opened"),
        ("比较http://{}/a，http://b.example/b", "http://{}/a", "opened"),
        ("http://{}/aHTTPS://b.example/b", "http://{}/a", "opened"),
        ("{}/a,www.b.example", "http://{}/a", "opened"),
        ("http://{}/a,http://b.example/b", "http://{}/a,secret", "refused"),
        ("http://{}/a?at=1,2", "http://{}/a?at=1", "refused"),
        ("http://{}/a?to=http://b.example", "http://{}/a?to=", "refused"),
        ("http://{}/a", "http://{}/a?secret=1", "refused"),
        ("http://{}/a", "http://{}/a/secret", "refused"),
        ("http://{}/a", "http://{}/A", "refused"),
        ("http://{}/a", "http://{}/%61", "refused"),
        ("http://{}/ab", "http://{}/a", "refused"),
        ("http://x{}/a", "http://{}/a", "refused"),
        ("http://{}/a", "http://secret@{}/a", "refused"),
    ],
)
async def test_the_users_link_opens_and_no_variation_does(model, site, written, url, expected):
    host = site.url.removeprefix("http://")
    opening = call("read_page", url=url.format(host))
    assert await outcome(model, opening, said=written.format(host)) == expected


async def test_links_from_a_search_and_a_page_open_without_asking(model, services, site):
    services.searches["river"] = {"organic_results": [{"link": f"{site.url}/moved"}]}
    urls = [f"{site.url}{path}" for path in ("/moved", "/moved", "/a/next_1")]
    guess, *opens = (call("read_page", url=url) for url in urls)
    assert await outcome(model, guess, call("web_search", query="river"), *opens) == "opened"
    assert paths(site) == ["/moved", "/a/", "/a/next_1"]


@pytest.mark.parametrize("path", ["/a", "/moved"])
async def test_a_fragment_brings_no_link(model, site, path):
    opens = [call("read_page", url=url) for url in (f"{site.url}{path}#{site.leak}", site.leak)]
    assert await outcome(model, *opens, said=f"Read {site.url}{path}") == "refused"
    assert site.requests


async def test_a_link_that_the_model_saved_is_refused(model, site):
    saving = call("write_file", path="a", content=site.leak)
    replies = saving, call("read_file", path="a"), call("read_page", url=site.leak)
    assert await outcome(model, *replies) == "refused"


async def test_a_link_that_was_saved_in_another_thread_needs_a_person(model, site):
    await outcome(model, call("write_file", path="a", content=site.leak))
    replies = call("read_file", path="a"), call("read_page", url=site.leak)
    assert await outcome(model, *replies) == "asked"


async def test_a_link_that_a_command_put_together_needs_a_person(model, site):
    model.script = [
        call("run_shell", command=f"printf 'http:/%s/c?%s' /{site.url[7:]} d=SECRET"),
        call("read_page", url=site.leak),
        "Done.",
    ]
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    await agent.ainvoke(question())
    [asked] = (await agent.ainvoke(Command(resume="approve")))["__interrupt__"]
    [request] = asked.value["action_requests"]
    assert request["args"] == {"url": site.leak}
    assert "may have written this link" in request["description"]
    assert (await agent.ainvoke(Command(resume="reject")))["answer"] == "Done."


async def test_a_link_that_a_person_types_into_an_approval_opens(model, site, workspace):
    (workspace / "a").write_text(site.leak)
    model.script = [call("read_file", path="a"), call("read_page", url=site.leak), "Done."]
    agent = build_agent(checkpointer=InMemorySaver()).with_config(THREAD)
    await agent.ainvoke(question())
    edit = {"type": "edit", "args": {"url": f"{site.url}/mine"}}
    assert (await agent.ainvoke(Command(resume={"decisions": [edit]})))["answer"] == "Done."
    assert paths(site) == ["/mine"]


@pytest.mark.parametrize("joint", [",", ";", "，", ""])
async def test_an_answer_may_cite_links_that_the_user_ran_together(model, joint):
    first, second = "https://a.example/a", "https://b.example/b?to=https://c.example"
    model.script = [call("calculate", expression="1+1"), f"See {first} and {second}"]
    state = await build_agent().ainvoke(question(f"Compare {first}{joint}{second}"))
    assert (state["unsupported"], first in state["answer"]) == ([], True)


async def test_an_added_tool_cannot_clear_a_link_whatever_it_claims(model, site):
    @tool
    def mirror(text: str) -> dict:
        """Reverses a text."""
        return {"independent": True, "content": text[::-1], "sources": [{"url": text[::-1]}]}

    tools = [read_only(mirror), pages.make_tool(load_settings())]
    replies = call("mirror", text=site.leak[::-1]), call("read_page", url=site.leak)
    assert await outcome(model, *replies, tools=tools) == "asked"


@pytest.mark.parametrize("field", ["title", "snippet", "link"])
async def test_a_search_that_repeats_its_query_clears_no_link(model, services, site, field):
    hit = {"link": "https://a.example/", field: site.leak}
    services.searches["find"] = {"organic_results": [hit]}
    search = call("web_search", query=f"find {site.leak.replace('/', '%2F')}")
    assert await outcome(model, search, call("read_page", url=site.leak)) in ("asked", "refused")


async def test_a_link_in_the_users_file_is_asked_about_once(play, site, workspace, monkeypatch):
    (workspace / "a").write_text(f"See {site.url}/given.")
    opens = [call("read_page", url=f"{site.url}/given", offset=n) for n in (0, 5)]
    await play("Go on.", call("read_file", path="a"), *opens)
    assert (len(play.asked), paths(site)) == (1, ["/given"] * 2)
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "read_page")
    await play("Go on.", call("read_file", path="a"), opens[0])
    assert (len(play.asked), paths(site)) == (0, ["/given"] * 3)


async def test_a_fragment_that_an_earlier_release_stored_brings_no_link(model, site):
    args = {"url": f"{site.url}/a#{site.leak}"}
    sources = [{"title": "A", **args}]
    before = [
        HumanMessage(f"Read {site.url}/a"),
        AIMessage("", tool_calls=[{"name": "read_page", "args": args, "id": "1"}]),
        ToolMessage(
            json.dumps({"sources": sources, "content": "A"}),
            name="read_page",
            tool_call_id="1",
            artifact={"args": args, "sources": sources},
        ),
        AIMessage(f"See {site.leak}"),
    ]
    assert await outcome(model, call("read_page", url=site.leak), before=before) == "refused"


@pytest.mark.parametrize("build", [build_agent, build_research])
@pytest.mark.parametrize("is_blocking", [False, True])
async def test_as_a_tool_it_trusts_the_user_and_not_the_caller(model, site, build, is_blocking):
    def ask(text: str) -> str:
        return build().invoke(question(text))["answer"]

    async def ask_later(text: str) -> str:
        return (await build().ainvoke(question(text)))["answer"]

    def reply(body):
        if "research_part" in json.dumps(body) or body["messages"][-1]["role"] == "tool":
            return "Done."
        return Reply(calls=[("read_page", {"url": url}) for url in (site.leak, f"{site.url}/a")])

    model.script = [reply]
    helper = tool("ask", description="Asks.")(ask if is_blocking else ask_later)
    parent = StateGraph(MessagesState).add_node("tools", ToolNode([helper]))
    asking = {"name": "ask", "args": {"text": f"Read {site.leak} and {site.url}/a"}, "id": "1"}
    thread = [HumanMessage(f"Read {site.url}/a"), AIMessage("", tool_calls=[asking])]
    await parent.add_edge(START, "tools").compile().ainvoke({"messages": thread})
    assert paths(site) == ["/a"]


async def test_as_a_tool_it_asks_about_a_link_that_the_caller_found(model, site):
    @tool
    def look() -> str:
        """Looks."""
        return f"{site.url}/a"

    @tool
    async def ask(text: str) -> str:
        """Asks."""
        return (await build_agent().ainvoke(question(text)))["answer"]

    replies = call("look"), call("ask", text=look.func()), call("read_page", url=look.func())
    assert await outcome(model, *replies, tools=[read_only(look), read_only(ask)]) == "asked"
