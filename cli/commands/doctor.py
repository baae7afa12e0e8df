"""The `doctor` command."""

from stepwell import __version__
from stepwell.cli.exits import ExitCode, explain
from stepwell.cli.terminal import one_line, write


def doctor() -> ExitCode:
    """Check the model, tools, database and workspace."""
    from stepwell.cli.commands.checks import CHECKS, Finding
    from stepwell.cli.loop import open_runner
    from stepwell.settings import load_settings

    settings = load_settings()
    worst = ExitCode.ANSWERED
    write(f"Stepwell {__version__}")
    with open_runner() as runner:
        for name, check in CHECKS.items():
            try:
                findings = runner.run(check(settings))
            except Exception as error:
                sentence, code = explain(error)
                findings, worst = [Finding("FAIL", sentence)], max(worst, code)
            for verdict, text in findings:
                write(f"{verdict:<5} {name:<10} {one_line(settings.redact(text))}")
    return worst
