"""An event's place in its thread's stream, and its form on the wire."""

from dataclasses import dataclass

from stepwell.runs.records import Failure
from stepwell.runs.streaming.modes import Namespace
from stepwell.runs.to_json import dumps

RUN_SPAN = 10**9
"""Each revision of a thread has this many numbers to itself.

So an event's `seq` follows from its own run, and holds when earlier runs expire or are deleted.
"""


def last_seq(revision: int) -> int:
    """A number that no event of this revision or of an earlier one is above."""
    return revision * RUN_SPAN


def revision_after(seq: int) -> int:
    """The first revision that can have an event above this number."""
    return seq // RUN_SPAN + 1


def error_text(error: Failure | str | None) -> str | None:
    """A logged error as the one sentence that the protocol has room for."""
    return (error["message"] or error["error"]) if isinstance(error, dict) else error


@dataclass(frozen=True, slots=True)
class Notice:
    """What an event says."""

    method: str
    ns: Namespace
    data: object
    node: str | None = None
    label: str | None = None
    """Stands for the number in the id of an event that is still told once its log has expired."""

    @property
    def channels(self) -> set[str]:
        name = self.data.get("name") if isinstance(self.data, dict) else None
        if self.method == "custom" and name:
            return {"custom", f"custom:{name}"}
        return {self.method.partition(".")[0]}


@dataclass(frozen=True, slots=True)
class Envelope:
    run_id: str
    seq: int
    timestamp: int
    notice: Notice

    def frame(self) -> bytes:
        notice = self.notice
        # By this form, the JavaScript SDK tells its own run's end from a replay of an earlier one.
        event_id = f"synth:{self.run_id}:{notice.label or self.seq}"
        params = {"namespace": notice.ns, "timestamp": self.timestamp, "data": notice.data}
        if notice.node:
            params["node"] = notice.node
        place = {"type": "event", "event_id": event_id, "seq": self.seq}
        body = dumps(place | {"method": notice.method, "params": params})
        return b"event: %b\ndata: %b\nid: %d\n\n" % (notice.method.encode(), body, self.seq)
