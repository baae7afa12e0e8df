"""The errors that Stepwell raises on purpose.

Each message is one sentence that names the cause and the cure, so any interface can show it.
"""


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
