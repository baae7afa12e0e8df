"""The rules of the source's shape that no linter holds."""

import ast
import re
from collections import Counter, defaultdict
from pathlib import Path

from stepwell.settings import load_settings
from stepwell.tools.toolbox import load_toolbox

ROOT = Path(__file__).parents[1]
FOLDERS = ("api", "cli", "core", "graphs", "nodes", "runs", "tools")
GENERAL = ("core/", "graphs/", "nodes/", "runs/", "tools/contract.py", "tools/toolbox.py")
MOST_LOOSE_MODULES = 15

SOURCE = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
}
SYNTAX = [(path, node) for path, text in SOURCE.items() for node in ast.walk(ast.parse(text))]


def texts_in_code():
    """Each string that is no docstring, with its file."""
    docstrings = {node.value for _, node in SYNTAX if isinstance(node, ast.Expr)}
    constants = ((path, node) for path, node in SYNTAX if isinstance(node, ast.Constant))
    return [(p, n.value) for p, n in constants if isinstance(n.value, str) and n not in docstrings]


async def test_general_code_names_no_built_in_tool():
    toolbox = await load_toolbox(load_settings())
    names = [*(tool.name for tool in toolbox.tools), *toolbox.withheld]
    assert "calculate" in names
    # A name that is an ordinary word may stand in a comment or name a method, but in no string.
    spelt = (rf"\b{name}\b" if "_" in name else f"[\"'`]{name}[\"'`]" for name in names)
    anywhere, in_strings = "|".join(spelt), rf"\b(?:{'|'.join(names)})\b"
    found = {
        (path, name.strip("\"'`"))
        for pattern, texts in ((anywhere, SOURCE.items()), (in_strings, texts_in_code()))
        for path, text in texts
        if path.startswith(GENERAL)
        for name in re.findall(pattern, text)
    }
    # The engine keeps crons, and the protocol gives them a field of that name.
    assert found - {(path, "schedule") for path in SOURCE if path.startswith("runs/")} == set()


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in SYNTAX:
        if isinstance(node, ast.ClassDef):
            homes[node.name].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def imported_by(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def importers_of_private_names(library):
    private = re.compile(rf"{library}.*\._(?!_)")
    return {path for path, node in SYNTAX if any(map(private.match, imported_by(node)))}


def test_one_file_imports_the_private_names_of_langgraph():
    assert importers_of_private_names("langgraph") == {"core/langgraph_internals.py"}


def test_no_file_imports_a_private_name_of_langchain():
    assert importers_of_private_names("langchain") == set()


def test_no_folder_has_too_many_loose_modules():
    sizes = Counter(Path(path).parent for path in SOURCE if not path.endswith("__init__.py"))
    assert {folder: size for folder, size in sizes.items() if size > MOST_LOOSE_MODULES} == {}
