"""The same SDK calls on Stepwell and on `langgraph dev`: statuses, values and event order."""

import asyncio
import inspect
import re
import shutil

import httpx
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.schema import StreamPart

from checks.differences import DIFFERENCES
from checks.scenarios import SCENARIOS
from tests.support.docs import ROOT
from tests.support.server import PROJECT, ServerProcess

ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(\+00:00|Z)")
ABSENT = "(absent)"
NOT_IN_THE_REFERENCE = (
    r"GET .*/branches.*|GET /ready|GET /runs/\{run_id\}/stream|\w+ /(v1/.*|mcp|schedules.*|files.*)"
    r"|\w+ /(memory.*|messages)"
)
COMPARED_APART = r"POST /threads/\{thread_id\}/(commands|stream/events)"


async def observe(url, scenario, requests):
    """Run a scenario, and return what each of its calls showed."""
    seen, replies = {}, []

    async def note(response):
        requests.add(f"{response.request.method} {response.request.url.path}")
        places = {name: response.headers.get(name) for name in ("location", "content-location")}
        replies.append({"status": response.status_code, **places})

    async def see(label, call):
        replies.clear()
        try:
            result = [part async for part in call] if inspect.isasyncgen(call) else await call
        except httpx.HTTPStatusError:
            result = None
        seen[label] = plain({"replies": replies, "result": result})
        return result

    # The reference closes a connection without warning after some of its errors.
    options = {"headers": {"Connection": "close"}, "event_hooks": {"response": [note]}}
    async with httpx.AsyncClient(base_url=url, timeout=60, **options) as http:
        await scenario(LangGraphClient(http), see)
    return seen


def plain(value):
    """JSON data with ids and times masked, since no two servers make the same ones."""
    match value:
        case StreamPart():
            return {"event": plain(value.event), "data": plain(value.data)}
        case httpx.Response():
            return value.headers["content-type"].partition(";")[0]
        case dict():
            # The versions are those of the libraries that each environment happens to hold.
            return {plain(k): plain(item) for k, item in value.items() if k != "lc_versions"}
        case [StreamPart(), *_]:
            return joined([plain(part) for part in value])
        case list():
            return [plain(item) for item in value]
        case str():
            return TIME.sub("TIME", ID.sub("ID", value))
    return value


def joined(events):
    """The events, with each unbroken series of tokens as one."""
    kept = events[:1]
    for event in events[1:]:
        last = kept[-1]
        if last["event"] == event["event"] == "messages/partial":
            kept.pop()
        elif is_token(last) and is_token(event):
            event["data"][0]["content"] = (
                kept.pop()["data"][0]["content"] + event["data"][0]["content"]
            )
        kept.append(event)
    return kept


def is_token(event):
    return (
        event["event"].split("|")[0] == "messages" and event["data"][0]["type"] == "AIMessageChunk"
    )


def compare(ours, theirs, path):
    """Yield a line for each place where the two differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys()):
            yield from compare(ours.get(key, ABSENT), theirs.get(key, ABSENT), f"{path}/{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from compare(*pair, f"{path}/{index}")
    elif ours != theirs:
        yield f"{path}: ours {ours!r:.300}, theirs {theirs!r:.300}"


async def observe_all(url, requests):
    seen = await asyncio.gather(*(observe(url, each, requests) for each in SCENARIOS.values()))
    return dict(zip(SCENARIOS, seen, strict=True))


def untried_routes(url, requests):
    paths = httpx.get(f"{url}/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    return [
        route
        for route in routes
        if not re.fullmatch(f"{NOT_IN_THE_REFERENCE}|{COMPARED_APART}", route)
        and not any(re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route), each) for each in requests)
    ]


async def test_we_differ_from_the_reference_only_on_purpose(langgraph_dev, tmp_path):
    shutil.copytree(PROJECT.parent, tmp_path, dirs_exist_ok=True)
    reference = langgraph_dev(PROJECT.name, "--allow-blocking", "--n-jobs-per-worker", "64")
    requests = set()
    with ServerProcess(tmp_path, "--config", PROJECT) as server:
        ours = await observe_all(server.url, requests)
        assert untried_routes(server.url, requests) == []
    lines = list(compare(ours, await observe_all(reference, set()), ""))
    print(f"{sum(map(len, ours.values()))} calls compared")

    patterns = [pattern for listed in DIFFERENCES.values() for pattern in listed]
    unexplained = [line for line in lines if not any(re.search(p, line) for p in patterns)]
    assert not unexplained, "\n".join(unexplained)
    assert [p for p in patterns if not any(re.search(p, line) for line in lines)] == []


def test_the_manual_lists_each_difference():
    page = (ROOT / "docs" / "http-api.md").read_text(encoding="utf-8")
    assert [topic for topic in DIFFERENCES if f"\n| {topic} |" not in page] == []
