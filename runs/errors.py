"""What the engine refuses, and why. Each class maps to one HTTP status."""

from stepwell.errors import StepwellError


class NotFound(StepwellError):
    """The owner has no such assistant, thread, run, checkpoint or cron."""


class Conflict(StepwellError):
    """The id is taken, or the thread is busy."""


class Invalid(StepwellError):
    """The request can never succeed as it is written."""


class TooMany(StepwellError):
    """The owner's queue of runs is full."""


class Unavailable(StepwellError):
    """The database is full or out of reach, or this process is stopping. Try again later."""


class Disconnected(Unavailable):
    """The database server is out of reach. A run waits for it rather than failing."""
