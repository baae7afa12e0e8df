"""The built-in agent with tools that write down each time they start."""

import asyncio
import random
import uuid
from pathlib import Path

from langchain_core.tools import tool

from stepwell.graphs import build_agent
from stepwell.tools.contract import read_only


async def work(tag):
    receipt = uuid.uuid4().hex
    with Path("ledger.txt").open("a", encoding="utf-8") as ledger:
        ledger.write(f"{tag} {receipt}\n")
    while tag == "held" and Path("hold").exists():
        await asyncio.sleep(0.01)
    await asyncio.sleep(random.uniform(0, 0.05))
    return f"receipt {receipt}"


@tool
async def look(tag: str) -> str:
    """Look something up."""
    return await work(tag)


@tool
async def pay(tag: str) -> str:
    """Pay a bill."""
    return await work(tag)


agent = build_agent(tools=[read_only(look), pay])
