"""The graphs: wiring only."""

from stepwell.graphs.agent import build_agent
from stepwell.graphs.fishbase import build_fishbase
from stepwell.graphs.research import build_research
from stepwell.graphs.wiring import Graph
from stepwell.settings import Settings

__all__ = ["build_agent", "build_fishbase", "build_research", "builtin_graphs"]


def builtin_graphs(settings: Settings) -> dict[str, Graph]:
    """What is served when there is no `langgraph.json`."""
    return {
        "agent": build_agent(settings=settings),
        "fishbase": build_fishbase(settings=settings),
        "research": build_research(settings=settings),
    }
