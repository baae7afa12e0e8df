"""Starting Stepwell as a process of its own."""

import os
import subprocess
import sys

SETTING_PREFIXES = ("STEPWELL_", "DEEPSEEK_", "SERPAPI_", "LANGSMITH_", "LANGCHAIN_")
STAND_INS = [
    f"STEPWELL_{service}_URL"
    for service in ("SERPAPI", "GEOCODING", "WEATHER", "WIKIPEDIA", "FISHBASE")
]


def bare_environment():
    """This process's variables, with no settings but those that keep outside services away."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in STAND_INS or not name.startswith(SETTING_PREFIXES)
    }


def launch(*args, folder, env, python=sys.executable):
    """Start `stepwell ARGS`, with both of its outputs as text on `stdout`."""
    return subprocess.Popen(
        [python, "-m", "stepwell", *args],
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
