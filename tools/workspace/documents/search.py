"""`search_files`: a phrase in every file under a folder, and what could not be searched."""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from stepwell.errors import ToolError
from stepwell.settings import Settings
from stepwell.text import storable
from stepwell.tools.contract import Result
from stepwell.tools.shapes import size_of
from stepwell.tools.workspace.documents.document import Document
from stepwell.tools.workspace.documents.matching import Phrase, searchable
from stepwell.tools.workspace.documents.shelf import Entry, Shelf
from stepwell.tools.workspace.folder import Workspace

BEFORE_CHARS, AFTER_CHARS = 80, 160
MOST_PASSAGES = 60
NAMES_PER_REASON = 10
LATE = "not reached in time: search again to go on"


class FileSearch:
    def __init__(self, settings: Settings, workspace: Workspace, country: str) -> None:
        self._workspace, self._country = workspace, country
        self._shelf = Shelf(settings, workspace.root)
        self._chars = settings.tool_result_chars
        # The last file that is begun may take up to half of a tool's time.
        self._deadline = time.monotonic() + settings.tool_timeout_seconds * 0.4
        self._unread: defaultdict[str, list[str]] = defaultdict(list)
        self._searched = 0

    def run(self, query: str, path: str) -> Result:
        if not (phrase := Phrase(query)).squeezed:
            raise ToolError("Give the words to look for.")
        words = [Phrase(word) for word in sorted(query.split(), key=len, reverse=True)]
        exact: dict[str, list[Result]] = {}
        loose: dict[str, list[Result]] = {}
        for name, entry in self._entries(path):
            # One more than can be shown, so that the result knows that it was cut.
            most = max(MOST_PASSAGES + 1 - len(exact), 1)
            if phrase.squeezed in entry.squeezed and (found := _find(entry, [phrase], most)):
                exact[name] = found
            elif not exact and words[1:] and all(w.squeezed in entry.squeezed for w in words):
                loose[name] = _find(entry, [word for word in words if word.squeezed], 3)
        self._shelf.tidy()
        if exact or not (loose := {name: found for name, found in loose.items() if found}):
            return self._report(exact, [])
        return self._report(loose, ["No file has this exact phrase. These have all of its words."])

    def _entries(self, path: str) -> Iterator[tuple[str, Entry]]:
        start = self._workspace.locate(path)
        if not start.exists() and start != self._workspace.root:
            raise ToolError(f"There is no file or folder named {path}.")
        files = [start] if start.is_file() else list(self._files(start))
        if start == self._workspace.root:
            self._shelf.keep_only(files)
        for real in files:
            try:
                if time.monotonic() > self._deadline:
                    raise ToolError(LATE)
                entry = self._shelf.entry(real, self._country)
                if entry.label.fault:
                    raise ToolError(entry.label.fault)
            except (ToolError, OSError) as error:
                self._pass_over(real, getattr(error, "strerror", None) or str(error))
                continue
            if entry.label.gaps:
                self._pass_over(real, f"in part, {entry.label.gaps}")
            self._searched += 1
            yield self._name(real), entry

    def _files(self, folder: Path) -> Iterator[Path]:
        for real, entry in self._workspace.visible(folder):
            if entry.is_file(follow_symlinks=False):
                yield Path(real)
            elif not entry.is_dir(follow_symlinks=False):
                self._pass_over(Path(real), "is a link or a special file")
            elif not os.access(real, os.R_OK | os.X_OK):
                self._pass_over(Path(real), "Permission denied")

    def _name(self, real: Path) -> str:
        return storable(str(self._workspace.relative(real)))

    def _pass_over(self, real: Path, reason: str) -> None:
        self._unread[reason.rstrip(".")].append(self._name(real))

    def _report(self, found: dict[str, list[Result]], notes: list[str]) -> Result:
        facts: Result = {"files_searched": self._searched, "files_matching": len(found)}
        facts |= self._unread_facts() if self._unread else {"files_not_read": 0}
        room = self._chars - size_of(facts) - size_of(notes) - 150
        # Every file's first passage comes before any file's second.
        shown: dict[str, list[Result]] = {}
        ranked = [(rank, name) for name, hits in found.items() for rank in range(len(hits))]
        for rank, name in sorted(ranked, key=lambda each: each[0])[:MOST_PASSAGES]:
            match = {"path": name} | found[name][rank]
            if (room := room - size_of(match) - 2) < 0:
                break
            shown.setdefault(name, []).append(match)
        for name in shown:
            self._workspace.note_read(self._workspace.root / name)
        matches = [match for each in shown.values() for match in each]
        if len(matches) < sum(map(len, found.values())):
            notes.append("There are more matches: narrow the query or the path.")
            facts["cut"] = True
        if LATE in self._unread:
            facts["cut"] = True
        if not found:
            notes.append("No file has this very phrase. One key word of it may be found.")
        return facts | ({"note": " ".join(notes)} if notes else {}) | {"matches": matches}

    def _unread_facts(self) -> Result:
        groups = [
            {"reason": reason, "count": len(names), "files": names[:NAMES_PER_REASON]}
            for reason, names in sorted(self._unread.items(), key=lambda each: each[0] != LATE)
        ]
        while size_of(groups) > self._chars / 3:
            groups.pop()
        return {"files_not_read": sum(map(len, self._unread.values())), "not_read": groups}


def _find(entry: Entry, phrases: list[Phrase], most: int) -> list[Result]:
    """The passages with the first phrase, if the document has them all."""
    document = entry.document()
    text = searchable(document)
    if any(next(phrase.offsets_in(text), None) is None for phrase in phrases[1:]):
        return []
    return list(itertools.islice(_passages(document, text, phrases[0]), most))


def _passages(document: Document, text: str, phrase: Phrase) -> Iterator[Result]:
    shown_to = 0
    for offset in phrase.offsets_in(text):
        if offset < shown_to:
            continue
        line_start = text.rfind("\n", 0, offset) + 1
        start, end = max(offset - BEFORE_CHARS, 0), offset + AFTER_CHARS + len(phrase.squeezed)
        place = document.place_at(offset)
        if document.kind == "text":
            place = "line {}".format(text.count("\n", 0, offset) + 1)
        elif document.sheets:
            start = max(start, line_start)
            end = min([end, *(at for at, _ in document.places if at > offset)])
            if (row := text[line_start : line_start + 9].partition(":")[0]).isdecimal():
                place += f", row {row}"
        line_end = text.find("\n", offset, end)
        shown_to = offset + AFTER_CHARS // 2 if line_end < 0 else line_end
        if start and not text[start - 1].isspace():  # Begin with a whole word, if there is one.
            start = next((at for at in range(start, offset) if text[at].isspace()), start)
        lines = (" ".join(line.split()) for line in text[start:end].split("\n"))
        passage = storable((" " if document.kind == "pdf" else "\n").join(filter(None, lines)))
        yield {"place": place or "start", "offset": start, "passage": passage}
