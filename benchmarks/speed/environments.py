"""One virtual environment for each server, all with the same Python and LangChain libraries."""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import output_of

ROOT = Path(__file__).parents[2]
PEERS = {
    "langgraph-dev": ("langgraph-api", "langgraph-cli[inmem]"),
    "aegra": ("aegra-api", "aegra-api sqlalchemy[asyncio]"),
    "skeino": ("skeino", "skeino[sqlite]"),
}
"""The package that gives each peer its version, and what is installed. Aegra omits an extra."""
SHARED = ("langgraph", "langchain", "langchain-core", "langchain-openai", "openai")

_LEFT_OVER = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "node_modules")
_VERSIONS = """
import importlib.metadata as m, json, platform, sys
print(json.dumps({"Python": platform.python_version()} | {n: m.version(n) for n in sys.argv[1:]}))
"""


class Environments:
    """With no `python`, Stepwell runs as it is installed here, and the peers on this Python."""

    def __init__(self, cache, python):
        self._cache = cache
        self._python = python
        self._ready = {}
        self.versions = {}

    async def python_of(self, name):
        if name not in self._ready:
            self._ready[name] = await (self._peer(name) if name in PEERS else self._stepwell())
        return self._ready[name]

    async def markitdown(self):
        """The Python of the peer that reads documents, which needs none of those libraries."""
        python = await self._create("markitdown")
        await _install(python, "markitdown[pdf,xlsx]")
        await self._note_versions(python, "markitdown")
        return python

    async def _stepwell(self):
        python = Path(sys.executable)
        if self._python:
            python = await self._create("stepwell")
            # From a copy, because setuptools leaves files in the tree and later reuses stale ones.
            with tempfile.TemporaryDirectory() as scratch:
                source = shutil.copytree(ROOT, Path(scratch, "source"), ignore=_not_source)
                wanted = (f"stepwell[postgres,mcp] @ {source.as_uri()}", "langchain", "psutil")
                await _install(python, "--reinstall-package", "stepwell", *wanted)
        await self._note_versions(python, "stepwell", *SHARED)
        return python

    async def _peer(self, name):
        await self.python_of("stepwell")
        package, wanted = PEERS[name]
        python = await self._create(name)
        pins = [f"{library}=={self.versions[library]}" for library in SHARED]
        # Stepwell has uvloop and httptools, so the peers get them too.
        await _install(python, *wanted.split(), "uvicorn[standard]", *pins)
        await self._note_versions(python, package)
        return python

    async def _create(self, name):
        base = (await _uv("python", "find", "--system", self._python or sys.executable)).strip()
        folder = self._cache / f"{name}-{hashlib.sha256(base.encode()).hexdigest()[:8]}"
        if not (python := folder / "bin" / "python").exists():
            await _uv("venv", "--clear", "--python", base, folder)
        return python

    async def _note_versions(self, python, *packages):
        self.versions |= json.loads(await output_of(python, "-c", _VERSIONS, *packages))


def _not_source(folder, names):
    made_here = {"build", "dist", "workspace"} if Path(folder) == ROOT else set()
    return _LEFT_OVER(folder, names) | made_here


async def _install(python, *arguments):
    await _uv("pip", "install", "--compile-bytecode", "--python", python, *arguments)


async def _uv(*arguments):
    if not shutil.which("uv"):
        raise Failure("the servers are installed with uv: run `pip install uv`")
    # Outside the checkout, whose own uv settings are for editable installs.
    return await output_of("uv", *arguments, cwd=tempfile.gettempdir())
