"""Measures Stepwell side by side with other servers, and prints the method, tables and a chart.

Each section is saved when it ends, in place of its earlier results. A server that is left out keeps
its figures if the sizes and the machine are the same. One that fails is named under the table, and
the exit code is 1 only if that was Stepwell.
"""

import argparse
import asyncio
import dataclasses
import resource
import signal
import sys
import time
from pathlib import Path

import platformdirs
import uvloop

from benchmarks.speed import chart, report
from benchmarks.speed.environments import PEERS, ROOT, Environments
from benchmarks.speed.errors import Failure, describe
from benchmarks.speed.lab import Lab
from benchmarks.speed.load import together
from benchmarks.speed.report import SECTIONS, UNTIMED
from benchmarks.speed.results import Results, Sheet
from benchmarks.speed.servers import at_every_size, is_ours
from benchmarks.speed.sizes import TINY, Sizes

SERVERS = (*at_every_size(["stepwell", *PEERS]), "floor", "markitdown")


def parse(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add, cache = parser.add_argument, platformdirs.user_cache_path("stepwell-speed")
    add("sections", nargs="*", metavar="SECTION", help=f"default: {', '.join(SECTIONS)}")
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS, help="only these")
    add("--set", action="append", default=[], type=_size, metavar="NAME=VALUE", help="see sizes.py")
    add("--tiny", action="store_true", help="only show that everything works")
    add("--python", default="3.12", help="the servers' Python: a version or a path")
    add("--here", action="store_true", help="use this environment's Stepwell and Python")
    add("--cache", type=Path, default=cache, help="for the environments (%(default)s)")
    add("--results", type=Path, default=cache / "results.json", help="merged with, and written")
    add("--report", action="store_true", help="measure nothing, and print the stored results")
    page = ROOT / "docs" / "benchmarks.md"
    rewrite = "rewrite the manual's headline figures from all the stored results"
    add("--write-docs", nargs="?", type=Path, const=page, metavar="PAGE", help=rewrite)
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"{unknown[0]} is not a section: choose from {', '.join(SECTIONS)}")
    options.sections = [name for name in SECTIONS if name in (options.sections or SECTIONS)]
    options.sizes = dataclasses.replace(TINY if options.tiny else Sizes(), **dict(options.set))
    return options


def _size(text):
    name, _, value = text.partition("=")
    kinds = {field.name: field.type for field in dataclasses.fields(Sizes)}
    if name not in kinds:
        raise argparse.ArgumentTypeError(f"{name} is not a size: choose from {', '.join(kinds)}")
    try:
        if (size := kinds[name](value)) > 0:
            return name, size
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{name} takes a positive {kinds[name].__name__}")


async def measure(options, results):
    """Returns the new sheets. Each is saved as soon as its section ends."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    environments = Environments(options.cache.absolute(), None if options.here else options.python)
    await environments.python_of("stepwell")
    sheets = {name: Sheet(name) for name in options.sections}
    async with Lab(options.sizes, environments, options.servers, results) as lab:

        async def fill(sheet):
            started = time.monotonic()
            with sheet.attempt("stepwell", "set-up"):
                await SECTIONS[sheet.name].measure(lab, sheet)
            results.merge(sheet, environments.versions)
            print(f"{sheet.name}: done in {time.monotonic() - started:.0f} s", file=sys.stderr)

        untimed = [sheet for name, sheet in sheets.items() if name in UNTIMED]
        for group in [*([sheet] for sheet in sheets.values() if sheet not in untimed), untimed]:
            for sheet in group:
                sheet.note_conditions(options.sizes)
            await together(map(fill, group))
    return sheets.values()


def _allow_many_connections():
    """The servers inherit this."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def main(arguments=None):
    """Returns 1 if Stepwell failed anywhere. A missed goal or a peer's failure is only a result."""
    options = parse(arguments)
    results, sheets = Results(options.results), []
    try:
        if not options.report:
            _allow_many_connections()
            sheets = uvloop.run(measure(options, results))
        if not results.sheets.keys() & set(options.sections):
            raise Failure(f"{options.results} holds no such results")
        print(report.tables(results, options.sections), end="\n\n")
        print(chart.in_text(report.panels(results, options.sections)))
        if options.write_docs:
            report.write_page(results, options.write_docs)
    except (Failure, OSError) as error:
        sys.exit(f"The benchmark stopped: {describe(error)}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit(f"Stopped. The sections that were finished are in {options.results}.")
    return int(any(is_ours(name) for sheet in sheets for name in sheet.failures))


if __name__ == "__main__":
    sys.exit(main())
