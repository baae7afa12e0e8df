"""Calls that save the model's own words, which are cited and checked like an answer."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from stepwell.grounding.citations import Citations
from stepwell.grounding.documents import with_links, with_sources
from stepwell.tools.contract import conduct_of


def with_citations_resolved(
    tool: BaseTool, args: dict[str, object], messages: Sequence[BaseMessage]
) -> dict[str, object]:
    """The file's reader has no thread in which to look a number up."""
    if not (saves := conduct_of(tool).saves) or not isinstance(text := args.get(saves.text), str):
        return args
    path, citations = str(args.get(saves.path)), Citations(messages)
    if saves.in_place_of:
        text = with_links(path, text, str(args.get(saves.in_place_of)), citations)
    else:
        text = with_sources(path, text, citations)
    return args | {saves.text: text}
