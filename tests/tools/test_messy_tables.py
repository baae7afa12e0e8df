"""A table as people save it reads like a clean one, or the ambiguity is named."""

import csv
import datetime
import io
import random
from decimal import Decimal

import pytest

from stepwell.errors import ToolError
from tests.support.documents import row, xlsx
from tests.support.shared import DATA, needs_data
from tests.tools.conftest import use

WIDE = str.maketrans("0123456789.-", "０１２３４５６７８９．－")
AMOUNTS = [
    str,
    "{:,}".format,
    lambda n: f"{n:,}".translate(str.maketrans(",.", ".,")),
    lambda n: f"{n:,} €".replace(",", "\u00a0").replace(".", ","),
    lambda n: f"(${-n:,})" if n < 0 else f"${n:,}",
    lambda n: f"¥{n:,}",
    lambda n: str(n).translate(WIDE),
]
DATES = [
    str,
    lambda d: f"{d.year}年{d.month}月{d.day}日",
    lambda d: f"{d.year}/{d.month}/{d.day}",
    *(
        f"{{:{form}}}".format
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y")
    ),
]
TITLES = [[], [["Sales, 2027"]], [["Sales"], [], ["Exported:", "2027-01-02"], ["In euros"]]]
REGIONS = ["华东地区", "North; upper", 'The "South"', "NA", "Total Wine", "West, far"]


@pytest.fixture
def query(workspace):
    async def query(data, sql="FROM t"):
        name = "t.xlsx" if data[:2] == b"PK" else "t.csv"
        (workspace / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return await use("query_data", sql=sql, question="各地区的销售额")

    return query


def clean_table(rng):
    rows = []
    for number in range(rng.randint(3, 12)):
        day = datetime.date(2027, rng.randint(1, 12), rng.randint(1 if number else 13, 28))
        amount = Decimal(rng.randint(-(10**6), 10**8)).scaleb(-2)
        is_missing = number > 1 and rng.random() < 0.2
        rows.append([f"{number:03}", rng.choice(REGIONS), day, None if is_missing else amount])
    return rows


def messed_up(rng, header, clean):
    amount, date, pad = rng.choice(AMOUNTS), rng.choice(DATES), rng.choice(["", " ", "\u3000"])
    rows = [*rng.choice(TITLES), [f"{pad}{name}{pad}" for name in header]]
    for code, region, day, value in clean:
        last = rng.choice([[], [""], ["N/A"], ["—"]]) if value is None else [amount(value)]
        rows += [[code, region + pad, date(day), *last], *rng.choice([[], [], [[]], [[""] * 4]])]
    total = amount(sum(value or 0 for *_, value in clean))
    if label := rng.choice([None, "Total", "合 计", "Grand Total:", "Total sales", " "]):
        rows.append([label, "", "", total])
    rows += rng.choice([[], [[], ["Source: the ledger"]]])
    if rng.random() < 0.3:
        return xlsx({"S": "".join(row(n + 1, *cells) for n, cells in enumerate(rows))})
    text, delimiter = io.StringIO(), rng.choice(",;\t|")
    text.write(rng.choice(["", "", f"sep={delimiter}\n"]))
    if rng.random() < 0.5:
        rows = [cells + [""] * (4 - len(cells)) for cells in rows]
    csv.writer(text, delimiter=delimiter, lineterminator=rng.choice(["\n", "\r\n"])).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "gb18030"]))


@pytest.mark.parametrize("seed", range(20))
async def test_a_messed_up_table_equals_its_clean_one(query, seed):
    rng = random.Random(seed)
    header, clean = ["编号", "销售地区", "订单日期", "销售金额"], clean_table(rng)
    result = await query(messed_up(rng, header, clean))
    assert result["columns"] == header
    assert result["rows"] == [[a, b, str(c), d and float(d)] for a, b, c, d in clean]


@pytest.mark.parametrize(
    ("text", "table", "note"),
    [
        ("a,b\nx,12.5%\ny,(5%)", [["a", "b"], ["x", 0.125], ["y", -0.05]], "fractions"),
        ('a,b\nx,"1,234"', [["a", "b"], ["x", 1234]], "group thousands"),
        ("a,b\nx,1.234", [["a", "b"], ["x", 1.234]], ""),
        ("a;b\n1,5;1.234", [["a", "b"], [1.5, 1234]], "group thousands"),
        ('a,b\n110101199003071234,="01"', [["a", "b"], ["110101199003071234", "01"]], ""),
        ("a, A ,,a\n1,2,3,4", [["a", "A_2", "column3", "a_3"], [1, 2, 3, 4]], ""),
        ("a,2026,2027\nx,1,2", [["a", "2026", "2027"], ["x", 1, 2]], ""),
        ("x,5\ny,7", [["column1", "column2"], ["x", 5], ["y", 7]], "no row is taken"),
        ("cost\n1,234.50\n2,000.25", [["cost"], [1234.5], [2000.25]], ""),
        ('a,b\n5" pipe,1\n"x\ny",2', [["a", "b"], ['5" pipe', 1], ["x\ny", 2]], ""),
        ("a,b\nx,1\na,b\ny,2", [["a", "b"], ["x", 1], ["y", 2]], "repeats of the header"),
        ("a,b\nx,1\ny,", [["a", "b"], ["x", 1], ["y", None]], ""),
        ("a,b\n,kg\nx,1", [["a", "b"], ["x", 1]], "row of units"),
        ("a,b,\nx,1,\ny,2,ok", [["a", "b", "column3"], ["x", 1, None], ["y", 2, "ok"]], ""),
        ("name\nSmith, J\nAna", [["name"], ["Smith, J"], ["Ana"]], ""),
        ("Sales\nPeriod,Jan 2027\na,b\nx,1", [["a", "b"], ["x", 1]], "above the header"),
        ("a,b\n", [["a", "b"]], ""),
        ("at\n2027/1/2 3:04 PM", [["at"], ["2027-01-02 15:04:00"]], ""),
        (
            "who,Q1,,Q2,\n,in,out,in,out\nx,1,2,3,4",
            [["who", "Q1 in", "Q1 out", "Q2 in", "Q2 out"], ["x", 1, 2, 3, 4]],
            "",
        ),
        (
            "a,b\nx,1\ny,2\n小计,3\nz,5\n小计,5\n总计,8\n制表人：张三",
            [["a", "b"], ["x", 1], ["y", 2], ["z", 5]],
            "left out as totals",
        ),
        ("a,b\nTotal,3\nx,1\ny,2", [["a", "b"], ["x", 1], ["y", 2]], "left out as totals"),
        (
            "a,b\nBP,1\nTotal,7\nEni,2",
            [["a", "b"], ["BP", 1], ["Total", 7], ["Eni", 2]],
            "included",
        ),
        (
            "a,b\nx,1\ny,2\nTotal Wine,3\nTotal Wine,9\nz,1",
            [["a", "b"], ["x", 1], ["y", 2], ["Total Wine", 3], ["Total Wine", 9], ["z", 1]],
            "",
        ),
        ("a,b\nx,1\ny,2\nz,4\nAll,7", None, "equals the sum of the others"),
        ("a,b\nx,$1\ny,€2", [["a", "b"], ["x", "$1"], ["y", "€2"]], "mixes the currencies"),
    ],
)
async def test_forms_of_tables(query, text, table, note):
    result = await query(text)
    assert table in (None, [result["columns"], *result["rows"]])
    assert note in result["note"] if note else "note" not in result


@pytest.mark.parametrize(
    ("text", "words", "option", "value"),
    [
        ("a,b\nx,01/02/2027", "day or the month", "dateformat='%d/%m/%Y'", "2027-02-01"),
        ("a,b\nx,01/02/2027", "day or the month", "dateformat='%m/%d/%Y'", "2027-01-02"),
        ("a;b\nx;1.234", "may group thousands", "decimal_separator=','", 1234),
        ("a;b\nx;1,234", "may group thousands", "decimal_separator=','", 1.234),
        ("a,b\nx,2,000\ny,1,234", "more cells.*x,2,000", "header=true", 2),
        ("a,b\nx,5\ny,1,234.50\nz,6", "more cells.*y,1,234.50", "header=true", 6),
    ],
)
async def test_an_ambiguity_is_named_with_the_way_out(query, text, words, option, value):
    with pytest.raises(ToolError, match=words):
        await query(text, "SELECT max(b) FROM t")
    result = await query(text, f"SELECT max(b) FROM read_csv('t.csv', {option})")
    assert result["rows"] == [[value]]


async def test_a_late_odd_value_is_neither_lost_nor_ranked_as_text(query):
    text = "a,b\n" + '1,"1,000.5"\n' * 30_000 + "007,pending\n"
    for sql in ("SELECT sum(b) FROM t", "FROM t ORDER BY b"):
        with pytest.raises(ToolError, match=r"pending.*TRY_CAST"):
            await query(text, sql)
    result = await query(text, "SELECT min(a), sum(TRY_CAST(b AS DOUBLE)) AS b FROM t ORDER BY b")
    assert result["rows"] == [["007", 30_015_000]]


async def test_an_open_quote_does_not_swallow_rows(query):
    with pytest.raises(ToolError, match="line 3 that is never closed"):
        await query('a,b\nx,1\n"y,2\nz,3\n')


async def test_merged_labels_fill_their_rows_and_merged_figures_count_once(query):
    rows = row(1, "Report") + row(2, "region", "rate", "fee")
    rows += row(3, "North", 1.234, 10) + row(4, "", "2.5")
    result = await query(xlsx({"S": rows}, merged=["A1:C1", "A3:A4", "C3:C4"]))
    assert result["rows"] == [["North", 1.234, 10], ["North", 2.5, None]]
    assert "merged cells" in result["note"]


@needs_data
async def test_real_tables(query):
    data = (DATA / "documents/semicolons.csv").read_bytes()
    result = await query(data, "SELECT sum(Revenue), sum(Costs) FROM 't.csv'")
    assert result["rows"] == [[481.42, -948.46]]
    data = (DATA / "documents/zh-two-sheets.xlsx").read_bytes()
    result = await query(data, "SELECT min(日期标题)::DATE FROM 't.xlsx'")
    assert result["rows"] == [["2020-01-01"]]
