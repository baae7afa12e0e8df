"""What clients and operators ask about the server itself."""

import asyncio
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from typing_extensions import NotRequired, TypedDict  # noqa: UP035

from stepwell import __version__
from stepwell.api.http.context import engine_of
from stepwell.api.http.guard import OWNER
from stepwell.errors import SettingsError
from stepwell.settings import Settings

router = APIRouter(tags=["System"])

PROTOCOL_VERSION = "0.16.7"
"""The Agent Server release that we are compared with. Studio picks its features by this number."""

FLAGS = {
    "assistants": True,
    "crons": True,
    "langsmith": False,
    "stream_lifecycle": True,
    "strict_resume": True,
}


class Health(TypedDict):
    ok: bool


class ModelInfo(TypedDict):
    """Whether the built-in graphs have a model to call. No request is made to find out."""

    ready: bool
    name: str | None
    problem: str | None


class Info(TypedDict):
    version: str
    stepwell_version: str
    langgraph_py_version: str
    flags: dict[str, bool]
    host: dict[str, str]
    model: NotRequired[ModelInfo]
    max_upload_bytes: NotRequired[int]


@router.get("/ok")
async def liveness(request: Request, check_db: bool = False) -> Health:
    """Whether the process answers. With `check_db=1`, the same as `/ready`."""
    return await readiness(request) if check_db else {"ok": True}


@router.get("/ready")
async def readiness(request: Request) -> Health:
    """Whether to send work here: 503 while the database is away or full, or the server drains."""
    await (await engine_of(request)).check_ready()
    return {"ok": True}


@router.get("/info")
async def get_info(request: Request) -> Info:
    """Versions and features. A server with keys names its model only to a caller who has one."""
    info = Info(
        version=PROTOCOL_VERSION,
        stepwell_version=__version__,
        langgraph_py_version=version("langgraph"),
        flags=FLAGS,
        host={"kind": "self-hosted"},
    )
    if request.scope[OWNER] is not None:
        settings = request.app.state.settings
        info["model"] = await asyncio.to_thread(_model_info, settings)
        info["max_upload_bytes"] = settings.max_upload_bytes
    return info


@router.get("/metrics", response_class=Response)
async def get_metrics(request: Request) -> Response:
    """Queue depth, latencies and tokens, as Prometheus text."""
    metrics = await (await engine_of(request)).metrics()
    return Response(metrics, media_type="text/plain; version=0.0.4")


def _model_info(settings: Settings) -> ModelInfo:
    from stepwell.local import describe
    from stepwell.model.profile import DEFAULT_MODEL

    if settings.provider != "embedded":
        return {"ready": True, "name": settings.model or DEFAULT_MODEL, "problem": None}
    try:
        return {"ready": True, "name": describe(settings), "problem": None}
    except SettingsError as error:
        return {"ready": False, "name": None, "problem": str(error)}
