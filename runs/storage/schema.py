"""The tables, as the steps that build them.

A format is a list of steps, each SQL or a function. A released format never changes: add another.
The types are PostgreSQL's where SQLite reads them alike, and each database fills in the words in
braces. Times are ISO 8601 text in UTC. Where a name does not say enough:

- Each run or edit is a numbered `revision` of its thread, which is what a rollback deletes by.
  A thread's `claim` names the one run that may write to it. A stateless run has a `hidden` thread.
- `checkpoints.data` is zlib over the MessagePack of `[header, metadata, {channel: value}]`.
- `writes` holds a task's `[channel, value]` pairs in `slot` 0, in 1 if a reducer refused them, and
  in 2 if the node's router failed. Negative slots hold its error, interrupt and answers.
- `parts` and `holds` belong to `values/`, and the tables of labels to `search/`. `spans`,
  `segments` and `postings` are the index of words in `runs/memory/`.
- `items.value` is JSON, and `exact` is the packed value where JSON would change it.
- `vectors.data` is vectors of length 1, as little-endian 32-bit floats.
- `deliveries` are webhooks and notices yet to be taken, and `deletions` threads yet to be erased.
"""

from collections.abc import Mapping

from stepwell.errors import SettingsError
from stepwell.runs.storage.database import Reader, Transaction, Work
from stepwell.runs.storage.format_1 import mark_with_graphs
from stepwell.runs.storage.search.assistants import index_assistants
from stepwell.runs.storage.search.crons import index_crons

_FIRST = """
CREATE TABLE threads (
    id {key}, owner {name} NOT NULL, thread_id {name} NOT NULL, hidden INTEGER NOT NULL,
    status {name} NOT NULL, resting TEXT NOT NULL, turn INTEGER NOT NULL, claim TEXT,
    created_at {name} NOT NULL, updated_at {name} NOT NULL, state_updated_at {name} NOT NULL,
    ttl_minutes DOUBLE PRECISION, expires_at {name},
    metadata TEXT NOT NULL, config TEXT NOT NULL, interrupts TEXT NOT NULL, error TEXT,
    output {bytes}
);
CREATE UNIQUE INDEX threads_by_id ON threads (owner, thread_id);
CREATE INDEX threads_by_creation ON threads (owner, created_at) WHERE hidden = 0;
CREATE INDEX threads_by_update ON threads (owner, updated_at) WHERE hidden = 0;
CREATE INDEX threads_by_state_update ON threads (owner, state_updated_at) WHERE hidden = 0;
CREATE INDEX threads_by_status ON threads (owner, status, created_at) WHERE hidden = 0;
CREATE INDEX threads_by_expiry ON threads (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE labels (
    label BIGINT NOT NULL, thread BIGINT NOT NULL, PRIMARY KEY (label, thread)
) {narrow};

CREATE TABLE runs (
    id {key}, run_id {name} NOT NULL, thread BIGINT NOT NULL,
    owner {name} NOT NULL, thread_id TEXT NOT NULL, graph_id TEXT NOT NULL,
    status TEXT NOT NULL, stage {name}, start_at {name}, worker TEXT, turn INTEGER,
    attempt INTEGER NOT NULL, strikes INTEGER NOT NULL, progress TEXT,
    cancel TEXT, cancel_reason TEXT, last_event INTEGER NOT NULL, events_expire_at {name},
    created_at TEXT NOT NULL, updated_at TEXT NOT NULL, error TEXT, output {bytes},
    spec TEXT NOT NULL
);
CREATE UNIQUE INDEX runs_by_id ON runs (run_id);
CREATE INDEX runs_by_thread ON runs (thread, id);
CREATE INDEX runs_by_stage ON runs (stage, owner) WHERE stage IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (thread, stage) WHERE stage IS NOT NULL;
CREATE INDEX runs_by_expiry ON runs (events_expire_at) WHERE events_expire_at IS NOT NULL;

CREATE TABLE events (
    run BIGINT NOT NULL, last INTEGER NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (run, last)
);

CREATE TABLE checkpoints (
    thread BIGINT NOT NULL, ns {name} NOT NULL, checkpoint_id {name} NOT NULL, parent_id TEXT,
    turn INTEGER NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (thread, ns, checkpoint_id)
);

CREATE TABLE writes (
    thread BIGINT NOT NULL, ns {name} NOT NULL, checkpoint_id {name} NOT NULL,
    task_id {name} NOT NULL, slot INTEGER NOT NULL, turn INTEGER NOT NULL, path TEXT NOT NULL,
    data {bytes} NOT NULL, PRIMARY KEY (thread, ns, checkpoint_id, task_id, slot, turn)
) {narrow};

CREATE TABLE parts (
    thread BIGINT NOT NULL, digest {bytes} NOT NULL, turn INTEGER NOT NULL, data {bytes} NOT NULL,
    PRIMARY KEY (thread, digest)
);

CREATE TABLE assistants (
    owner {name} NOT NULL, assistant_id {name} NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (owner, assistant_id)
);

CREATE TABLE assistant_versions (
    owner {name} NOT NULL, assistant_id {name} NOT NULL, version INTEGER NOT NULL,
    record TEXT NOT NULL, PRIMARY KEY (owner, assistant_id, version)
);

CREATE TABLE crons (
    owner {name} NOT NULL, cron_id {name} NOT NULL, thread BIGINT, assistant_id TEXT NOT NULL,
    due_at {name}, record TEXT NOT NULL, PRIMARY KEY (owner, cron_id)
);
CREATE INDEX crons_by_time ON crons (due_at);
CREATE INDEX crons_by_thread ON crons (thread);

CREATE TABLE items (
    owner {name} NOT NULL, namespace {name} NOT NULL, key {name} NOT NULL,
    created_at TEXT NOT NULL, updated_at {name} NOT NULL,
    ttl_minutes DOUBLE PRECISION, expires_at {name}, value TEXT NOT NULL,
    PRIMARY KEY (owner, namespace, key)
);
CREATE INDEX items_by_update ON items (owner, updated_at);
CREATE INDEX items_by_expiry ON items (expires_at) WHERE expires_at IS NOT NULL
"""

# `project` ends each index, which then stays in order for a project that also sees format 1's rows.
# Jobs are dropped because each project now has its own queues. The dispatcher makes them anew.
_PROJECTS = """
CREATE TABLE projects (project BIGINT PRIMARY KEY, name {name});

ALTER TABLE threads ADD COLUMN project BIGINT NOT NULL DEFAULT 0;
DROP INDEX threads_by_id;
DROP INDEX threads_by_creation;
DROP INDEX threads_by_update;
DROP INDEX threads_by_state_update;
DROP INDEX threads_by_status;
CREATE UNIQUE INDEX threads_by_id ON threads (owner, thread_id, project);
CREATE INDEX threads_by_creation ON threads (owner, created_at, project) WHERE hidden = 0;
CREATE INDEX threads_by_update ON threads (owner, updated_at, project) WHERE hidden = 0;
CREATE INDEX threads_by_state_update ON threads (owner, state_updated_at, project) WHERE hidden = 0;
CREATE INDEX threads_by_status ON threads (owner, status, created_at, project) WHERE hidden = 0;

ALTER TABLE runs ADD COLUMN project BIGINT NOT NULL DEFAULT 0;
DROP INDEX runs_by_stage;
CREATE INDEX runs_by_stage ON runs (stage, owner, project) WHERE stage IS NOT NULL;

ALTER TABLE crons ADD COLUMN project BIGINT NOT NULL DEFAULT 0;

ALTER TABLE assistants RENAME TO old_assistants;
CREATE TABLE assistants (
    id {key}, project BIGINT NOT NULL, owner {name} NOT NULL, assistant_id {name} NOT NULL,
    graph_id {name} NOT NULL DEFAULT '', name {bytes}, created_at {name} NOT NULL DEFAULT '',
    updated_at {name} NOT NULL DEFAULT '', record TEXT NOT NULL
);
CREATE UNIQUE INDEX assistants_by_id ON assistants (owner, assistant_id, project);
INSERT INTO assistants (owner, assistant_id, record, project) SELECT *, 0 FROM old_assistants;
DROP TABLE old_assistants;

ALTER TABLE assistant_versions RENAME TO old_versions;
CREATE TABLE assistant_versions (
    owner {name} NOT NULL, assistant_id {name} NOT NULL, version INTEGER NOT NULL,
    record TEXT NOT NULL, project BIGINT NOT NULL,
    PRIMARY KEY (owner, assistant_id, version, project)
);
INSERT INTO assistant_versions SELECT *, 0 FROM old_versions;
DROP TABLE old_versions;

ALTER TABLE items RENAME TO old_items;
CREATE TABLE items (
    id {key}, project BIGINT NOT NULL, embedder BIGINT NOT NULL DEFAULT 0, stamp {name},
    owner {name} NOT NULL, namespace {name} NOT NULL, key {name} NOT NULL,
    created_at TEXT NOT NULL, updated_at {name} NOT NULL,
    ttl_minutes DOUBLE PRECISION, expires_at {name}, fields TEXT, value TEXT NOT NULL, exact {bytes}
);
INSERT INTO items
    (owner, namespace, key, created_at, updated_at, ttl_minutes, expires_at, value, project)
    SELECT *, 0 FROM old_items ORDER BY created_at;
DROP TABLE old_items;
CREATE UNIQUE INDEX items_by_key ON items (owner, namespace, key, project);
CREATE INDEX items_by_update ON items (owner, updated_at, project);
CREATE INDEX items_by_expiry ON items (expires_at) WHERE expires_at IS NOT NULL;

{drop_jobs}
"""

_NEW_NAMES = """
ALTER TABLE threads RENAME turn TO revision;
ALTER TABLE runs RENAME turn TO revision;
ALTER TABLE checkpoints RENAME turn TO revision;
ALTER TABLE writes RENAME turn TO revision;
ALTER TABLE parts RENAME turn TO revision;
ALTER TABLE threads RENAME resting TO end_status;
ALTER TABLE runs RENAME strikes TO attempts_at_step
"""

_USERS = """
ALTER TABLE runs ADD COLUMN user_id TEXT;
ALTER TABLE runs ADD COLUMN user_record TEXT;
ALTER TABLE crons ADD COLUMN user_record TEXT
"""

# The index holds all that a semantic search reads of an item before it ranks.
_VECTORS = """
CREATE TABLE vectors (
    item BIGINT PRIMARY KEY REFERENCES items ON DELETE CASCADE, made_by BIGINT NOT NULL,
    data {bytes} NOT NULL
);
CREATE INDEX items_to_rank ON items (owner, namespace, key, project, expires_at, embedder, stamp)
"""

_THREAD_TTL = "ALTER TABLE threads ADD COLUMN ttl_strategy TEXT NOT NULL DEFAULT 'delete'"

_WEBHOOKS = """
ALTER TABLE runs ADD COLUMN webhook TEXT;
CREATE TABLE deliveries (
    run_id {name} PRIMARY KEY, project BIGINT NOT NULL, host {name} NOT NULL,
    tries INTEGER NOT NULL, due_at {name} NOT NULL, worker TEXT, size BIGINT NOT NULL,
    url TEXT NOT NULL, record TEXT NOT NULL, output {bytes} NOT NULL
);
CREATE INDEX deliveries_by_time ON deliveries (due_at) WHERE worker IS NULL;
CREATE INDEX deliveries_under_way ON deliveries (worker) WHERE worker IS NOT NULL
"""

_CRON_SEARCH = """
ALTER TABLE crons ADD COLUMN thread_id {name} NOT NULL DEFAULT '';
ALTER TABLE crons ADD COLUMN created_at {name} NOT NULL DEFAULT '';
ALTER TABLE crons ADD COLUMN updated_at {name} NOT NULL DEFAULT '';
ALTER TABLE crons ADD COLUMN next_run_date {name} NOT NULL DEFAULT '';
ALTER TABLE crons ADD COLUMN end_time {name} NOT NULL DEFAULT '';
CREATE INDEX crons_by_id ON crons (cron_id);
CREATE INDEX crons_by_assistant ON crons (owner, assistant_id, cron_id);
CREATE INDEX crons_by_thread_id ON crons (owner, thread_id, cron_id);
CREATE INDEX crons_by_creation ON crons (owner, created_at, cron_id, project);
CREATE INDEX crons_by_update ON crons (owner, updated_at, cron_id);
CREATE INDEX crons_by_next_run ON crons (owner, next_run_date, cron_id);
CREATE INDEX crons_by_end ON crons (owner, end_time, cron_id);
CREATE TABLE cron_labels (
    label BIGINT NOT NULL, cron {name} NOT NULL, cron_owner {name} NOT NULL,
    PRIMARY KEY (label, cron),
    FOREIGN KEY (cron_owner, cron) REFERENCES crons (owner, cron_id) ON DELETE CASCADE
) {narrow};
CREATE INDEX cron_labels_by_cron ON cron_labels (cron_owner, cron)
"""

_ASSISTANT_SEARCH = """
CREATE INDEX assistants_by_graph ON assistants (owner, graph_id, assistant_id, project);
CREATE INDEX assistants_by_name ON assistants (owner, name, assistant_id, project);
CREATE INDEX assistants_by_creation ON assistants (owner, created_at, assistant_id, project);
CREATE INDEX assistants_by_update ON assistants (owner, updated_at, assistant_id, project);
CREATE TABLE assistant_labels (
    label BIGINT NOT NULL, assistant BIGINT NOT NULL REFERENCES assistants ON DELETE CASCADE,
    PRIMARY KEY (label, assistant)
) {narrow};
CREATE INDEX assistant_labels_by_assistant ON assistant_labels (assistant)
"""

_VALUE_SEARCH = """
ALTER TABLE threads ADD COLUMN labelled_at {name} NOT NULL DEFAULT '';
CREATE INDEX threads_to_label ON threads (project, owner)
    WHERE hidden = 0 AND output IS NOT NULL AND labelled_at <> state_updated_at;
CREATE TABLE value_labels (
    label BIGINT NOT NULL, thread BIGINT NOT NULL, PRIMARY KEY (label, thread)
) {narrow};
CREATE INDEX value_labels_by_thread ON value_labels (thread)
"""

# A user's schedule is a cron with an errand, which each of its runs carries too.
_ERRANDS = """
ALTER TABLE crons ADD COLUMN errand TEXT;
ALTER TABLE crons ADD COLUMN asker {name};
CREATE INDEX crons_by_asker ON crons (owner, asker) WHERE asker IS NOT NULL;
ALTER TABLE runs ADD COLUMN errand TEXT
"""

_LARGE_VALUES = """
ALTER TABLE runs ADD COLUMN bulk {bytes};
CREATE TABLE holds (
    thread BIGINT NOT NULL, digest {bytes} NOT NULL, run BIGINT NOT NULL, purpose INTEGER NOT NULL,
    PRIMARY KEY (thread, digest, run, purpose)
) {narrow};
CREATE INDEX holds_by_run ON holds (run);
CREATE TABLE deletions (thread BIGINT PRIMARY KEY)
"""

# Threads that no user has run on are in no index here, so their runs pay nothing for memory.
_MEMORY = """
ALTER TABLE threads ADD COLUMN user_key {name} NOT NULL DEFAULT '';
ALTER TABLE threads ADD COLUMN indexed_at {name} NOT NULL DEFAULT '';
CREATE INDEX threads_to_index ON threads (owner, user_key, project)
    WHERE user_key <> '' AND indexed_at <> state_updated_at;
CREATE TABLE segments (
    id {key}, owner {name} NOT NULL, user_key {name} NOT NULL, project BIGINT NOT NULL,
    size INTEGER NOT NULL, layout {bytes} NOT NULL, lengths {bytes} NOT NULL
);
CREATE INDEX segments_by_user ON segments (owner, user_key, project);
CREATE TABLE postings (
    bucket BIGINT PRIMARY KEY, segment BIGINT NOT NULL REFERENCES segments ON DELETE CASCADE,
    data {bytes} NOT NULL
);
CREATE INDEX postings_by_segment ON postings (segment);
CREATE TABLE spans (
    id {key}, owner {name} NOT NULL, user_key {name} NOT NULL, project BIGINT NOT NULL,
    thread BIGINT NOT NULL, start INTEGER NOT NULL, count INTEGER NOT NULL, size INTEGER NOT NULL,
    segment BIGINT REFERENCES segments ON DELETE SET NULL,
    digest {bytes} NOT NULL, said_at TEXT NOT NULL, data {bytes} NOT NULL
);
CREATE UNIQUE INDEX spans_by_thread ON spans (thread, start);
CREATE INDEX spans_by_segment ON spans (segment, owner, user_key);
CREATE TABLE notes (
    owner {name} NOT NULL, user_key {name} NOT NULL, project BIGINT NOT NULL,
    note_id {name} NOT NULL, created_at {name} NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (owner, user_key, project, note_id)
)
"""

MIGRATIONS: tuple[list[str | Work[None]], ...] = (
    [_FIRST],
    [
        _PROJECTS,
        _NEW_NAMES,
        mark_with_graphs,
        _VECTORS,
        _THREAD_TTL,
        _USERS,
        _WEBHOOKS,
        _MEMORY,
        _CRON_SEARCH,
        index_crons,
        _ASSISTANT_SEARCH,
        index_assistants,
        _VALUE_SEARCH,
        _ERRANDS,
        _LARGE_VALUES,
    ],
)

TABLES = {
    "threads": "id",
    "labels": "label, thread",
    "value_labels": "label, thread",
    "runs": "id",
    "events": "run, last",
    "checkpoints": "thread, ns, checkpoint_id",
    "writes": "thread, ns, checkpoint_id, task_id, slot, revision",
    "parts": "thread, digest",
    "holds": "thread, digest, run, purpose",
    "deletions": "thread",
    "assistants": "id",
    "assistant_labels": "label, assistant",
    "assistant_versions": "owner, assistant_id, version, project",
    "crons": "owner, cron_id",
    "cron_labels": "label, cron",
    "items": "id",
    "vectors": "item",
    "deliveries": "run_id",
    "segments": "id",
    "postings": "bucket",
    "spans": "id",
    "notes": "owner, user_key, project, note_id",
}
"""Every table that holds data, with its primary key."""

OF_PROJECTS = (
    "threads",
    "runs",
    "assistants",
    "assistant_versions",
    "crons",
    "items",
    "deliveries",
    "segments",
    "spans",
    "notes",
)
"""The tables whose rows name their project. The others' belong to a thread, a run or an item."""


async def read_version(sql: Reader) -> int:
    version: int = await sql.value("SELECT max(version) AS value FROM migrations") or 0
    if version > len(MIGRATIONS):
        raise SettingsError(
            f"The database has schema version {version} and this Stepwell knows only "
            f"{len(MIGRATIONS)}: upgrade Stepwell."
        )
    return version


async def migrate(sql: Transaction, words: Mapping[str, str]) -> None:
    """Apply the missing formats. The caller holds a lock that keeps other processes out."""
    await sql.run("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY)")
    for version in range(await read_version(sql), len(MIGRATIONS)):
        for step in MIGRATIONS[version]:
            if isinstance(step, str):
                for statement in filter(str.strip, step.format_map(words).split(";")):
                    await sql.run(statement)
            else:
                await step(sql)
        await sql.run("INSERT INTO migrations (version) VALUES (?)", version + 1)
