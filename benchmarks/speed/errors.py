class Failure(Exception):
    """A server, or the set-up for one, did not do what was asked."""


def describe(error):
    """One line for the report."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:400]
