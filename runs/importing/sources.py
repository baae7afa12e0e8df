"""Reading the tables of a `SqliteSaver` or a `PostgresSaver`, a checkpoint at a time.

The savers themselves are no use here: they set up their tables, load a thread's history at once,
and leave out the paths of tasks.
"""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from langgraph.constants import TASKS

from stepwell.errors import SettingsError, needs_extra
from stepwell.runs.importing.values import ValueReader
from stepwell.runs.records import Json

_AT = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
_COLUMNS = (
    "thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata"
)


class SavedWrite(NamedTuple):
    task_id: str
    path: str
    channel: str
    value: object


class SavedStep(NamedTuple):
    ns: str
    parent_id: str | None
    checkpoint: Any
    metadata: Any
    writes: list[SavedWrite]


class SaverTables(ABC):
    _writes_table: str
    _value_column: str
    _connection: Any
    _error: type[Exception]

    @abstractmethod
    def _execute(self, query: str, values: tuple[object, ...]) -> list[Json]: ...

    @abstractmethod
    def _contents(self, row: Json, reader: ValueReader) -> tuple[Json, object]:
        """A row's checkpoint, with its values, and its metadata."""

    def close(self) -> None:
        self._connection.close()

    def _all(self, query: str, *values: object) -> list[Json]:
        try:
            return self._execute(query, values)
        except self._error as error:
            cause = str(error).partition("\n")[0]
            raise SettingsError(
                f"The source cannot be read as a SqliteSaver's or PostgresSaver's ({cause})."
            ) from None

    def thread_ids(self) -> Iterator[str]:
        self._all(f"SELECT {_COLUMNS} FROM checkpoints LIMIT 0")
        query = "SELECT thread_id FROM checkpoints WHERE thread_id {} ? ORDER BY thread_id LIMIT 1"
        found = self._all(query.format(">="), "")
        while found:
            yield found[0]["thread_id"]
            found = self._all(query.format(">"), found[0]["thread_id"])

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """What is read inside is of one moment, even if the source's own program still runs."""
        self._all("BEGIN")
        try:
            yield
        finally:
            self._all("ROLLBACK")

    def head(self, thread_id: str) -> str | None:
        query = (
            "SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''"
            " ORDER BY checkpoint_id DESC LIMIT 1"
        )
        return next((row["checkpoint_id"] for row in self._all(query, thread_id)), None)

    def steps(self, thread_id: str, reader: ValueReader) -> Iterator[SavedStep]:
        query = (
            f"SELECT {_COLUMNS} FROM checkpoints WHERE thread_id = ?"
            " AND (checkpoint_ns, checkpoint_id) > (?, ?)"
            " ORDER BY checkpoint_ns, checkpoint_id LIMIT 1"
        )
        ns, checkpoint_id = "", ""
        while found := self._all(query, thread_id, ns, checkpoint_id):
            [row] = found
            ns, checkpoint_id = row["checkpoint_ns"], row["checkpoint_id"]
            checkpoint, metadata = self._contents(row, reader)
            writes = self._writes(row, checkpoint_id, reader)
            yield SavedStep(ns, row["parent_checkpoint_id"], checkpoint, metadata, writes)

    def _writes(self, step: Json, checkpoint_id: str, reader: ValueReader) -> list[SavedWrite]:
        query = f"SELECT * FROM {self._writes_table} WHERE {_AT}"
        rows = self._all(query, step["thread_id"], step["checkpoint_ns"], checkpoint_id)
        # Older savers have no column for the path.
        rows.sort(key=lambda row: (row.setdefault("task_path", ""), row["task_id"], row["idx"]))
        return [
            SavedWrite(
                row["task_id"],
                row["task_path"],
                row["channel"],
                reader.read(row["type"], row[self._value_column]),
            )
            for row in rows
        ]


class SqliteTables(SaverTables):
    _writes_table, _value_column, _error = "writes", "value", sqlite3.Error

    def __init__(self, path: Path) -> None:
        self._path, self._changed_at = path, path.stat().st_mtime_ns
        # Even a read-only connection makes a log beside a file that has none, and leaves it there.
        self._is_at_rest = not any(Path(f"{path}-{log}").exists() for log in ("wal", "journal"))
        address = f"{path.as_uri()}?mode=ro&immutable={self._is_at_rest:d}"
        try:
            self._connection = sqlite3.connect(address, uri=True, isolation_level=None)
        except sqlite3.Error as error:
            raise SettingsError(f"Cannot open {path} ({error}).") from None
        self._connection.row_factory = sqlite3.Row

    def _execute(self, query: str, values: tuple[object, ...]) -> list[Json]:
        try:
            return [dict(row) for row in self._connection.execute(query, values)]
        finally:
            if self._is_at_rest and self._path.stat().st_mtime_ns != self._changed_at:
                raise SettingsError(f"{self._path} changed while it was read: import again.")

    def _contents(self, row: Json, reader: ValueReader) -> tuple[Json, object]:
        return reader.read(row["type"], row["checkpoint"]), json.loads(row["metadata"] or "{}")


class PostgresTables(SaverTables):
    _writes_table, _value_column = "checkpoint_writes", "blob"

    def __init__(self, url: str) -> None:
        if not find_spec("psycopg"):
            raise SettingsError(needs_extra("PostgreSQL", "postgres"))
        import psycopg
        from psycopg.rows import dict_row

        self._error = psycopg.Error
        try:
            self._connection = psycopg.connect(
                url, autocommit=True, row_factory=dict_row, prepare_threshold=None
            )
        except psycopg.OperationalError as error:
            cause = str(error).partition("\n")[0]
            raise SettingsError(f"The source does not take a connection ({cause}).") from None
        except psycopg.Error:
            # The driver would quote the URL, with its password.
            raise SettingsError("The source is not a valid PostgreSQL URL.") from None

    def _execute(self, query: str, values: tuple[object, ...]) -> list[Json]:
        if query == "BEGIN":
            query += " ISOLATION LEVEL REPEATABLE READ READ ONLY"
        cursor = self._connection.execute(query.replace("?", "%s"), values, binary=True)
        return list(cursor) if cursor.description else []

    def _contents(self, row: Json, reader: ValueReader) -> tuple[Json, object]:
        checkpoint, parent_id = row["checkpoint"], row["parent_checkpoint_id"]
        blobs = self._all(
            "SELECT channel, type, blob FROM checkpoint_blobs"
            " JOIN jsonb_each_text(CAST(? AS jsonb)) ON channel = key AND version = value"
            " WHERE thread_id = ? AND checkpoint_ns = ? AND type <> 'empty'",
            *(json.dumps(checkpoint["channel_versions"]), row["thread_id"], row["checkpoint_ns"]),
        )
        held = {blob["channel"]: reader.read(blob["type"], blob["blob"]) for blob in blobs}
        checkpoint["channel_values"] = (checkpoint.get("channel_values") or {}) | held
        if checkpoint["v"] < 4 and parent_id:
            before = self._writes(row, parent_id, reader)
            checkpoint["pending_sends"] = [each.value for each in before if each.channel == TASKS]
        return checkpoint, row["metadata"]


def open_source(source: str) -> SaverTables:
    """`source` is a PostgreSQL URL, or the path of a SQLite file."""
    if source.startswith(("postgresql://", "postgres://")):
        return PostgresTables(source)
    path = Path(source.removeprefix("sqlite:///")).expanduser()
    if not path.is_file():
        # Anything else may be a connection string with a password.
        shown = "The source" if {"@", "="} & set(source) else source
        raise SettingsError(f"{shown} is neither a file nor a postgresql://… URL.")
    return SqliteTables(path.resolve())
