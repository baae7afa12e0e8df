"""Permission for one call with side effects to run once.

`route_tools` issues a ticket and `execute_tool` redeems it. Tickets live only in this process's
memory, so a call that is replayed from a checkpoint, or planted by a client, never has a valid one.
A call that paused itself with an interrupt has its open question for a ticket, in any process.
"""

import secrets

from stepwell.nodes.calls import stored
from stepwell.state import Job

MOST_OPEN_TICKETS = 100_000

_open: dict[str, int] = {}


def issue(job: Job) -> str:
    token = secrets.token_hex(16)
    _open[token] = _fingerprint(job)
    if len(_open) > MOST_OPEN_TICKETS:  # Cancelled runs leave theirs behind.
        del _open[next(iter(_open))]
    return token


async def redeem(job: Job) -> bool:
    """Whether the call may run now. Its ticket is used up before it starts."""
    if "ticket" not in job:
        return False
    if _open.pop(job["ticket"], None) == _fingerprint(job):
        return True
    task = await stored.read_task()
    if not task.is_waiting:
        return False
    await stored.go_on(task)
    return True


def _fingerprint(job: Job) -> int:
    return hash((job["id"], job["name"], repr(job["args"]), job.get("approved")))
