"""Engines in processes of their own, for the tests that kill or freeze one."""

import asyncio
import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from stepwell.runs.engine import Engine
from stepwell.settings import load_settings
from tests.runs.graphs import GRAPHS, note

_CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
_PRELOAD = [
    "pytest",
    "langgraph.prebuilt",
    "langchain_core.language_models.fake_chat_models",
    "stepwell.api.app",
    "stepwell.api.server",
    "stepwell.runs.engine",
    "stepwell.runs.execution.metrics",
    "stepwell.runs.execution.delivery.jobs",
]

needs_signals = pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX signals")


async def place(engine, *orders):
    """Create runs from (thread id, spec) pairs, and keep executing."""
    for thread_id, spec in orders:
        await engine.runs.create("", thread_id, spec)
    note(f"up {os.getpid()}")
    await asyncio.Event().wait()


def _main(folder, environment, function, arguments):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def _with_engine(role, script, arguments):
    async def run():
        async with Engine(load_settings(), GRAPHS, role) as engine:
            await script(engine, *arguments)

    asyncio.run(run())


class Children:
    def __init__(self):
        # Forked from a process that has imported LangGraph once, a child starts in milliseconds.
        self._context = multiprocessing.get_context("forkserver" if _CAN_FORK else "spawn")
        if _CAN_FORK:
            self._context.set_forkserver_preload(_PRELOAD)
        self._started = []

    def start(self, *arguments, script=place, role="server"):
        """Open an engine in a new process, and await `script(engine, *arguments)` there."""
        return self.call(_with_engine, role, script, arguments)

    def call(self, function, *arguments):
        given = (Path.cwd(), dict(os.environ), function, arguments)
        self._started.append(self._context.Process(target=_main, args=given))
        self._started[-1].start()
        return self._started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in self._started:
            kill(child)
            child.close()


def kill(child):
    child.kill()
    child.join()
