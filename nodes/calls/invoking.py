"""Calling any kind of LangChain tool."""

import ast
import asyncio
import contextlib
import contextvars
import re
import threading
from concurrent.futures import Future
from typing import get_args, get_origin, get_type_hints

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command

from stepwell.state import Job
from stepwell.text import NotText, read_text
from stepwell.tools.workspace.encodings import country_of

# LangChain writes a tool's bytes as their repr before any caller sees them.
_ESCAPE = r"\\x[0-9a-f]{2}|\\[\\'nrt]"
_BYTES = re.compile(rf"""b(['"])(?:{_ESCAPE}|(?!\1|\\)[ -~])*+\1""")


async def invoke(tool: BaseTool, job: Job) -> object:
    call = ToolCall(name=tool.name, args=dict(job["args"]), id=job["id"], type="tool_call")
    if _wants_injection(tool):
        # Only LangGraph's own tool node can hand a tool the state, the store or the runtime.
        update = await ToolNode([tool], handle_tool_errors=False).ainvoke([call])
        output = update["messages"][0] if isinstance(update, dict) else update[0]
    elif getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun):
        output = await tool.ainvoke(call)
    else:
        output = await _in_own_thread(tool, call)
    if isinstance(output, Command) and isinstance(output.update, dict):
        messages = output.update.get("messages", ())
        return next((message for message in messages if isinstance(message, ToolMessage)), None)
    if isinstance(output, ToolMessage) and str(output.content).startswith(("b'", 'b"')):
        question = job.get("question", "")
        output.content = await asyncio.to_thread(_readable, str(output.content), question)
    return output


def _wants_injection(tool: BaseTool) -> bool:
    """Whether it has a parameter that is for the graph to fill in, and not the model."""
    own = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    marks: list[object] = []
    for function in [own] if own else [tool._run, tool._arun]:
        with contextlib.suppress(
            NameError, TypeError
        ):  # Hints that cannot be read ask for nothing.
            for hint in get_type_hints(function, include_extras=True).values():
                marks += [
                    part for each in (hint, *get_args(hint)) for part in (each, get_origin(each))
                ]
    kinds = (mark if isinstance(mark, type) else type(mark) for mark in marks)
    return any(issubclass(kind, InjectedToolArg | ToolRuntime) for kind in kinds)


def _readable(written: str, question: str) -> str:
    if not _BYTES.fullmatch(written):
        return written
    data = ast.literal_eval(written)
    try:
        found = read_text(data, country_of(question))
    except NotText:
        return f"({len(data)} bytes that are not text were left out)"
    return f"{found.text}\n[{found.note}]" if found.note else found.text


async def _in_own_thread(tool: BaseTool, call: ToolCall) -> object:
    """A thread cannot be stopped, so a few hung calls in the shared pool would stall every run."""
    outcome: Future[object] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(tool.invoke(call))
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:
            outcome.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
