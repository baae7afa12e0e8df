"""The `fishbase` graph: answers from FishBase alone, or says that it does not know."""

import asyncio

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer

from stepwell.graphs.wiring import Graph, build_loop
from stepwell.nodes.kit import LazyKit
from stepwell.settings import Settings
from stepwell.tools.fishbase import make_tools

INSTRUCTIONS = (
    "You answer questions about fish from FishBase alone. Look each fish up first, and state only"
    " what the results say. You may compare and restate results that you already have. If they do"
    " not hold the answer, say that you do not know."
)


def build_fishbase(
    model: BaseChatModel | None = None,
    checkpointer: Checkpointer = None,
    *,
    settings: Settings | None = None,
) -> Graph:
    kit = LazyKit(
        lambda settings: asyncio.to_thread(make_tools, settings),
        model,
        settings,
        instructions=INSTRUCTIONS,
        only_source="FishBase",
    )
    return build_loop("fishbase", kit, checkpointer)


graph = build_fishbase()
