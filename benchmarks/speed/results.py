"""The figures of each section, kept in one JSON file from one use of the command to the next."""

import contextlib
import dataclasses
import json
import platform
import re
import statistics
import sys
from datetime import date
from pathlib import Path

import psutil

from benchmarks.speed.errors import describe


class Sheet:
    """One section's results: `samples[subject][measure]` holds a figure for each round."""

    def __init__(self, name, samples=None, failures=None, conditions=None):
        self.name = name
        self.samples = samples or {}
        self.failures = failures or {}
        self.conditions = conditions or {}

    def add(self, subject, figures):
        for measure, value in figures.items():
            self.samples.setdefault(subject, {}).setdefault(measure, []).append(round(value, 4))

    def figure(self, subject, measure, summary=statistics.median):
        values = self.samples.get(subject, {}).get(measure)
        return summary(values) if values else None

    @contextlib.contextmanager
    def attempt(self, subject, step, on_failure=lambda: None):
        """Note a failure and go on."""
        try:
            yield
        except Exception as error:
            self.failures.setdefault(subject, {})[step] = reason = describe(error)
            print(f"{self.name}: {subject} failed at {step}: {reason}", file=sys.stderr)
            on_failure()

    def note_conditions(self, sizes):
        self.conditions = {
            "date": str(date.today()),
            "machine": _machine(),
            "sizes": dataclasses.asdict(sizes),
            "busy_percent": psutil.cpu_percent(0.3),
        }


class Results:
    def __init__(self, path):
        self._path = path
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        self.versions = stored.get("versions", {})
        self.sheets = {name: Sheet(**sheet) for name, sheet in stored.get("sheets", {}).items()}

    def merge(self, sheet, versions):
        """Servers that were left out this time keep their figures, if the work was the same."""
        earlier = self.sheets.get(sheet.name)
        if earlier and all(
            earlier.conditions[k] == sheet.conditions[k] for k in ("machine", "sizes")
        ):
            measured = sheet.samples.keys() | sheet.failures.keys()
            for field in ("samples", "failures"):
                kept = {k: v for k, v in getattr(earlier, field).items() if k not in measured}
                getattr(sheet, field).update(kept)
                if kept:
                    busy = (each.conditions["busy_percent"] for each in (sheet, earlier))
                    sheet.conditions["busy_percent"] = max(busy)
        self.sheets[sheet.name] = sheet
        self.versions |= versions
        stored = {"versions": self.versions, "sheets": {n: vars(s) for n, s in self.sheets.items()}}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")
        draft.replace(self._path)


def _machine():
    processor = platform.machine()
    with contextlib.suppress(OSError):
        listing = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        processor = next(iter(re.findall(r"model name\s*: (.+)", listing)), processor)
    memory = psutil.virtual_memory().total / 2**30
    return f"{psutil.cpu_count()} cores of {processor}, {memory:.0f} GB, {platform.system()}"
