"""`run_shell`: one command in the workspace, inside a sandbox wherever one works."""

import asyncio
import os
import platform
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import Field

from stepwell.errors import ToolError, phrase
from stepwell.settings import Settings
from stepwell.tools.contract import Conduct, Hints, Impact, Progress, Result, Tool, current_progress
from stepwell.tools.shapes import Arguments, size_of
from stepwell.tools.workspace import EXAMPLES, sandbox
from stepwell.tools.workspace.child import INHERITED
from stepwell.tools.workspace.folder import Workspace
from stepwell.tools.workspace.process import Process

UNCONFINED = phrase(
    "unconfined", "This command is unconfined: it can reach all your files and the network."
)
# Python holds back what it prints to a pipe, and would lose it at the deadline.
UNBUFFERED = {"PYTHONUNBUFFERED": "1"}

# A command can take minutes, and must not hold up the few threads that everything else shares.
_threads = ThreadPoolExecutor(64, "shell")


class Command(Arguments):
    command: str = Field(min_length=1, max_length=30_000)


def make_tool(settings: Settings) -> Tool:
    """Blocks the first time, to try the sandbox."""
    bubblewrap, shell = sandbox.find_bubblewrap(), _find_shell()

    def run(process: Process, command: str, workspace: Workspace) -> Result:
        workspace.root.mkdir(parents=True, exist_ok=True)
        line: list[str] | str = [shell, "-c", command] if os.name == "posix" else command
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
        find_excess = None
        if bubblewrap:
            from stepwell.tools.workspace.limits import Allowance

            allowance = Allowance(settings, workspace)
            line = [*sandbox.confine(bubblewrap, workspace), *allowance.preamble(), *line]
            environment, find_excess = sandbox.ENVIRONMENT, allowance.excess
        started = time.time_ns()
        exit_code = process.run(line, workspace.root, environment | UNBUFFERED, find_excess)
        for path, facts in workspace.files():
            if max(facts.st_mtime_ns, facts.st_ctime_ns) >= started:
                workspace.note_written(path)
        stopped = {"stopped": process.excess} if process.excess else {}
        return _report({"exit_code": exit_code, **stopped}, process, settings.tool_result_chars)

    async def run_shell(command: str) -> Result:
        workspace = await asyncio.to_thread(Workspace, settings)
        process = Process(keep_bytes=4 * settings.tool_result_chars)
        current_progress.get(Progress()).so_far = partial(_report, {}, process)
        try:
            job = _threads.submit(copy_context().run, run, process, command, workspace)
            return await asyncio.wrap_future(job)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise ToolError(f"The command could not be started: {reason}.") from None
        except asyncio.CancelledError:
            threading.Thread(target=process.stop).start()
            raise

    impact = Impact.on_whole_workspace()
    system = platform.system().replace("Darwin", "macOS")
    return Tool(
        name="run_shell",
        description=f"Run a {Path(shell).name} command on {system}."
        + (" No network." if bubblewrap else ""),
        args_schema=Command,
        coroutine=run_shell,
        hints=Hints(EXAMPLES),
        conduct=Conduct(
            impact if bubblewrap else replace(impact, warning=UNCONFINED, needs_person=True),
            main_field="output",
            takes_references=False,
        ),
    )


def _find_shell() -> str:
    if os.name != "posix":
        return "cmd.exe"
    return "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"


def _report(facts: Result, process: Process, chars: int) -> Result:
    fields = {"cut": True, "output": "", "errors": "", "guessed_encoding": "iso8859-13"}
    room = chars - size_of(facts | fields)
    errors, are_errors_cut, errors_guess = process.errors.text(room // 3)
    output, is_output_cut, guess = process.output.text(room - size_of(errors))
    is_cut = is_output_cut or are_errors_cut
    more = {"errors": errors, "guessed_encoding": guess or errors_guess, "cut": is_cut}
    return facts | {"output": output} | {name: value for name, value in more.items() if value}
