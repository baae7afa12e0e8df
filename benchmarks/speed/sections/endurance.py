"""Many runs in a row

Sixteen clients run `agent`, and half of the runs are streamed. One in 25 does the whole task, and
the rest get a five-token answer with no tools.
"""

from benchmarks.speed.load import for_each
from benchmarks.speed.tables import at_most, growth


async def measure(lab, sheet):
    runs = range(lab.sizes.endurance_runs)
    tenth = len(runs) // 10
    with sheet.attempt("stepwell", "runs"):
        async with lab.started("stepwell", "agent") as server:

            async def run(number):
                how = {"plan": "chat", "length": 5} if number % 25 else {"plan": "references"}
                await server.run(stream=number % 2, **how)

            for end, numbers in {"small": runs[:tenth], "large": runs[tenth:]}.items():
                await for_each(numbers, run)
                sheet.add("stepwell", {f"memory_{end}": server.process.megabytes()})


def table(sheet):
    runs = sheet.conditions["sizes"]["endurance_runs"]
    heads = [f"After {count:,} runs" for count in (runs // 10, runs)]
    return growth(sheet, heads, [("memory", "Memory (MB)", at_most(1.1))])
