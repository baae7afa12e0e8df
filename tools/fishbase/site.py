"""The live site, for when there is no index: one summary page, cached, at the site's pace."""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from stepwell.errors import ToolError
from stepwell.tools.contract import Result
from stepwell.tools.fishbase.results import SYNC, Topic, not_found, species_result
from stepwell.tools.fishbase.spelling import looks_like_author, read_id, split_binomial
from stepwell.tools.web.http import fetch

if TYPE_CHECKING:
    from stepwell.tools.fishbase.page import SpeciesPage

CACHE_SECONDS = 7 * 24 * 3600

# A request costs a whole crawl delay, so none is spent on the commonest English names.
_ENGLISH = re.compile(
    r" (?:\w*fish|\w*shark|bass|bream|carp|cod|eel|goby|grouper|herring|mackerel|perch|pike|ray"
    r"|salmon|snapper|sturgeon|tetra|trout)s?$"
)


class CacheEntry(TypedDict):
    time: float
    page: "SpeciesPage | None"


@dataclass(frozen=True)
class Site:
    """Its folder holds the cache and the time of the last request, for all processes to share."""

    url: str
    folder: Path
    patience_seconds: float
    crawl_delay_seconds: float = 10

    async def lookup(self, name: str, topic: Topic) -> Result:
        entry = await self._entry(_page_path(name))
        release = f"FishBase live site, read {date.fromtimestamp(entry['time'])}"
        if not (page := entry["page"]):
            note = (
                f"The FishBase site has no species with the Latin name or id {name}. "
                f"For common names, synonyms and spelling help, {SYNC}."
            )
            return not_found(note, release)
        names = page["names"]
        if (parts := split_binomial(name)) and parts[0] != names["name"] and not read_id(name):
            names["note"] = f"FishBase gives this species for {parts[0]}."
        return species_result(names, page["sections"], release, topic)

    async def _entry(self, path: str) -> CacheEntry:
        deadline = time.monotonic() + self.patience_seconds
        # Looked at again after each pause, as another call may be fetching the same page.
        while not (entry := await asyncio.to_thread(self._cached, path)):
            wait_seconds = await asyncio.to_thread(self._claim_request)
            if not wait_seconds:
                return await self._fetch(path)
            if time.monotonic() + wait_seconds > deadline:
                raise ToolError(
                    f"The FishBase site allows one page in {self.crawl_delay_seconds:g} seconds "
                    f"and this call would wait too long: {SYNC}."
                )
            await asyncio.sleep(min(wait_seconds, 0.5))
        return entry

    async def _fetch(self, path: str) -> CacheEntry:
        reply = await fetch("The FishBase site", self.url + path)
        if reply.status != 200:
            raise ToolError(f"The FishBase site gave no page (HTTP {reply.status}): {SYNC}.")
        return await asyncio.to_thread(self._store, path, reply.body)

    def _claim_request(self) -> float:
        """Claim the next request and return 0, or return how long it is until one may be made."""
        stamp = self.folder / "last-request"
        with self._locked():
            with suppress(FileNotFoundError, ValueError):
                # A time in the future means that the clock was set back.
                elapsed = time.time() - float(stamp.read_bytes())
                if 0 <= elapsed < self.crawl_delay_seconds:
                    return self.crawl_delay_seconds - elapsed
            stamp.write_bytes(b"%f" % time.time())
        return 0

    def _cached(self, path: str) -> CacheEntry | None:
        with self._locked(), suppress(FileNotFoundError, ValueError):
            entry: CacheEntry = json.loads(self._file(path).read_bytes())
            if time.time() - entry["time"] < CACHE_SECONDS:
                return entry
        return None

    def _store(self, path: str, body: bytes) -> CacheEntry:
        from stepwell.tools.fishbase.page import parse_page

        page = parse_page(body)
        entry: CacheEntry = {"time": time.time(), "page": page}
        paths = {path}
        if page:
            latin = str(page["names"]["name"]).replace(" ", "-")
            paths |= {f"/summary/{page['names']['id']}", f"/summary/{latin}.html"}
        with self._locked():
            for each in paths:
                self._file(each).write_bytes(json.dumps(entry).encode())
        return entry

    def _file(self, path: str) -> Path:
        return self.folder / f"{hashlib.sha256((self.url + path).encode()).hexdigest()[:32]}.json"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock", timeout=10):
            yield


def _page_path(name: str) -> str:
    if (code := read_id(name)) is not None:
        return f"/summary/{code}"
    binomial, rest = split_binomial(name) or ("", "")
    if not binomial or _ENGLISH.search(binomial) or (rest and not looks_like_author(rest)):
        raise ToolError(
            f"With no FishBase index, only a Latin name or an id can be looked up: {SYNC}."
        )
    return f"/summary/{binomial.replace(' ', '-')}.html"
