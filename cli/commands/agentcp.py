"""`stepwell agentcp`: online on the AgentCP network."""

import contextlib

from stepwell.cli.terminal import tell
from stepwell.errors import SettingsError


def agentcp() -> None:
    """Answer other agents on the AgentCP network."""
    try:
        from stepwell.api.protocols.agentcp.answering import serve
    except ImportError as error:
        raise SettingsError(
            f'AgentCP needs an extra ({error}): pip install "stepwell[agentcp]".'
        ) from None
    from stepwell.cli.loop import open_runner
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    settings = load_settings()
    configure_logging(settings)
    with contextlib.suppress(KeyboardInterrupt), open_runner() as runner:
        runner.run(serve(settings, lambda identity: tell(f"Online as {identity}")))
