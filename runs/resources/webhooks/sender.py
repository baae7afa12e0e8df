"""Sending the recorded deliveries, each from one process at a time and until it is taken."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import orjson

from stepwell.runs.errors import Unavailable
from stepwell.runs.execution.outbox import NOTICES, WEBHOOKS
from stepwell.runs.execution.services import Services
from stepwell.runs.records import timestamp
from stepwell.runs.storage.database import Row, Transaction, spawn, stop
from stepwell.runs.to_json import dumps

if TYPE_CHECKING:
    from stepwell.runs.resources.webhooks.receivers import Miss
    from stepwell.runs.resources.webhooks.section import WebhookSection

logger = logging.getLogger("stepwell.runs")

# Waits that double from a second up to an hour make these tries last about a day.
MOST_TRIES = 36
LONGEST_WAIT_SECONDS = 3600
# Each send holds a socket and its body, so a large one takes several places. One host cannot take
# all the places.
PLACES = 400
PLACES_PER_HOST = 100
PLACE_BYTES = 80_000
GRACE_SECONDS = 2


class Webhooks:
    def __init__(self, services: Services, notify: Callable[[Row], Awaitable[str | None]]) -> None:
        """`notify` sends a schedule's notice, and returns what failed."""
        self._notify = notify
        self._services = services
        self._database = services.database
        self._private_hosts = services.settings.private_hosts
        self._sending: dict[str, tuple[Row, asyncio.Task[None]]] = {}
        """The row and the task of each send under way, by its run's id."""

        sections = services.config.sections if services.config else {}
        http = sections.get("http")
        self._is_disabled = isinstance(http, dict) and bool(http.get("disable_webhooks"))
        self._headers: dict[str, str] = {}
        if services.role != "command" and "webhooks" in sections:
            self._headers = self._section.filled_headers()
            for warning in self._section.warnings():
                logger.warning("%s", warning)

    @cached_property
    def _section(self) -> "WebhookSection":
        from stepwell.runs.resources.webhooks.section import read_section

        return read_section(self._services.config)

    async def check(self, url: str | None) -> None:
        """Raise `Invalid` if nothing would be sent to the URL."""
        if url is not None and not self._is_disabled:
            from stepwell.runs.resources.webhooks.receivers import check_url

            await check_url(url, self._section.rules, self._private_hosts)

    async def send_due(self) -> None:
        """Start the sends that are due, and wait for none of them."""
        await self._free_abandoned()
        while keys := await self._choose():
            for row in await self._database.write(partial(self._claim, keys)):
                self._sending[row["run_id"]] = row, spawn(self._send(row))

    async def _free_abandoned(self) -> None:
        """Offer again what a dead process was sending, and what this one has lost track of."""
        database, under_way = self._database, set(self._sending)
        held = f"worker IS NOT NULL AND {database.project.owns}"
        rows = await database.reader.all(f"SELECT run_id, worker FROM deliveries WHERE {held}")
        rows = [row for row in rows if row["run_id"] not in under_way]
        others = await database.living() - {database.worker} if rows else set()
        abandoned = sorted((r["run_id"], r["worker"]) for r in rows if r["worker"] not in others)

        async def work(sql: Transaction) -> None:
            query = "UPDATE deliveries SET worker = NULL WHERE run_id = ? AND worker = ?"
            for key, worker in abandoned:
                await sql.run(query, key, worker)

        if abandoned:
            await database.write(work)

    async def _choose(self) -> list[str]:
        load: Counter[str] = Counter()
        for row, _ in self._sending.values():
            _take_places(load, row)
        full = [host for host, count in load.items() if count >= PLACES_PER_HOST]
        if self._services.role == "gateway" and not self._services.settings.notify:
            full.append(NOTICES)  # The workers may have the addresses.
        rows = await self._database.reader.all(
            "SELECT run_id, host, size FROM deliveries WHERE worker IS NULL AND due_at <= ?"
            f" AND {self._database.project.owns} AND NOT (host IN ?) AND NOT (run_id IN ?)"
            " ORDER BY due_at LIMIT ?",
            *(timestamp(), ["", *full], ["", *self._sending], max(0, PLACES - load.total())),
        )
        chosen = []
        for row in rows:
            if load[row["host"]] < PLACES_PER_HOST and load.total() < PLACES:
                _take_places(load, row)
                chosen.append(row["run_id"])
        return chosen

    async def _claim(self, keys: list[str], sql: Transaction) -> list[Row]:
        query = (
            "UPDATE deliveries SET worker = ?, tries = tries + 1"
            " WHERE run_id = ? AND worker IS NULL AND due_at <= ? RETURNING *"
        )
        worker, now = self._database.worker, timestamp()
        return [row for key in sorted(keys) for row in await sql.all(query, worker, key, now)]

    async def _send(self, row: Row) -> None:
        try:
            await self._settle(row, await self._try(row))
            self._database.signals.wake(WEBHOOKS)
        except Unavailable as error:
            logger.warning("A webhook will be sent again. %s", error)
        finally:
            del self._sending[row["run_id"]]

    async def _try(self, row: Row) -> "Miss | None":
        from stepwell.runs.resources.webhooks.receivers import Miss, post

        try:
            if not row["url"]:
                return Miss(failed, True) if (failed := await self._notify(row)) else None
            if self._is_disabled:
                return Miss("The config sets http.disable_webhooks.", False)
            body, rules = self._body(row), self._section.rules
            return await post(row["url"], body, self._headers, rules, self._private_hosts)
        except Exception as error:
            # Such as a proxy that is set wrongly. It must count as a try, or there is no last one.
            return Miss(type(error).__name__, True)

    def _body(self, row: Row) -> bytes:
        added = {"values": orjson.Fragment(row["output"]), "webhook_sent_at": timestamp()}
        payload, allowed = json.loads(row["record"]) | added, self._section.allowed_fields
        return dumps(
            {key: value for key, value in payload.items() if not allowed or key in allowed}
        )

    async def _settle(self, row: Row, miss: "Miss | None") -> None:
        database, tries = self._database, row["tries"]
        what = "A webhook" if row["url"] else "A notice"
        change, news = "DELETE FROM deliveries", f"{what} was given up."
        values, wait = [row["run_id"], row["worker"]], 0.0
        if miss and miss.may_pass and tries < MOST_TRIES:
            wait = min(max(2 ** (tries - 1), miss.wait_seconds), LONGEST_WAIT_SECONDS)
            values.insert(0, timestamp(wait))
            change = "UPDATE deliveries SET worker = NULL, due_at = ?"
            news = f"{what} failed, and will be tried again."
        query = f"{change} WHERE run_id = ? AND worker = ?"
        await database.write_patiently(lambda sql: sql.run(query, *values))
        if miss:
            facts = {"run_id": row["run_id"], "host": row["host"], "tries": tries}
            logger.warning(news, extra={"facts": facts | {"cause": miss.cause}})
        if wait:
            asyncio.get_running_loop().call_later(wait, database.signals.wake, WEBHOOKS)

    async def close(self) -> None:
        """Let the sends under way end if they are quick. The next process repeats the rest."""
        if tasks := [task for _, task in self._sending.values()]:
            await asyncio.wait(tasks, timeout=GRACE_SECONDS)
            await stop(*tasks)


def _take_places(load: Counter[str], row: Row) -> None:
    places = 1 + row["size"] // PLACE_BYTES
    load[row["host"]] = min(load[row["host"]] + places, PLACES_PER_HOST)
