"""Building the index from the official release, a mirror of it, or a folder."""

import asyncio
import re
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from stepwell.errors import PassingToolError, SettingsError, StepwellError
from stepwell.settings import Settings
from stepwell.tools.fishbase.build import build_index
from stepwell.tools.fishbase.index import About, index_path
from stepwell.tools.fishbase.tables import COLUMNS, STANDS_IN_FOR, parquet_files
from stepwell.tools.web.http import fetch

RELEASE_HOST = "https://data.source.coop"
RELEASE_PATH = "/cboettig/fishbase/fb/v26.06/parquet"
LICENCE = (
    "FishBase data is licensed CC BY-NC 4.0: name FishBase as the source and link to it. "
    "Commercial use needs FishBase's permission.\n"
    "Cite: Froese, R. and D. Pauly (eds.), FishBase, www.fishbase.org."
)
MAX_TABLE_BYTES = 200 * 2**20
PARQUET_MARK = b"PAR1"  # The first and the last bytes of a whole file.
SUBFOLDERS = ("", "parquet", "tables")

Report = Callable[[str], None]


def default_source(settings: Settings) -> str:
    """An installation that is pointed at another FishBase host reaches no host but that one."""
    is_redirected = settings.fishbase_url != Settings.model_fields["fishbase_url"].default
    return (settings.fishbase_url if is_redirected else RELEASE_HOST) + RELEASE_PATH


def sync(settings: Settings, source: str | None, report: Report) -> About:
    """Replace the index. If anything fails, the old one stays."""
    source = source or default_source(settings)
    target = index_path(settings)
    with _staging(target.parent) as staging:
        if source.lower().startswith(("http://", "https://")):
            folder = staging
            asyncio.run(_download(source.rstrip("/"), folder, report))
        else:
            folder = _find_folder(Path(source).expanduser())
            source = folder.absolute().as_posix()
        report("Building the index...")
        try:
            about = build_index(folder, staging / target.name, _release(source))
        except sqlite3.OperationalError as error:
            raise StepwellError(f"Cannot write the index in {target.parent}: {error}.") from None
        _replace(staging / target.name, target)
    return about


def _replace(new: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open, as the index is during each lookup."""
    for pause_seconds in (0.1, 0.2, 0.5, 1, 2, 0):
        try:
            new.replace(target)
            return
        except PermissionError:
            time.sleep(pause_seconds)
    raise StepwellError(f"Cannot replace {target}: close what has it open, and sync again.")


@contextmanager
def _staging(home: Path) -> Iterator[Path]:
    """An empty folder beside the index, so that a rename can move the new one into place."""
    home.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(home / "sync.lock").acquire(blocking=False)
    except Timeout:
        raise StepwellError("Another FishBase sync is running: wait for it to end.") from None
    staging = home / "staging"
    with held:
        # A sync that was killed leaves its files here.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _find_folder(given: Path) -> Path:
    if not given.is_dir():
        raise SettingsError(f"{given} is not a folder: give --from a folder or an http(s) address.")
    for folder in (given / name for name in SUBFOLDERS):
        if "species" in parquet_files(folder):
            return folder
    raise SettingsError(f"{given} has no species.parquet: name the folder of FishBase's tables.")


def _release(source: str) -> str:
    # The tables do not say which release they are. The official folders do.
    if named := re.search(r"(?:/v|parquet_20)(\d\d)[.-](\d\d)(?:/parquet|/tables)?/?$", source):
        return f"FishBase {named[1]}.{named[2]}"
    return f"FishBase, unversioned copy synced {date.today()}"


async def _download(source: str, folder: Path, report: Report) -> None:
    shown = re.sub(r"//[^/]*@", "//", source)
    try:
        urlsplit(source).port  # noqa: B018
    except ValueError:
        raise SettingsError(f"{shown} is not a valid address.") from None
    report(f"Downloading from {shown}")
    for base in (f"{source}/{name}".rstrip("/") for name in SUBFOLDERS):
        if await _download_table(base, "species", folder, report):
            break
    else:
        raise StepwellError(
            f"{shown} has no species.parquet: give --from a folder or an address that has, "
            f"such as {RELEASE_HOST}{RELEASE_PATH}."
        )
    tables = [table for table in COLUMNS if table != "species" and table not in STANDS_IN_FOR]
    got = await asyncio.gather(*(_download_table(base, table, folder, report) for table in tables))
    for table, full_table in STANDS_IN_FOR.items():
        if not got[tables.index(full_table)]:
            await _download_table(base, table, folder, report)


async def _download_table(base: str, table: str, folder: Path, report: Report) -> bool:
    """False if the host has no such table. Any other failure must not pass for that."""
    name = f"{table}.parquet"
    for pause_seconds in (0.5, 2, None):
        try:
            reply = await fetch("The FishBase host", f"{base}/{name}", max_bytes=MAX_TABLE_BYTES)
            # A proxy may end a reply early, and still in good order.
            if reply.body.startswith(PARQUET_MARK) and not reply.body[4:].endswith(PARQUET_MARK):
                raise PassingToolError("The FishBase host sent only part of the file.")
            break
        except PassingToolError as error:
            if pause_seconds is None:
                cure = "try again, or give --from a mirror or a folder"
                raise StepwellError(f"{str(error).rstrip('.')} for {name}: {cure}.") from None
            await asyncio.sleep(pause_seconds)
    if reply.status == 404:
        return False
    if reply.status != 200:
        raise StepwellError(
            f"The FishBase host refused {name} (HTTP {reply.status}): "
            "give --from a mirror or a folder."
        )
    await asyncio.to_thread((folder / name).write_bytes, reply.body)
    report(f"  {name}: {len(reply.body) / 1e6:.1f} MB")
    return True
