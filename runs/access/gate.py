"""The one step between a caller and the data.

Every row has an owner. A key's name is the owner of that key's rows. The rows of all users have
the owner `USERS`, which no caller can name: an operation learns it only from a `Permit`, and gets
that only by asking the gate. So code that forgets to ask reaches nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from stepwell.runs.access.filters import EVERYTHING, Condition
from stepwell.runs.access.rules import Action, Refused, Resource, Rules
from stepwell.runs.access.users import User, folder_of, secrets_of
from stepwell.runs.records import Json
from stepwell.runs.to_json import jsonable
from stepwell.scope import current_owner, current_secrets

USERS = "@users"


@dataclass(frozen=True)
class Permit:
    """Leave for one action, on those rows of `owner` whose metadata passes `filter`."""

    owner: str
    user: User | None = None
    filter: Condition = EVERYTHING
    value: Json = field(default_factory=dict, repr=False)
    """The request, as the handler left it."""

    @property
    def user_id(self) -> str | None:
        """Stands for the user in a column, which could not hold every identity."""
        return folder_of(self.user) if self.user else None

    @property
    def user_record(self) -> str | None:
        return self.user.to_record() if self.user else None

    @property
    def metadata(self) -> Json:
        metadata: Json = self.value.get("metadata") or {}
        return jsonable(metadata) if self.user else metadata


Who = str | User | Permit
"""A key's name ("" with no keys), a user, or a permit that one operation hands to another."""

PROJECT_CODE = Permit(USERS)
"""The project's own code while it acts for no user. No handler is asked about it."""

current_caller: ContextVar[Who | None] = ContextVar("current_caller", default=None)
"""For whom the project's code is running."""


class Gate:
    def __init__(self, rules: Rules | None) -> None:
        self._rules = rules

    async def permit(
        self, who: Who, resource: Resource, action: Action, /, **value: object
    ) -> Permit:
        """Raises `Refused` unless the caller may do this. `value` is what a handler is shown."""
        if isinstance(who, Permit):
            return replace(who, value=value)
        if isinstance(who, str) and who != USERS:
            return Permit(who, value=value)
        if not (isinstance(who, User) and self._rules):
            raise Refused(403, 'Only a user, on a server with "auth", reaches the data of users.')
        if value.get("metadata", {}) is None:
            value["metadata"] = {}
        # Or a handler that looks a thread up with `get_client()` would be asked about that too.
        outer = current_caller.set(PROJECT_CODE)
        try:
            return Permit(USERS, who, await self._rules.decide(who, resource, action, value), value)
        finally:
            current_caller.reset(outer)


def stored_caller(owner: str, user_record: str | None) -> Who:
    """Whose run or cron a row is."""
    if user_record:
        return User.load(user_record)
    return PROJECT_CODE if owner == USERS else owner


def owner_of(who: Who) -> str:
    """Among whose rows the caller's lie. This permits nothing."""
    return USERS if isinstance(who, User) else who if isinstance(who, str) else who.owner


def user_of(who: Who) -> User | None:
    return who if isinstance(who, User) else who.user if isinstance(who, Permit) else None


def workspace_name(who: Who) -> str:
    """The name of the caller's own folder in the workspace."""
    return folder_of(user) if (user := user_of(who)) else owner_of(who)


def auth_values(who: Who) -> Json:
    """What a graph finds about its caller in `configurable`."""
    if user := user_of(who):
        return {
            "langgraph_auth_user": user,
            "langgraph_auth_user_id": user.identity,
            "langgraph_auth_permissions": user.permissions,
        }
    name = workspace_name(who)
    return {} if name in ("", USERS) else {"langgraph_auth_user_id": name}


def act_for(who: Who) -> None:
    """From here on, tools use the caller's workspace and `get_client()` calls as the caller."""
    if isinstance(who, Permit):
        # A permit is for one action, so it must not reach code that may try others.
        who = who.user or stored_caller(who.owner, None)
    current_caller.set(who)
    current_owner.set(workspace_name(who))
    current_secrets.set(secrets_of(who) if isinstance(who, User) else ())


@contextmanager
def acting_for(who: Who) -> Iterator[None]:
    before = current_caller.get(), current_owner.get(), current_secrets.get()
    act_for(who)
    try:
        yield
    finally:
        current_caller.set(before[0])
        current_owner.set(before[1])
        current_secrets.set(before[2])
