"""Uses each extra's features with its packages hidden, and prints what each use said, as JSON."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import httpx2

PACKAGES = (
    *("agentcp", "apprise", "gguf", "huggingface_hub", "mcp", "mcp_types"),
    *("procrastinate", "psycopg", "psycopg_pool", "vl_convert", "xllamacpp"),
)
QUESTION = {"assistant_id": "agent", "input": {"messages": [{"role": "user", "content": "Draw."}]}}


@contextlib.contextmanager
def captured(settings):
    output = io.StringIO()
    with (
        patch.dict(os.environ, settings),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        yield output


def command(line, **settings):
    from stepwell.cli.app import run

    with captured(settings) as output:
        run(line.split())
    return output.getvalue()


def served(path, field, **settings):
    """The part of the reply that holds the message, and the server's log."""
    from stepwell.api import create_app
    from stepwell.runs.logs import configure_logging
    from tests.support.server import serving

    with captured(settings) as log:
        app = create_app()
        configure_logging(app.state.settings)
        with serving(app) as url:
            reply = httpx2.post(url + path, json=QUESTION, timeout=60).json()
    return (reply[field]["message"] if field == "__error__" else reply[field]) + log.getvalue()


def use_all(nowhere):
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"a": {"url": nowhere}}}))
    database = nowhere.replace("http", "postgresql")
    no_model = {"STEPWELL_MODEL_URL": "", "STEPWELL_MODEL": ""}
    mcp = {"STEPWELL_MCP_CONFIG": "mcp.json"}
    postgres = {"STEPWELL_DATABASE_URL": database}
    notify = {"STEPWELL_NOTIFY": nowhere.replace("http", "json")}
    return {
        "agentcp": [command("agentcp")],
        "charts": [command("doctor"), command("ask Draw."), served("/runs/wait", "answer")],
        "local": [command("ask Hi", **no_model), served("/runs/wait", "__error__", **no_model)],
        "mcp": [command("mcp"), command("ask Hi", **mcp), served("/mcp", "detail")],
        "notify": [command("doctor", **notify), command("serve --port 0", **notify)],
        "postgres": [
            command("serve --port 0", **postgres),
            command(f"database import --graph agent --from {database}"),
        ],
    }


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(PACKAGES))
    sys.stdin = io.TextIOWrapper(io.BytesIO())
    print(json.dumps(use_all(sys.argv[1])))
