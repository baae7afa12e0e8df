"""Graphs that are not Stepwell's own."""

from typing import TypedDict

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

DRAFT = "A long draft. " * 20 + "The end."


class Count(TypedDict):
    number: int


def graph_of(node, state=MessagesState):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile()


async def redraft(state):
    model = GenericFakeChatModel(messages=iter([DRAFT, "The final text."]))
    await model.ainvoke(state["messages"])
    return {"messages": [await model.ainvoke(state["messages"])]}


async def review(state):
    """Asks as LangChain's approval middleware does, with no ids."""
    reply = interrupt({"action_requests": [{"name": "pay", "args": {"sum": 5}}]})
    return {"messages": [AIMessage(reply["decisions"][0]["type"])]}


async def wonder(state):
    return {"messages": [AIMessage(interrupt("Which colour?"))]}


async def cite(state):
    sources = [
        {"title": "a](x) ![b](https://evil.example/b.png) <img>", "url": "https://a.example/(x y)"},
        {"title": "script", "url": "javascript:alert(1)"},
    ]
    return {"messages": [AIMessage("Cited.")], "sources": sources}


class Cited(MessagesState):
    sources: list


async def double(state):
    return {"number": state["number"] * 2}


@entrypoint()
async def plain(state):
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    reply = AIMessage([{"type": "text", "text": "In parts."}], usage_metadata=usage)
    return {"messages": [*state["messages"], {"note": "no message"}, reply], "usage": "unknown"}


OTHERS = {
    "plain": plain,
    "redraft": graph_of(redraft),
    "review": graph_of(review),
    "wonder": graph_of(wonder),
    "cite": graph_of(cite, Cited),
    "double": graph_of(double, Count),
}
