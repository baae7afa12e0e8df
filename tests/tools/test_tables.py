"""`query_data`: the SQL that it takes, what it refuses, and the form of its results."""

import json

import duckdb
import pytest

from stepwell.errors import ToolError
from stepwell.scope import current_owner
from tests.support.documents import row, xlsx
from tests.support.model import call
from tests.tools.conftest import parsed, use

SALES = "region,amount\nNorth,1.10\nSouth,2.20\nNorth,0.20\n"


async def query(sql):
    return await use("query_data", sql=sql)


@pytest.fixture(autouse=True)
def files(workspace):
    (workspace / "2027 q1").mkdir()
    (workspace / "old").mkdir()
    for name in ("sales.csv", "销售.csv", "2027 q1/sales.csv", "old/1-a.csv", "old/2-a.csv"):
        (workspace / name).write_text(SALES, "utf-8")
    heads = row(1, "region", "head") + row(2, "North", "Ana") + row(3, "South", "Bo")
    costs = row(1, "amount") + row(2, 3.5)
    (workspace / "book.xlsx").write_bytes(xlsx({"Heads": heads, "Q1 costs": costs, "Q2": costs}))


@pytest.mark.parametrize(
    "table",
    [
        "'sales.csv'",
        '"sales.csv"',
        "`sales.csv`",
        "[sales.csv]",
        "sales.csv",
        "sales",
        "销售.csv AS s",
        "old/1-a.csv",
        "'./2027 q1/sales.csv'",
        "read_csv('sales.csv', header=true, delim=',')",
        'read_csv_auto("sales.csv")',
        "'book.xlsx#q1 costs'",
        "'book.xlsx!Q2'",
        '"book.xlsx".Q2',
        "read_xlsx('book.xlsx', sheet = 'Q2')",
    ],
)
async def test_a_file_is_a_table_however_it_is_written(table):
    result = await query(f"SELECT sum(amount) AS total FROM {table};")
    assert result == {"columns": ["total"], "rows": [[3.5]]}


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (
            "WITH t AS (SELECT region, sum(amount) AS s FROM 'sales.csv' GROUP BY 1)"
            " SELECT head, s FROM t JOIN 'book.xlsx#Heads' USING (region) ORDER BY s DESC -- top",
            [["Bo", 2.2], ["Ana", 1.3]],
        ),
        ("FROM 'sales.csv' SELECT max(sales.amount), min(\"sales.csv\".amount)", [[2.2, 0.2]]),
        ("SELECT sum(amount) FROM 'old/*.csv'", [[7]]),
        ("SELECT count(DISTINCT filename) FROM read_csv(['sales', '销售.csv'], filename=1)", [[2]]),
        ("SELECT column_name FROM (DESCRIBE 'sales.csv')", [["region"], ["amount"]]),
        ("SELECT max FROM (SUMMARIZE 'sales.csv')", [["South"], ["2.20"]]),
        ("PIVOT 'sales.csv' ON region IN ('North') USING sum(amount)", [[1.3]]),
        ("SELECT 'from a.csv', count(*) FROM range(3)", [["from a.csv", 3]]),
        (
            "SELECT 123456789012345678901, 12345678901234567.89, DATE '2027-01-02', NULL, true",
            [[123456789012345678901, "12345678901234567.89", "2027-01-02", None, True]],
        ),
    ],
)
async def test_queries(sql, rows):
    assert (await query(sql))["rows"] == rows


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT price FROM 'sales.csv'", '"price".*"region" VARCHAR, "amount" DECIMAL'),
        ("FROM 'sale.csv'", r"no file named sale.csv. The tables: \['sales.csv', .*book.xlsx"),
        ("FROM 'book.xlsx#Q3'", r"\['Heads', 'Q1 costs', 'Q2'\]"),
        ("SELECT FROM WHERE", "not valid"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("COPY (SELECT 1) TO 'sales.csv'", "one SELECT"),
        ("DELETE FROM 'sales.csv'", "one SELECT"),
        ("SET enable_external_access = true", "one SELECT"),
        ("FROM '../outside.csv'", "outside the workspace"),
        ("FROM '../*.csv'", "outside the workspace"),
        ("FROM 'link.csv'", "outside the workspace"),
        ("FROM read_csv('.env')", "may hold keys"),
        ("FROM read_text('../outside.csv')", "not available"),
        ("FROM query('FROM ''../outside.csv''')", "not available"),
        ("FROM read_csv('../' || 'outside.csv')", "plain values"),
    ],
)
async def test_errors_say_what_to_do(workspace, sql, words):
    (workspace.parent / "outside.csv").write_text(SALES)
    (workspace / ".env").write_text("KEY=1")
    (workspace / "link.csv").symlink_to(workspace.parent / "outside.csv")
    with pytest.raises(ToolError, match=words):
        await query(sql)
    assert (workspace / "sales.csv").read_text() == SALES


async def test_a_name_that_passes_for_a_cte_still_opens_no_file(workspace):
    (outside := workspace.parent / "outside.csv").write_text(SALES)
    with pytest.raises(ToolError, match="disabled"):
        await query(f"""FROM (WITH "{outside}" AS (SELECT 1) SELECT 1), '{outside}'""")


async def test_a_key_sees_only_its_own_tables():
    token = current_owner.set("ana")
    try:
        with pytest.raises(ToolError, match="has no table files"):
            await query("FROM 'sales.csv'")
    finally:
        current_owner.reset(token)


async def test_a_workbook_names_the_sheets_that_were_not_read():
    result = await query("SELECT count(*) FROM 'book.xlsx'")
    assert result["rows"] == [[2]]
    assert "'book.xlsx#Q1 costs'" in result["note"]


@pytest.mark.parametrize(
    "sql",
    [
        "FROM range(10000000000)",
        "SELECT repeat('x', 900) FROM range(100)",
        "SELECT repeat('x', 100000)",
    ],
)
async def test_a_long_result_is_cut_and_says_so(sql):
    result = await query(sql)
    assert result["cut"] and result["rows"]
    assert len(json.dumps(result)) <= 16_000


async def test_an_endless_query_is_ended(monkeypatch):
    monkeypatch.setenv("STEPWELL_TOOL_TIMEOUT_SECONDS", "1")
    with pytest.raises(ToolError, match="The query takes longer than the limit"):
        await query("SELECT sum(range) FROM range(1000000000000)")


async def test_json_and_parquet(workspace):
    records = [
        {"id": "007", "cost": 0.1, "day": "2027年1月2日", "by": {"name": "Ana"}, "n": 2**63},
        {"id": "8", "cost": "0.2", "day": "", "by": {"name": "Bo"}, "n": 1},
    ]
    (workspace / "a.json").write_text(json.dumps(records), "utf-16")
    (workspace / "b.json").write_text(json.dumps({"count": 2, "data": records}))
    (workspace / "c.jsonl").write_text("\n".join(map(json.dumps, records)))
    for name in ("a.json", "b.json", "c.jsonl"):
        sql = f"SELECT min(id), sum(cost), max(day), max(\"by\".name), sum(n) FROM '{name}'"
        assert (await query(sql))["rows"] == [["007", 0.3, "2027-01-02", "Bo", 2**63 + 1]]
    with duckdb.connect() as db:
        db.execute(f"COPY (SELECT '1' AS a, 2.50 AS b) TO '{workspace}/d.parquet'").fetchall()
    assert (await query("FROM 'd.parquet'"))["rows"] == [["1", 2.5]]
    (workspace / "e.json").write_text('[{"a": 1}, {"a": ')
    with pytest.raises(ToolError, match=r"e\.json is not valid JSON"):
        await query("FROM 'e.json'")


async def test_reading_a_big_table_gives_its_shape_and_still_pages(workspace):
    text = "Sales\nid,amount\n" + "".join(f"{n},{n}.5\n" for n in range(3000))
    (workspace / "big.csv").write_text(text)
    first = page = await use("read_file", path="big.csv")
    assert (first["rows"], first["column_types"]) == (3000, "id BIGINT, amount DECIMAL(38,1)")
    assert "query_data" in first["note"] and len(first["content"]) < 3000
    read = page["content"]
    while "next_offset" in page:
        page = await use("read_file", path="big.csv", offset=page["next_offset"])
        read += page["content"]
    assert read == text


async def test_reading_parquet_gives_its_first_rows(workspace):
    with duckdb.connect() as db:
        db.execute(f"COPY (FROM range(50)) TO '{workspace}/d.parquet'").fetchall()
    result = await use("read_file", path="d.parquet")
    assert (result["rows"], result["content"][:2], result["cut"]) == (50, [[0], [1]], True)


async def test_a_turn_names_its_files_and_asks_only_to_overwrite(play):
    sql = "SELECT region, sum(amount) FROM sales.csv GROUP BY 1 ORDER BY 1"
    draw = [call("draw_chart", sql=sql, kind=kind, path="c.svg") for kind in ("bar", "pie")]
    results = await play("Chart the sales.", call("query_data", sql=sql), *draw)
    assert [parsed(result)["rows"] for result in results] == [[["North", 1.3], ["South", 2.2]]] * 3
    assert [request["args"]["kind"] for request in play.asked] == ["pie"]
    assert "sales.csv" in str(play.state["sources"]) and "c.svg" in str(play.state["files"])


async def test_a_filter_that_matches_nothing_is_shown_how_the_values_are_spelt():
    found = await query("SELECT sum(amount) FROM 'sales.csv' WHERE region = 'north'")
    assert found["rows"] == [[None]] and "['North', 'South']" in found["note"]
    with pytest.raises(ToolError, match="'North', 'South'"):
        await query("SELECT cost FROM 'sales.csv'")


async def test_a_keyword_needs_no_space_beside_chinese(workspace):
    (workspace / "a.csv").write_text("店,数\n东OR西,2\n东OR西,3\n南,9\n", "utf-8")
    found = await query("SELECT店, sum(数) FROM 'a.csv' WHERE店 = '东OR西' GROUP BY店")
    assert found["rows"] == [["东OR西", 5]]


async def test_values_that_differ_only_in_case_are_named(workspace):
    (workspace / "a.csv").write_text("kind,cost\nFood,2\nfood ,3\nRent,9\n")
    found = await query("SELECT kind, sum(cost) FROM 'a.csv' GROUP BY 1")
    assert "both 'Food' and 'food'" in found["note"]
    assert "note" not in await query("SELECT lower(kind), sum(cost) FROM 'a.csv' GROUP BY 1")
