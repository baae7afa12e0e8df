"""The command line: commands and terminal output, with no run logic."""

import sys


def main() -> None:
    """Run the `stepwell` command and exit with its code."""
    # Imported here because `app` imports every module of this package.
    from stepwell.cli.app import run

    sys.exit(run(sys.argv[1:]))
