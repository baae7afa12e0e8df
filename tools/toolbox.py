"""The tools that the settings switch on."""

from dataclasses import dataclass

from langchain_core.tools import BaseTool

from stepwell.settings import Settings
from stepwell.tools import calculator, files, weather


@dataclass(frozen=True)
class Toolbox:
    tools: list[BaseTool]
    withheld: dict[str, str]


async def load_toolbox(settings: Settings) -> Toolbox:
    tools = [calculator.make_tool(), weather.make_tool(settings), *files.make_tools(settings)]
    return Toolbox([*tools], {})
