"""Runs the cases that have no result yet, and prints the report."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks.evaluation import public, results, tasks
from benchmarks.evaluation.contenders import CONTENDERS, connection
from stepwell.errors import SettingsError, StepwellError
from stepwell.settings import load_settings

SETS = ("tuning", "held-out", "public")


def parse(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("--agent", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--set", nargs="+", choices=SETS, help="default: all that can run")
    parser.add_argument("--case", nargs="+", metavar="ID", help="only these cases")
    parser.add_argument("--data", type=Path, help="the folder with bfcl/ and acebench_zh/")
    parser.add_argument("--results", type=Path, default=Path("evaluation.jsonl"))
    parser.add_argument("--again", action="store_true", help="also run cases that have a result")
    parser.add_argument("--report", action="store_true", help="run nothing")
    options = parser.parse_args(arguments)
    options.set = options.set or [name for name in SETS if options.data or name != "public"]
    if "public" in options.set and not (options.data or options.report):
        parser.error("the public cases need --data")
    return options


def select(options):
    """The chosen (set, case) pairs."""
    chosen = [
        (name, case)
        for name in options.set
        for case in (
            public.draw_cases(options.data) if name == "public" else tasks.read_tasks(name)
        )
        if not options.case or case.id in options.case
    ]
    if unknown := set(options.case or ()) - {case.id for _, case in chosen}:
        raise SettingsError(f"The chosen sets have no case {', '.join(sorted(unknown))}.")
    return chosen


async def evaluate(options):
    chosen, settings = select(options), load_settings()
    model = connection(settings)[2]
    earlier = {} if options.again else results.read(options.results)
    # One agent at a time, so that a local engine keeps that agent's prompt cached.
    for agent in options.agent:
        for name, case in chosen:
            record = {"model": model, "agent": agent, "set": name, "id": case.id}
            # A crash may have been the server's fault, so that case gets another try.
            if (last := earlier.get(results.key(record))) and "error" not in last:
                continue
            record |= await run_case(case, CONTENDERS[agent](settings))
            results.append(options.results, record)
            verdict = record.get("error") or ("passed" if record["passed"] else "FAILED")
            print(f"{agent} {case.id}: {verdict} ({record['seconds']} s)", file=sys.stderr)


async def run_case(case, contender):
    try:
        outcome = await case.run(contender)
    except SettingsError:
        raise
    except Exception as error:
        reason = contender.settings.redact(f"{type(error).__name__}: {error}")
        outcome = {"passed": False, "error": reason}
    meter = contender.meter
    return (
        outcome | meter.usage | {"seconds": round(meter.seconds, 1), "transcript": meter.transcript}
    )


def main(arguments=None):
    options = parse(arguments)
    try:
        if not options.report:
            asyncio.run(evaluate(options))
    except StepwellError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
    records = results.read(options.results).values()
    print(results.report(records))


if __name__ == "__main__":
    main()
