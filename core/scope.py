"""Facts about the running call that no request may set.

They travel in context variables because a graph's config and context belong to the client.
"""

from contextvars import ContextVar
from dataclasses import dataclass

current_owner: ContextVar[str] = ContextVar("current_owner", default="")
"""Names the caller's own folder: a key's name, a user's, or "". The executor sets it."""

current_secrets: ContextVar[tuple[str, ...]] = ContextVar("current_secrets", default=())
"""What may be the calling user's tokens. Like keys, they are kept out of errors and logs."""

is_unattended: ContextVar[bool] = ContextVar("is_unattended", default=False)
"""True in a turn that no person started, where no standing approval applies."""


@dataclass(frozen=True)
class CallScope:
    """What a tool may know beside its arguments."""

    question: str = ""
    """The start of the user's latest message, for choosing a language or a country."""

    approved: bool = False
    """Whether this call may overwrite: a person, or the operator's policy, said yes."""

    contact: str | None = None
    """How a site can reach the operator."""

    used: tuple[str, ...] = ()
    """The tools that have already worked in this turn."""


current_call: ContextVar[CallScope] = ContextVar("current_call", default=CallScope())  # noqa: B039
