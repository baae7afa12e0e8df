"""A PostgreSQL server of the tests' own, on loopback. Import the `postgres` fixture to use it."""

import importlib.util
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def find_programs():
    """The folder that holds `initdb`, or None."""
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = Path(on_path) if on_path else debian[-1] if debian else None
    return found and found.resolve().parent


class PostgresServer:
    def __init__(self, *options):
        self.programs = find_programs()
        self.options = options
        self._names = (f"test_{number}" for number in itertools.count())

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="stepwell-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if getattr(os, "geteuid", lambda: 1)() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self._run("initdb", "-U", "stepwell", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, **quiet)

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *self.options]
        options = " ".join(f"-c {setting}" for setting in [f"port={self.port}", *settings])
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        """Stop as a crash would: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database="postgres"):
        return f"postgresql://stepwell@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The address of a new, empty database."""
        name = next(self._names)
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def query(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True, options="-c search_path=stepwell") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="session")
def postgres():
    if not all(map(importlib.util.find_spec, ("psycopg", "procrastinate"))):
        pytest.skip("the postgres extra is not installed")
    if find_programs() is None:
        pytest.skip("PostgreSQL's programs (initdb, pg_ctl) are not on this machine")
    # The tests crash the server and never the machine, so it need not flush the disk.
    with PostgresServer("fsync=off") as server:
        yield server
