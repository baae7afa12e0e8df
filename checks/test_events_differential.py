"""Event streaming on Stepwell and on `langgraph dev`: replies, and the events of each run."""

import json
import re
import shutil

from tests.api.conftest import connect
from tests.api.events.client import Talk, said, to_the_end
from tests.support.docs import ROOT
from tests.support.server import PROJECT, ServerProcess

ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
# The reference tells the other channels only for a graph that has v3 transformers for them.
CHANNELS = ["values", "lifecycle", "input", "messages"]
# It also hands a node its context as a dict, which `first` in that file cannot read.
MORE_GRAPHS = """
asker = chain(second, ask)
outer = chain(("inner", chain(second)), second)
outer_asker = chain(("inner", asker))
broken = chain(("inner", chain(fail)))
"""
GRAPHS = ["chat", "asker", "outer", "outer_asker", "broken"]
DIFFERENCES = {
    "Channels": ["chat messages", "chat text"],
    "Stored messages": ["chat values"],
    "A run's end": ["outer_asker lifecycle"],
    "Unknown graph": ["no graph"],
}
EXTRA_FIELDS = {"id", "metadata", "value"}


def outline(events):
    """Each channel's events without our extra fields, with the text joined."""
    told = {"text": ""}
    for event in events:
        method, ns, data = event["method"], event["params"]["namespace"], event["params"]["data"]
        if method == "values" and "messages" in data:
            data = [message["content"] for message in data["messages"]]
        elif method != "values":
            data = {key: value for key, value in data.items() if key not in EXTRA_FIELDS}
        if "delta" in data:
            told["text"] += data["delta"]["text"]
        elif method != "input.answered":
            line = ID.sub("ID", json.dumps([ns, data], sort_keys=True))
            told.setdefault(method, {})[line] = None
    return {method: lines if method == "text" else list(lines) for method, lines in told.items()}


def observe(url):
    seen = {}
    with connect(url, headers={"Connection": "close"}) as http:
        for graph in GRAPHS:
            talk = Talk(http)
            with talk.listen(CHANNELS) as stream:
                talk.start(graph, {"log": ["x"], "messages": []})
                events = to_the_end(stream)
                for asked in said(events, "input.requested"):
                    answer = {"interrupt_id": asked["interrupt_id"], "namespace": [], "response": 1}
                    seen[f"{graph} answer"] = talk.send("input.respond", **answer)["type"]
                    events += to_the_end(stream)
                    seen[f"{graph} stale"] = talk.send("input.respond", **answer).get("error")
            seen[f"{graph} first seq"] = events[0]["seq"]
            seen |= {f"{graph} {method}": lines for method, lines in outline(events).items()}
        for method in ("state.get", "input.inject", "run.start"):
            seen[method] = talk.send(method)["error"]
        seen["no graph"] = talk.send("run.start", assistant_id="nothing")["error"]
        for route in ("commands", "stream/events"):
            seen[f"malformed {route}"] = http.post(f"{talk.path}/{route}", json={}).status_code
    return seen


def test_event_streaming_differs_from_the_reference_only_on_purpose(langgraph_dev, tmp_path):
    with shutil.copy(PROJECT.with_name("graphs.py"), tmp_path / "graphs.py").open("a") as source:
        source.write(MORE_GRAPHS)
    config = {"dependencies": ["."], "graphs": {name: f"./graphs.py:{name}" for name in GRAPHS}}
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    with ServerProcess(tmp_path, "--config", "langgraph.json") as server:
        ours = observe(server.url)
    theirs = observe(langgraph_dev("langgraph.json", "--allow-blocking"))
    pairs = {label: (ours.get(label), theirs.get(label)) for label in ours | theirs}
    different = {label: pair for label, pair in pairs.items() if pair[0] != pair[1]}
    listed = {label for labels in DIFFERENCES.values() for label in labels}
    assert different.keys() == listed, "\n".join(map(str, different.items()))


def test_the_manual_lists_each_difference_in_event_streaming():
    page = (ROOT / "docs" / "protocols.md").read_text(encoding="utf-8")
    assert [topic for topic in DIFFERENCES if f"\n| {topic} |" not in page] == []
