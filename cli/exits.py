"""Exit codes, and the one sentence that stands for each failure."""

import errno
import os
from enum import IntEnum

import typer

from stepwell.cli.terminal import one_line, tell
from stepwell.errors import InputError, SettingsError, StepwellError


class ExitCode(IntEnum):
    ANSWERED = 0
    FAILED = 1
    BAD_USAGE = 2
    STOPPED_SHORT = 3
    INTERRUPTED = 130


class UsageError(StepwellError):
    """The command was given something that it cannot work with."""


def report(error: Exception) -> ExitCode:
    """Tell the user about an error in one line, and return the code to exit with."""
    sentence, code = explain(error)
    tell(f"Error: {one_line(sentence)}", "red")
    return code


def explain(error: Exception) -> tuple[str, ExitCode]:
    """Return what to tell the user about an error, and the code to exit with."""
    match error:
        case ExceptionGroup():
            return explain(error.exceptions[0])
        case InputError() | SettingsError() | UsageError():
            return str(error), ExitCode.BAD_USAGE
        case StepwellError():
            return str(error), ExitCode.FAILED
        case typer.TyperException():
            return _explain_usage(error), ExitCode.BAD_USAGE
        case OSError(filename=str() | os.PathLike() as path):
            cure = "check the path and its permissions"
            return f"Cannot use {path} ({error.strerror}): {cure}.", ExitCode.FAILED
        case OSError(errno=errno.ENOSPC):
            return "The disk is full: make room, and try again.", ExitCode.FAILED
        case _:
            cure = "run `stepwell doctor`, or put --debug before the command to see where"
            cause = without_keys(str(error))
            return f"Unexpected {type(error).__name__} ({cause}): {cure}.", ExitCode.FAILED


def _explain_usage(error: typer.TyperException) -> str:
    command = getattr(getattr(error, "ctx", None), "command_path", "stepwell")
    cause = error.format_message().rstrip(".")
    if getattr(error, "option_name", None) == "--debug":
        return "--debug goes before the command: `stepwell --debug COMMAND`."
    if cause.endswith("?"):
        return cause
    if cause.startswith("No such command"):
        return f'{cause}; see `{command} --help`, or ask with `stepwell ask "QUESTION"`.'
    return f"{cause}; see `{command} --help`."


def without_keys(text: str) -> str:
    """Redact text that another library wrote."""
    from stepwell.settings import load_settings

    try:
        return load_settings().redact(text)
    except (SettingsError, OSError, ValueError):
        return text
