"""What `doctor` checks. Each check uses the real thing, and raises if it cannot work."""

import asyncio
import tempfile
import time
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from stepwell import __version__, local
from stepwell.cli.exits import ExitCode, explain
from stepwell.cli.loop import open_runner
from stepwell.cli.terminal import one_line, write
from stepwell.errors import ModelError, SettingsError
from stepwell.model import build_model, profile_for
from stepwell.model.profile import DEFAULT_MODEL
from stepwell.model.trial import try_model
from stepwell.runs.engine import Engine
from stepwell.runs.schedules.notices import open_targets
from stepwell.settings import DEEPSEEK_URL, Settings, load_settings
from stepwell.tools import fishbase
from stepwell.tools.toolbox import load_toolbox
from stepwell.tools.workspace import sandbox
from stepwell.tools.workspace.tables.tools import why_no_charts

MODEL_SECONDS = 60


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


async def check_model(settings: Settings) -> list[Finding]:
    profile = profile_for(settings)
    if settings.provider == "embedded":
        return [Finding("ok", f"{local.describe(settings)}; call style {profile.style}")]
    model = build_model(settings)
    url = settings.model_url
    place = _host(url) if url else settings.model_provider or _host(DEEPSEEK_URL)
    name = f"{settings.model or DEFAULT_MODEL} at {place}"
    started = time.monotonic()
    # A server of one's own may first have to load the model.
    seconds = profile.timeout_seconds if profile.is_self_hosted else MODEL_SECONDS
    try:
        trial = await try_model(model, profile, min(seconds, profile.timeout_seconds))
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None
    did = "made a tool call and answered" if trial.has_called else "replied"
    is_sure = profile.quirks.known.window_tokens or profile.is_window_set or profile.is_window_known
    summary = (
        f"{name} {did} in {time.monotonic() - started:.1f} s;"
        f" call style {'plan' if profile.is_plan else 'native'};"
        f" window {profile.window_tokens:,} tokens{'' if is_sure else ' (assumed)'}"
    )
    return [Finding("ok", summary), *(Finding("note", lack) for lack in trial.lacks)]


async def check_tools(settings: Settings) -> list[Finding]:
    toolbox = await load_toolbox(settings)
    offered = Finding("ok", ", ".join(tool.name for tool in toolbox.tools) or "none")
    withheld = (f"{name} is withheld: {why}" for name, why in toolbox.withheld.items())
    return [offered, *(Finding("note", note) for note in (*withheld, *toolbox.idle_entries))]


async def check_charts(settings: Settings) -> list[Finding]:
    return [Finding("note", reason)] if (reason := why_no_charts()) else []


async def check_notices(settings: Settings) -> list[Finding]:
    count = len(open_targets(settings))
    return [Finding("ok", f"addresses: {count}; nothing was sent to them")] if count else []


async def check_sandbox(settings: Settings) -> list[Finding]:
    return [Finding("ok" if sandbox.find_bubblewrap() else "note", sandbox.describe())]


async def check_fishbase(settings: Settings) -> list[Finding]:
    state = fishbase.describe(settings)
    return [Finding("note" if "fishbase sync" in state else "ok", state)]


async def check_database(settings: Settings) -> list[Finding]:
    async with Engine(settings, {}, role="command") as engine:
        await engine.check_ready()
        count = await engine.threads.count("")
        hint = await engine.point_to_other_projects()
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    is_remote = url.startswith("postgres")
    place = f"PostgreSQL at {_host(url)}" if is_remote else f"SQLite in {url or settings.home}"
    found = Finding("ok", f"{place}; project {engine.project}; threads: {count:,}")
    return [found, Finding("note", hint)] if hint else [found]


async def check_workspace(settings: Settings) -> list[Finding]:
    findings = await asyncio.to_thread(_try_writing, settings)
    if settings.database_url and settings.database_url.get_secret_value().startswith("postgres"):
        findings.append(await _ask_about_sharing(settings))
    return findings


async def _ask_about_sharing(settings: Settings) -> Finding:
    from stepwell.runs.storage.postgres.workspace import ask_workers

    answers = await ask_workers(settings)
    if not answers:
        return Finding("note", "no worker is up to ask; every worker must share this folder")
    if apart := sorted({host for host, shared in answers if not shared}):
        raise SettingsError(
            f"Workers on {', '.join(apart)} do not see {settings.workspace}, so file tools would "
            "lose files between runs: give all of them one shared STEPWELL_WORKSPACE."
        )
    return Finding("ok", f"shared with every worker that is up ({len(answers)})")


def _try_writing(settings: Settings) -> list[Finding]:
    workspace = settings.workspace
    nearest = next(path for path in (workspace, *workspace.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise SettingsError(
            f"Cannot write in {nearest} ({error.strerror}): set STEPWELL_WORKSPACE to a folder "
            "that you can write in."
        ) from None
    return [Finding("ok", f"{workspace}{'' if nearest == workspace else ' (made on first use)'}")]


def _host(url: str) -> str:
    """The other parts of an address may hold a password or a token."""
    return urlsplit(url).netloc.rpartition("@")[2] or "a local socket"


CHECKS = (
    check_model,
    check_tools,
    check_charts,
    check_notices,
    check_sandbox,
    check_fishbase,
    check_database,
    check_workspace,
)


def check_all() -> ExitCode:
    """Write each finding as it comes, and return the worst failure's code."""
    settings = load_settings()
    worst = ExitCode.ANSWERED
    write(f"Stepwell {__version__}")
    with open_runner() as runner:
        for check in CHECKS:
            name = check.__name__.removeprefix("check_")
            try:
                findings = runner.run(check(settings))
            except Exception as error:
                sentence, code = explain(error)
                findings, worst = [Finding("FAIL", sentence)], max(worst, code)
            for verdict, text in findings:
                write(f"{verdict:<5} {name:<10} {one_line(settings.redact(text))}")
    return worst
