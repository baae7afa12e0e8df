"""The errors that Stepwell raises on purpose.

Each message is one sentence that names the cause and the cure, so any interface can show it.
"""

from collections.abc import Callable

from typing_extensions import TypedDict


class Wording(TypedDict):
    """Which sentence was said and what was filled in, so that a client can translate it."""

    code: str
    values: dict[str, str]


class Sentence(str):
    """An English sentence that knows its wording. Make one with `phrase`."""

    wording: Wording


def phrase(code: str, sentence: str, **values: object) -> Sentence:
    """The sentence with the values filled in. The console has the Chinese for each code."""
    texts = {name: str(value) for name, value in values.items()}
    return _worded(sentence.format(**texts), Wording(code=code, values=texts))


def needs_extra(feature: str, extra: str) -> str:
    return f'{feature} needs an extra: pip install "stepwell[{extra}]".'


def redacted(error: BaseException, redact: Callable[[str], str]) -> str:
    """An error's message with keys taken out, which stays a phrase if it was one."""
    said = error.args[0] if error.args else None
    if not isinstance(said, Sentence):
        return redact(str(error))
    values = {name: redact(value) for name, value in said.wording["values"].items()}
    return _worded(redact(str(said)), Wording(code=said.wording["code"], values=values))


def _worded(text: str, wording: Wording) -> Sentence:
    made = Sentence(text)
    made.wording = wording
    return made


class StepwellError(Exception):
    """The base of every deliberate error."""


class SettingsError(StepwellError):
    """A setting or a config file is wrong, so trying again cannot help."""


class InputError(StepwellError):
    """A graph was given something that it cannot work on."""


class ModelError(StepwellError):
    """The model gave no usable reply. The run fails, and its thread stays usable."""


class ToolError(StepwellError):
    """A tool call failed. The model reads the message as the call's result."""


class PassingToolError(ToolError):
    """A tool call failed in a way that may pass: a dropped connection, or a busy service."""
