"""Stepwell's agent, with the same tools as the ReAct agent."""

from task_tools import TOOLS

from stepwell.graphs import build_agent
from stepwell.tools.contract import read_only

graph = build_agent(tools=[read_only(tool) for tool in TOOLS])
