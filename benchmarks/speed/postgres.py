"""A PostgreSQL of the benchmark's own, with default settings and so with full durability."""

import asyncio

from benchmarks.speed.errors import Failure
from benchmarks.speed.processes import Family
from tests.support.postgres import PostgresServer, find_programs, query


class Postgres:
    def __enter__(self):
        if not find_programs():
            raise Failure("PostgreSQL's programs were not found: put initdb on the PATH")
        self._server = PostgresServer().__enter__()
        pid = (self._server.folder / "data" / "postmaster.pid").read_bytes().split()[0]
        self.process = Family(int(pid))
        return self

    def __exit__(self, *details):
        self._server.__exit__(*details)

    def version(self):
        return query(self._server.url(), "SHOW server_version")[0][0].split()[0]

    async def create_database(self):
        """The URL of a new, empty database."""
        return await asyncio.to_thread(self._server.new_database)

    async def drop_database(self, url):
        """Otherwise its vacuuming would count towards the next server's CPU."""
        statement = f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)"
        await asyncio.to_thread(query, self._server.url(), statement)

    async def bytes_in(self, url):
        rows = await asyncio.to_thread(query, url, "SELECT pg_database_size(current_database())")
        return rows[0][0]
