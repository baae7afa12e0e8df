"""The agent as a tool of another agent. Needs `pip install langchain`."""

import asyncio

from langchain.agents import create_agent
from langchain_core.tools import tool

from stepwell.graphs import build_agent
from stepwell.model import build_model
from stepwell.settings import load_settings

stepwell = build_agent()


@tool
async def ask_stepwell(question: str) -> dict[str, object]:
    """Ask an assistant that can search, calculate and look up the weather."""
    output = await stepwell.ainvoke({"messages": [("user", question)]})
    return {"answer": output["answer"], "sources": output["sources"]}


if __name__ == "__main__":
    supervisor = create_agent(build_model(load_settings()), [ask_stepwell])
    output = asyncio.run(supervisor.ainvoke({"messages": [("user", "What is 17% of 2,340?")]}))
    print(output["messages"][-1].text)
