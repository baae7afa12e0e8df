"""A chat graph as front ends meet it: a ReAct agent whose one tool asks before it acts."""

import os

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.types import interrupt


@tool
def write_file(path: str, content: str) -> str:
    """Write a file, once the user agrees."""
    answer = interrupt({"action_requests": [{"name": "write_file", "args": {"path": path}}]})
    return f"Wrote {content} with {answer['decisions'][0]['type']}"


model = ChatOpenAI(model="scripted", base_url=os.environ["STEPWELL_MODEL_URL"], api_key="none")
asker = create_agent(model, [write_file])
