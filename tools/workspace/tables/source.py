"""What the parent and the child tell each other about a table."""

from dataclasses import dataclass, field
from pathlib import Path

TEXT_ENDINGS = ("csv", "tsv", "tab", "psv")
ENDINGS = (
    *TEXT_ENDINGS, "xlsx", "xlsm", "xlsb", "xls", "ods", "json", "jsonl", "ndjson", "parquet",
)  # fmt: skip


@dataclass(frozen=True)
class TableRef:
    """A table as the query names it."""

    names: tuple[str, ...]
    options: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TableFile:
    """A checked file of the workspace, and how to read it."""

    name: str
    copy: Path
    """The child opens only this, and may write beside it."""
    options: dict[str, str]
    country: str

    @property
    def label(self) -> str:
        return f"{self.name}#{sheet}" if (sheet := self.options.get("sheet")) else self.name

    def flag(self, option: str) -> bool | None:
        value = self.options.get(option)
        return None if value is None else value.lower() in ("true", "t", "1")

    def read_with(self, option: str) -> str:
        """What a query says to set an option."""
        return f"read_csv({literal(self.label)}, {option})"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
