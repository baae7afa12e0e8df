"""A PostgreSQL of the benchmark's own, with default settings and so with full durability."""

import itertools
import os
import shutil
from pathlib import Path

from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import Process, free_port, output_of, until_ready


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._programs = _find_programs()
        self._port = free_port()
        self._numbers = itertools.count()
        self.process = None

    async def start(self):
        self._folder.mkdir()
        options = {"cwd": self._folder}
        if os.geteuid() == 0:
            # It refuses to run as root.
            options["user"] = "nobody"
            self._folder.parent.chmod(0o711)
            shutil.chown(self._folder, "nobody")
        data = self._folder / "data"
        setup = ("--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N")
        await output_of(self._programs / "initdb", data, *setup, **options)
        address = ("-h", "127.0.0.1", "-p", self._port, "-k", "")
        command = (self._programs / "postgres", "-D", data, *address)
        self.process = await Process.start(command, self._folder / "log", **options)
        self.version = await until_ready(self.process, lambda: self._ask("SHOW server_version"), 30)

    async def create_database(self):
        """The URL of a new, empty database."""
        name = f"bench{next(self._numbers)}"
        await self._ask(f"CREATE DATABASE {name}")
        return self._url(name)

    async def drop_database(self, url):
        """Otherwise its vacuuming would count towards the next server's CPU."""
        await self._ask(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    async def bytes_in(self, url):
        return int(await self._ask("SELECT pg_database_size(current_database())", url))

    async def stop(self):
        if self.process:
            await self.process.stop(grace_seconds=5)

    def _url(self, name):
        return f"postgresql://postgres:none@127.0.0.1:{self._port}/{name}"

    async def _ask(self, query, url=None):
        psql = self._programs / "psql"
        return (await output_of(psql, "-XAtc", query, url or self._url("postgres"))).strip()


def _find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        raise Failure("PostgreSQL's programs were not found: put initdb on the PATH")
    return Path(initdb).resolve().parent
