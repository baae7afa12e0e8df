"""A run's request. Its large fields, as a rule its input, are kept apart as a packed text."""

import json

from stepwell.runs.storage.database import Reader, Row, Transaction
from stepwell.runs.storage.values.codec import LONG_BYTES
from stepwell.runs.storage.values.holds import FOR_REQUEST, hold
from stepwell.runs.storage.values.texts import LARGE_BYTES, TextPacker, unpack_text
from stepwell.runs.to_json import as_text, dumps

_MAY_BE_LARGE = ("input", "command", "config", "context", "metadata")


async def add_run(sql: Transaction, **columns: object) -> Row:
    """Insert a run of a locked thread."""
    spec = str(columns.pop("spec"))
    if len(spec) <= LARGE_BYTES:
        return await sql.add("runs", spec=spec, **columns)
    fields, packer = json.loads(spec), TextPacker()
    names = [name for name in _MAY_BE_LARGE if len(dumps(fields.get(name))) > LONG_BYTES]
    bulk = packer.pack(dumps({name: fields.pop(name) for name in names}))
    run = await sql.add("runs", spec=as_text(fields), bulk=bulk, **columns)
    await hold(sql, run["thread"], run["id"], FOR_REQUEST, packer.take())
    return run


async def with_whole_spec(sql: Reader, run: Row) -> Row:
    """The run's row, with all of its request in `spec`."""
    if run["bulk"] is None:
        return run
    large = await unpack_text(sql, run["thread"], run["bulk"])
    return {**run, "spec": as_text(json.loads(run["spec"]) | json.loads(large)), "bulk": None}
