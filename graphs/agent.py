"""The `agent` graph: every tool that the settings allow."""

from collections.abc import Callable, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, tool
from langgraph.types import Checkpointer

from stepwell.graphs.wiring import Graph, build_loop
from stepwell.nodes.kit import LazyKit
from stepwell.settings import Settings
from stepwell.tools.toolbox import Toolbox, load_toolbox, toolbox_of

Tools = Sequence[BaseTool | Callable[..., object]]


def build_agent(
    model: BaseChatModel | None = None,
    tools: Tools | None = None,
    checkpointer: Checkpointer = None,
    *,
    settings: Settings | None = None,
) -> Graph:
    """Compile the agent. Whatever is left out comes from the settings, read at the first run."""
    return build_loop("agent", agent_kit(model, tools, settings), checkpointer)


def agent_kit(
    model: BaseChatModel | None, tools: Tools | None, settings: Settings | None
) -> LazyKit:
    async def load_tools(settings: Settings) -> Toolbox:
        if tools is None:
            return await load_toolbox(settings)
        return toolbox_of([t if isinstance(t, BaseTool) else tool(t) for t in tools], settings)

    return LazyKit(load_tools, model, settings)


graph = build_agent()
