"""The bubblewrap command line that confines a shell to the workspace. Everything here blocks."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from stepwell.tools.workspace.folder import Workspace

INSIDE = Path("/workspace")
# A list of what is shown, since no list of what to hide could be complete.
SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
    "/etc/alternatives", "/etc/fonts", "/etc/group", "/etc/ld.so.cache", "/etc/localtime",
    "/etc/os-release", "/etc/passwd",
)  # fmt: skip
SCRATCH_BYTES = 512 * 2**20
BINS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
APPARMOR_CURE = (
    "On Ubuntu 24.04, AppArmor needs a profile for it: sudo apt install apparmor-profiles &&"
    " sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ &&"
    " sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict."
    " A container must be allowed to create user namespaces."
)
ENVIRONMENT = {"PATH": ":".join(BINS), "HOME": "/tmp", "LANG": "C.UTF-8"}


def find_bubblewrap() -> str | None:
    """The program, if it works here: containers and AppArmor often forbid what it needs."""
    program = shutil.which("bwrap")
    return program if program and not _refusal(program) else None


def describe() -> str:
    """One line on how commands run on this machine."""
    unconfined = "Commands run unconfined, and always ask first"
    if not (program := shutil.which("bwrap")):
        return f"{unconfined}: install the package bubblewrap (Linux only)."
    if refusal := _refusal(program):
        return f"{unconfined}: bubblewrap is not allowed to run here ({refusal}). {APPARMOR_CURE}"
    caveat = "" if _limits_size(program) else " It needs version 0.7 to limit the size of /tmp."
    return f"Commands run under bubblewrap: only the workspace, and no network.{caveat}"


def confine(program: str, workspace: Workspace) -> list[str]:
    """What goes before a command."""
    line = [*_isolated(program), "--bind", str(workspace.root), str(INSIDE)]
    # A mount point cannot be renamed, so no command can move a secret out from under its cover.
    for folder in sorted({parent for path in workspace.private for parent in path.parents}):
        if workspace.root in folder.parents and folder.is_dir():
            line += ["--bind", str(folder), str(INSIDE / workspace.relative(folder))]
    for real, inside in _secrets(workspace):
        if real.is_dir():
            line += ["--tmpfs", str(inside), "--remount-ro", str(inside)]
        elif real.exists():
            line += ["--ro-bind", os.devnull, str(inside)]
    return [*line, "--remount-ro", "/", "--chdir", str(INSIDE), "--"]


def _isolated(program: str) -> list[str]:
    line = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    for path in SYSTEM:
        line += ["--ro-bind-try", path, path]
    line += ["--proc", "/proc", "--dev", "/dev"]
    size = ["--size", str(SCRATCH_BYTES)] if _limits_size(program) else []
    for scratch in ("/tmp", "/dev/shm"):
        line += [*size, "--tmpfs", scratch]
    return [*line, "--remount-ro", "/dev"]


@functools.cache
def _limits_size(program: str) -> bool:
    """Ubuntu 22.04 has a version from before that option."""
    return not _failure([program, "--size", "1", "--tmpfs", "/tmp", "--version"])


@functools.cache
def _refusal(program: str) -> str:
    return _failure([*_isolated(program), "--", "/bin/sh", "-c", ":"])


def _failure(line: list[str]) -> str:
    """Why the command fails, or nothing if it works."""
    try:
        done = subprocess.run(line, env=ENVIRONMENT, capture_output=True, check=False, timeout=20)
    except (OSError, subprocess.SubprocessError) as error:
        return type(error).__name__
    said = " ".join(done.stderr.decode(errors="replace").split())[:200]
    return (said or f"exit code {done.returncode}") if done.returncode else ""


def _secrets(workspace: Workspace) -> Iterator[tuple[Path, Path]]:
    """Each thing to cover, and where the command would find it."""
    for name, entry in workspace.walk(workspace.root):
        if workspace.is_private(name) and not entry.is_symlink():
            yield Path(name), INSIDE / workspace.relative(Path(name))
    # An image often keeps its application, and so its keys and other workspaces, in /usr/src.
    outside = (*workspace.own, workspace.shared_root, Path.home().resolve())
    shown = {path for path in outside if Path("/usr") in path.parents and str(path) not in BINS}
    yield from ((path, path) for path in shown if not shown.intersection(path.parents))
