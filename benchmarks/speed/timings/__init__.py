"""How long each command, route and tool takes, on small and on large input."""

from benchmarks.speed.tables import growth

ENDS = ("small", "large")


def table(sheet):
    measures = sheet.samples.get("stepwell", {})
    names = dict.fromkeys(measure.rpartition("_")[0] for measure in measures)
    return growth(sheet, ["Small (ms)", "Large (ms)"], [(name, name, None) for name in names])


async def record(sheet, name, end, timing):
    """Await one entry's time. Its failure costs no other entry."""
    with sheet.attempt("stepwell", f"{name} ({end})"):
        sheet.add("stepwell", {f"{name}_{end}": await timing})
