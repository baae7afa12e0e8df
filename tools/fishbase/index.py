"""The local index: one SQLite file that is replaced whole and never changed in place."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import orjson

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.tools.fishbase.record import Facts
from stepwell.tools.fishbase.results import SYNC

FORMAT = 1
SCHEMA = """
CREATE TABLE about (json BLOB);
CREATE TABLE facts (id INTEGER PRIMARY KEY, json BLOB);
CREATE TABLE species (
    id INTEGER PRIMARY KEY, name, genus, family, "order", class, habitat, iucn,
    length_cm, weight_g, age_years, depth_m
);
CREATE TABLE names (key, id, kind, name);
CREATE INDEX names_by_key ON names (key);
CREATE TABLE presence (id INTEGER, country, status, PRIMARY KEY (id, country)) WITHOUT ROWID;
CREATE TABLE countries (key, name);
CREATE TABLE groups (key, name);
CREATE INDEX groups_by_key ON groups (key);
"""


class Kind(IntEnum):
    """How a name belongs to a species. When several species share it, the lowest kind wins."""

    LATIN = 0
    ACCEPTED = 1
    """Valid by the table of synonyms, which may be newer than the table of species."""
    ENGLISH = 2
    """The one English name that FishBase gives the species."""
    SYNONYM = 3
    AMBIGUOUS = 4
    COMMON = 5
    DOUBTFUL = 6
    """Misapplied or misspelt. Only ever offered as a candidate."""


@dataclass(frozen=True)
class About:
    build: str
    release: str
    species: int
    lacked: list[str]
    """Tables and columns that the source did not have."""

    def __str__(self) -> str:
        lacked = f" The source lacked {', '.join(self.lacked)}." if self.lacked else ""
        return f"{self.release}: {self.species:,} species.{lacked}"


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        if self.column("PRAGMA user_version") != [FORMAT]:
            raise sqlite3.DatabaseError("another version wrote it")
        self.about = About(**orjson.loads(self.column("SELECT json FROM about")[0]))

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        return [value for (value,) in self._db.execute(query, values)]

    def facts(self, code: int) -> Facts:
        """What the tables hold on a species, by FishBase's column names. Empty if it is unknown."""
        found = self.column("SELECT json FROM facts WHERE id = ?", code)
        return orjson.loads(found[0]) if found else {}


def index_path(settings: Settings) -> Path:
    return settings.home / "fishbase" / "index.sqlite"


@contextmanager
def open_index(settings: Settings) -> Iterator[Index | None]:
    """Open the index, if there is one. Each call does so anew, and thus sees the latest sync."""
    path = index_path(settings)
    if not path.is_file():
        yield None
        return
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as db:
            yield Index(db)
    except sqlite3.DatabaseError as error:
        raise ToolError(f"The FishBase index cannot be read ({error}): {SYNC}.") from None
