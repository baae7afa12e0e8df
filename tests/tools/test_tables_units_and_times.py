"""Figures with units, months and clock times are computed and ordered by what they mean."""

from xml.etree import ElementTree

import pytest

from stepwell.errors import ToolError
from tests.tools.conftest import use


@pytest.fixture
def query(workspace):
    async def query(cells, sql, end=""):
        rows = "".join(f'r{n},"{cell}"\n' for n, cell in enumerate(cells.split("|")))
        (workspace / "t.csv").write_text(f"k,v\n{rows}{end}", "utf-8")
        return await use("query_data", sql=sql)

    return query


@pytest.mark.parametrize(
    ("cells", "end", "most", "total", "note"),
    [
        ("9.5万|12万|100万", "", 1_000_000, 1_215_000, "full numbers"),
        ("1.2万|3000|9000", "合计,2.4万", 12_000, 24_000, "as totals"),
        ("3亿元|-2千万元", "", 300_000_000, 280_000_000, "full numbers"),
        ("$900K|$1.2M|($85K)", "", 1_200_000, 2_015_000, "full numbers"),
        ("$5m|$12m", "", 12_000_000, 17_000_000, "full numbers"),
        ("5 kg|12kg|N/A|100 kg", "Total,117 kg", 100, 117, "in kg"),
        ("1 day|10 days|2 days", "", 10, 13, "in days"),
    ],
)
async def test_a_scale_or_one_unit_gives_numbers(query, cells, end, most, total, note):
    result = await query(cells, "SELECT max(v), sum(v) FROM t", end)
    assert result["rows"] == [[most, total]]
    assert note in result["note"]


@pytest.mark.parametrize(
    ("cells", "cure", "total"),
    [
        ("5 kg|500 g", "number_in(v) * if(unit_in(v) = 'kg', 1000, 1)", 5500),
        ("1.2K|3000|9000", "scaled_number(v)", 13_200),
        ("900K|1.2M", "scaled_number(v)", 2_100_000),
        ("5 crates|12 crates", "number_in(v)", 17),
    ],
)
async def test_other_suffixes_name_a_cure_that_works(query, cells, cure, total):
    with pytest.raises(ToolError, match=cure.partition("(")[0]):
        await query(cells, "SELECT sum(v) FROM t")
    assert (await query(cells, f"SELECT sum({cure}) FROM t"))["rows"] == [[total]]


async def test_mixed_units_are_not_ranked_or_added_across_files(query, workspace):
    for sql in ("max(v) FROM t", "v FROM t ORDER BY 1", "v AS w FROM t ORDER BY w"):
        with pytest.raises(ToolError, match="mixes the units g, kg"):
            await query("5 kg|500 g", f"SELECT {sql}")
    (workspace / "u.csv").write_text("k,v\na,500 g\n")
    with pytest.raises(ToolError, match="different units"):
        await query("5 kg", "SELECT sum(v) FROM '*.csv'")


@pytest.mark.parametrize(
    "cells",
    [
        "Dec 2026|Feb 2027|April 2027",
        "2027年1月|2027年2月|2027年10月",
        "Q4 2026|Q1 2027|Q2 2027",
        "1月|2月|12月",
        "Jan|Sept|Dec",
        "Jan 5|Feb 29|Apr 1",
        "Monday|Thurs|Friday",
        "周二|星期三|周日",
        "9:30|10:15|13:00",
        "12:05 AM|9:30 AM|1:00 PM",
        "85K|900K|1.2M",
        "3B|12A|12B",
        "1号|2号|10号",
        "2G|4G|5G",
    ],
)
async def test_text_keeps_its_spelling_and_takes_its_true_order(query, cells):
    a, b, c = cells.split("|")
    mixed = f"{b}|{c}|{a}"
    assert (await query(mixed, "SELECT v FROM t GROUP BY v ORDER BY 1"))["rows"] == [[a], [b], [c]]
    tests = (f"= '{b}'", "= 'x'", f"LIKE '{a}%'", f"> '{a}'", f"BETWEEN '{a}' AND '{b}'")
    counts = ", ".join(f"count(*) FILTER (v {test})" for test in tests)
    result = await query(mixed, f"SELECT min(v), max(v), {counts} FROM t")
    assert result["rows"] == [[a, c, 1, 0, 1, 2, 2]]


async def test_odd_cells_among_times_are_not_the_latest_and_not_compared(query):
    cells = "9:30|TBD|13:00|N/A|10:15"
    assert (await query(cells, "SELECT max(v) FROM t"))["rows"] == [["13:00"]]
    with pytest.raises(ToolError, match="TBD cannot be put in order"):
        await query(cells, "SELECT k FROM t WHERE v > '10:00'")
    result = await query(cells, "SELECT k FROM t WHERE v <> 'TBD' AND v > '10:00'")
    assert result["rows"] == [["r2"], ["r4"]]


async def test_a_filter_goes_by_the_column_where_an_alias_has_its_name(query):
    result = await query("Jan 2027|Apr 2027", "SELECT upper(v) AS v FROM t WHERE v >= 'Feb 2027'")
    assert result["rows"] == [["APR 2027"]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT v FROM t UNION SELECT m FROM u ORDER BY 1",
        "SELECT coalesce(v, m) AS month FROM t FULL JOIN u ON v = m ORDER BY month",
        "SELECT v FROM t FULL JOIN (SELECT m AS v FROM u) USING (v) ORDER BY v",
    ],
)
async def test_months_keep_their_order_where_two_files_meet(query, workspace, sql):
    (workspace / "u.csv").write_text("m,n\nFeb 2027,3\nApr 2027,1\n")
    result = await query("Apr 2027|Jan 2027", sql)
    assert result["rows"] == [["Jan 2027"], ["Feb 2027"], ["Apr 2027"]]


async def test_months_of_several_files_are_drawn_in_order(workspace):
    (workspace / "a.csv").write_text("m,n\nApr 2027,1\nJan 2027,2\n")
    (workspace / "b.csv").write_text("m,n\nFeb 2027,3\n")
    await use("draw_chart", sql="FROM '*.csv' ORDER BY m", kind="line", path="c.svg")
    texts = [e.text for e in ElementTree.parse(workspace / "c.svg").iterfind(".//{*}text")]
    assert texts[:3] == ["Jan 2027", "Feb 2027", "Apr 2027"]


@pytest.mark.parametrize("row", [",-,$", "-,pcs,USD"])
async def test_a_row_of_units_may_have_dashes(workspace, row):
    (workspace / "t.csv").write_text(f"who,n,cost\n{row}\nx,3,\ny,4,2.5\n")
    result = await use("query_data", sql="SELECT count(*), sum(cost) FROM t")
    assert result["rows"] == [[2, 2.5]]
    assert "row of units" in result["note"]


async def test_a_time_with_no_offset_among_others_is_named(query):
    result = await query("2027-01-01T08:00:00+08:00|2027-01-01 09:00", "SELECT v FROM t")
    assert result["rows"] == [["2027-01-01 00:00:00+00"], ["2027-01-01 09:00:00+00"]]
    assert "no offset, such as 2027-01-01 09:00, are taken as UTC" in result["note"]
