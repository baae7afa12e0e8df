"""What all sections share: the model, the environments, PostgreSQL and a scratch folder."""

import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks.speed.model import Model
from benchmarks.speed.postgres import Postgres
from benchmarks.speed.servers import Floor, Server

_QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "LOG_LEVEL": "WARNING",
}
_SERVICES = ("SERPAPI", "GEOCODING", "WEATHER", "WIKIPEDIA", "FISHBASE")


class Lab:
    def __init__(self, sizes, environments, chosen, results):
        self.sizes = sizes
        self.environments = environments
        self.chosen = chosen
        self.results = results
        self.round = 0
        self._postgres = None

    async def __aenter__(self):
        self._stack = contextlib.AsyncExitStack()
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="speed-")))
        self.model = await self._stack.enter_async_context(Model(self.sizes))
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    def new_folder(self, name):
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))

    def environment(self, folder):
        """Next to nothing is inherited, so no key, proxy or setting of the user's gets in."""
        inherited = {n: os.environ[n] for n in ("PATH", "LANG", "TMPDIR") if n in os.environ}
        services = {f"STEPWELL_{service}_URL": self.model.url for service in _SERVICES}
        own = {
            "HOME": str(folder),
            "PYTHONPATH": str(folder),
            "SCRIPTED_MODEL_URL": self.model.url,
            "STEPWELL_MODEL_URL": self.model.url,
            "STEPWELL_MODEL": "scripted",
            "STEPWELL_HOME": str(folder / "data"),
        }
        return inherited | _QUIET | services | own

    def postgres(self):
        """Started at the first use, which blocks for a second."""
        if not self._postgres:
            self._postgres = self._stack.enter_context(Postgres())
            self.environments.versions["PostgreSQL"] = self._postgres.version()
        return self._postgres

    @contextlib.asynccontextmanager
    async def started(self, name, *graphs):
        """A new server with these graphs. Its runs use the first."""
        subject = (Floor if name == "floor" else Server)(self, name, graphs)
        try:
            await subject.prepare()
            await subject.start()
            yield subject
        finally:
            await subject.discard()

    def among(self, names):
        """Those that the user did not leave out."""
        return [name for name in names if name.replace("-postgres", "") in self.chosen]

    async def in_rounds(self, sheet, names, graphs_of, steps):
        """Each round starts every server anew, one at a time, and in a different order.

        A step takes a server and returns figures. One that fails is not tried there again.
        """
        names, failed = self.among(names), set()
        for number in range(self.sizes.rounds if names else 0):
            self.round, first = number + 1, number % len(names)
            for name in names[first:] + names[:first]:
                left = [step for step in steps if (name, step) not in failed]
                while left and name not in failed:
                    with sheet.attempt(name, "start", on_failure=lambda n=name: failed.add(n)):
                        async with self.started(name, *graphs_of(name)) as subject:
                            await _take_steps(sheet, subject, left, failed)


async def _take_steps(sheet, subject, left, failed):
    """Stop at a failure: the server may still be busy with it, so the next step needs a new one."""
    while left:
        step = left.pop(0)
        key = (subject.name, step)
        with sheet.attempt(subject.name, step.__name__, on_failure=lambda k=key: failed.add(k)):
            sheet.add(subject.name, await step(subject))
        if key in failed:
            return
