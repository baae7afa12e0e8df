"""The project's own code that decides on access: the `langgraph_sdk.Auth` in its config."""

import logging
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ValidationError

from stepwell.errors import SettingsError, StepwellError
from stepwell.runs.access.filters import EVERYTHING, Condition, parse_filter
from stepwell.runs.access.users import User
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.records import Json

if TYPE_CHECKING:
    from langgraph_sdk import Auth

logger = logging.getLogger("stepwell.runs")

Resource = Literal["threads", "assistants", "crons", "store"]
Action = Literal[
    "create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces"
]
_IDS = ("thread_id", "run_id", "assistant_id", "cron_id")


class Refused(StepwellError):
    """The project's `auth` said no, with an HTTP status of its own choice."""

    def __init__(
        self, status: int, detail: object, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(str(detail))
        self.status = status
        self.detail = detail
        self.headers = headers


class AuthSection(BaseModel, extra="forbid"):
    path: str | None = None
    disable_studio_auth: bool = True
    """Studio's header opens nothing, whatever this says."""

    allow_langsmith_api_keys: bool = False
    """Nor does a LangSmith key."""

    openapi: Json | None = None
    cache: Json | None = None
    """Only saves calls: `authenticate` is asked about every request."""


class Rules:
    def __init__(self, auth: "Auth", section: AuthSection) -> None:
        # The SDK has no public way to read what its decorators have registered.
        if auth._authenticate_handler is None:
            raise SettingsError(f"{section.path} needs a function with @auth.authenticate.")
        self.authenticate: Callable[..., object] = auth._authenticate_handler
        self.openapi = section.openapi
        self._handlers = auth._handlers | {("*", "*"): auth._global_handlers}
        self._context = auth.types.AuthContext

    async def decide(
        self, user: User, resource: Resource, action: Action, value: Json
    ) -> Condition:
        """Ask the most specific handler, which may change `value`."""
        places = ((resource, action), (resource, "*"), ("*", action), ("*", "*"))
        handlers = next(filter(None, map(self._handlers.get, places)), None)
        if not handlers:
            return EVERYTHING
        value.update({key: _typed_id(value[key]) for key in _IDS if key in value})
        if value.get("ids"):
            value["ids"] = [_typed_id(each) for each in value["ids"]]
        context = self._context(user.permissions, user, resource, action)
        what = f"The handler of {resource}.{action}"
        with refusals(what, 403, "Forbidden"):
            result: object = await handlers[-1](ctx=context, value=value)
        if result is False:
            raise Refused(403, "Forbidden")
        try:
            if result is None or result is True:
                return EVERYTHING
            if not isinstance(result, Mapping):
                raise ValueError("return None, True, False or a filter")
            return parse_filter(result)
        except ValueError as error:
            logger.error("%s is at fault: %s.", what, error)
            raise Refused(500, f"{what} is at fault: {error}.") from None


def load_rules(config: GraphConfig | None) -> Rules | None:
    if config is None or not config.sections.get("auth"):
        return None
    from langgraph_sdk import Auth

    try:
        section = AuthSection.model_validate(config.sections["auth"])
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, ("auth", *fault["loc"])))
        cure = 'write "auth": {"path": "./auth.py:auth"}'
        raise SettingsError(f'"{place}" is not valid ({fault["msg"]}): {cure}.') from None
    if section.path is None:
        return None
    auth = config.load(section.path, '"auth.path"')
    if not isinstance(auth, Auth):
        raise SettingsError(f'"auth.path" names {section.path}, which is no langgraph_sdk.Auth.')
    return Rules(auth, section)


@contextmanager
def refusals(what: str, assert_status: int, assert_detail: str) -> Iterator[None]:
    """Turn whatever the project's code raises into a refusal."""
    from langgraph_sdk.auth.exceptions import HTTPException as SdkException
    from starlette.exceptions import HTTPException

    try:
        yield
    except (SdkException, HTTPException) as error:
        # Projects raise one instance again and again, which would keep every request's frames.
        error.__traceback__ = None
        raise Refused(error.status_code, error.detail, error.headers) from None
    except AssertionError as error:
        raise Refused(assert_status, str(error) or assert_detail) from None
    except Exception as error:
        # Without the message, which may quote a token.
        frames = "".join(traceback.format_tb(error.__traceback__)[1:]).rstrip()
        logger.error("%s raised %s:\n%s", what, type(error).__name__, frames)
        raise Refused(500, f"{what} raised {type(error).__name__}: see the server's log.") from None


def _typed_id(given: object) -> object:
    """Handlers expect a UUID. An id that is other text stays as it is."""
    with suppress(ValueError):
        if isinstance(given, str) and str(parsed := uuid.UUID(given)) == given:
            return parsed
    return given
