"""`draw_chart`."""

from xml.etree import ElementTree

import pytest

from stepwell.errors import ToolError
from tests.tools.conftest import use

LABELS = ["华南", "<script>&$x$", "华北"]


@pytest.fixture(autouse=True)
def sales(workspace):
    rows = "".join(f"{label},{n + 1},{9 - n}\n" for n, label in enumerate(LABELS))
    (workspace / "s.csv").write_text("地区,a.b[0],it's\n" + rows, "utf-8")


async def texts_of(workspace, sql, kind):
    await use("draw_chart", sql=sql, kind=kind, path="out/c.svg")
    picture = ElementTree.parse(workspace / "out/c.svg")
    assert not picture.findall(".//{*}script")
    return [element.text for element in picture.iterfind(".//{*}text")]


@pytest.mark.parametrize("kind", ["bar", "line", "scatter"])
async def test_labels_are_intact_and_in_the_order_of_the_query(workspace, kind):
    texts = await texts_of(workspace, "FROM 's.csv'", kind)
    assert [text for text in texts if text in LABELS] == LABELS
    assert {"地区", "a.b[0]", "it's"} <= set(texts)


async def test_a_pie_shows_shares(workspace):
    texts = await texts_of(workspace, "SELECT #1, #2 FROM 's.csv'", "pie")
    assert texts[:3] == ["华南 (16.7%)", "<script>&$x$ (33.3%)", "华北 (50.0%)"]


async def test_figures_in_no_file_may_come_as_pairs(workspace):
    texts = await texts_of(workspace, "SELECT 'tea', 1, 'milk', 3", "pie")
    assert texts[:2] == ["tea (25.0%)", "milk (75.0%)"]


async def test_a_column_of_words_names_the_series(workspace):
    sql = (
        "SELECT DATE '2027-01-01' + range::INT, 地区, #2 * range FROM 's.csv', range(9) ORDER BY 1"
    )
    assert {*LABELS, "2027-01-03"} <= set(await texts_of(workspace, sql, "line"))


@pytest.mark.parametrize(
    ("sql", "kind", "path", "words"),
    [
        ("SELECT 地区, 'x' FROM 's.csv'", "bar", "c.svg", "columns of numbers.*地区 VARCHAR"),
        ("FROM 's.csv' WHERE false", "bar", "c.svg", "no numbers"),
        ("SELECT range, 1 FROM range(400)", "bar", "c.svg", "at most 300 values"),
        ("SELECT 'a', 1 FROM range(2)", "bar", "c.svg", "GROUP BY"),
        ("SELECT 'a', -1", "pie", "c.svg", "below zero"),
        ("FROM 's.csv'", "bar", "c.png", "c.svg"),
        ("FROM 's.csv'", "bar", "../c.svg", "outside the workspace"),
    ],
)
async def test_what_cannot_be_drawn_says_why(workspace, sql, kind, path, words):
    with pytest.raises(ToolError, match=words):
        await use("draw_chart", sql=sql, kind=kind, path=path)
    assert [path.name for path in workspace.iterdir()] == ["s.csv"]
