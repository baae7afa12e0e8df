"""Leave for one call with side effects to run once.

`route_tools` issues a ticket and `execute_tool` redeems it. Tickets live only in this process's
memory, so a call that is replayed from a checkpoint, or planted by a client, never has a valid one.
"""

import secrets
from dataclasses import dataclass

from stepwell.state import Job

MOST_OPEN_TICKETS = 100_000


@dataclass(frozen=True)
class Ticket:
    call: int
    is_approved: bool


_open: dict[str, Ticket] = {}


def issue(job: Job, *, is_approved: bool) -> str:
    token = secrets.token_hex(16)
    _open[token] = Ticket(_fingerprint(job), is_approved)
    if len(_open) > MOST_OPEN_TICKETS:  # Cancelled runs leave theirs behind.
        del _open[next(iter(_open))]
    return token


def redeem(job: Job) -> Ticket | None:
    ticket = _open.pop(job.get("ticket", ""), None)
    return ticket if ticket and ticket.call == _fingerprint(job) else None


def give_back(job: Job, ticket: Ticket) -> None:
    """For a tool that paused itself with an interrupt, and expects to be called again."""
    _open[job["ticket"]] = ticket


def _fingerprint(job: Job) -> int:
    return hash((job["id"], job["name"], repr(job["args"])))
