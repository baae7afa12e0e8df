"""`stepwell mcp`: the graphs as tools, for an MCP host that starts this process."""

import signal

from stepwell.cli.commands.options import Config
from stepwell.errors import SettingsError


def mcp(
    config: Config = None,
) -> None:
    """Serve the graphs as MCP tools on standard input and output."""
    try:
        from stepwell.api.protocols.mcp.transports import serve_stdio
    except ImportError as error:
        raise SettingsError(f'MCP needs an extra ({error}): pip install "stepwell[mcp]".') from None
    import asyncio

    from stepwell.runs.catalog import load_graphs, read_config
    from stepwell.runs.engine import Engine
    from stepwell.runs.logs import configure_logging
    from stepwell.settings import load_settings

    graph_config = None if config is None else read_config(config)
    settings = load_settings()
    configure_logging(settings)
    # A host stops the server by closing its input. That read cannot be cancelled, so with
    # Python's own handler Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    folder = graph_config.project if graph_config else None
    asyncio.run(
        serve_stdio(
            lambda: Engine(settings, load_graphs(settings, graph_config), "command", folder=folder)
        )
    )
