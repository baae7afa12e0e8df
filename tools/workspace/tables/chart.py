"""A query's result as an SVG picture. This runs in the child process."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from stepwell.errors import ToolError
from stepwell.tools.workspace.tables.engine import NUMERIC, Cell, Selection, run_select
from stepwell.tools.workspace.tables.source import TableFile

ChartKind = Literal["bar", "line", "scatter", "pie"]
Spec = dict[str, Any]
Point = dict[str, Cell]

MOST_POINTS = {"bar": 300, "line": 5000, "scatter": 5000, "pie": 20}
MOST_SERIES = 20
FONTS = "Helvetica, Arial, PingFang SC, Microsoft YaHei, Noto Sans CJK SC, sans-serif"
NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


def draw(
    sql: str, files: Sequence[Sequence[TableFile]], kind: ChartKind
) -> tuple[bytes, Selection]:
    import vl_convert

    found = _one_pair_a_row(run_select(sql, files, MOST_POINTS[kind] + 1))
    points, measure = _points(found)
    _check(points, kind, len(found.rows))
    if gaps := sum(point["y"] is None for point in points):
        found.notes.append(f"{gaps} values are empty, and are not drawn.")
    spec = _pie(found, points) if kind == "pie" else _plot(found, points, kind, measure)
    legend = {"labelLimit": 300, "symbolLimit": MOST_SERIES}
    spec |= {"data": {"values": points}, "config": {"font": FONTS, "legend": legend}}
    svg = vl_convert.vegalite_to_svg(
        spec | {"padding": _padding(points, kind)}, allowed_base_urls=[]
    )
    return svg.encode(), found


def _one_pair_a_row(found: Selection) -> Selection:
    """Figures that are in no file may come as `SELECT 'a', 1, 'b', 2`."""
    are_numbers = [bool(NUMERIC.fullmatch(kind)) for kind in found.types]
    if len(found.rows) != 1 or are_numbers != [False, True] * max(len(are_numbers) // 2, 2):
        return found
    rows = [found.rows[0][place : place + 2] for place in range(0, len(are_numbers), 2)]
    return replace(found, columns=["name", "value"], types=found.types[:2], rows=rows)


def _padding(points: list[Point], kind: ChartKind) -> Spec:
    """Without a Chinese font here, labels are measured as narrower than a viewer draws them."""

    def spare(field: str) -> int:
        return 16 + 5 * max(sum(not c.isascii() for c in str(point[field])) for point in points)

    if kind == "pie":
        return {"top": 16, "left": 16, "bottom": 16, "right": spare("label")}
    return {"top": 16, "left": spare("label"), "bottom": spare("label"), "right": spare("series")}


def _label(cell: Cell) -> str:
    return "(empty)" if cell is None else NOT_IN_XML.sub(" ", str(cell))[:80]


def _points(found: Selection) -> tuple[list[Point], str]:
    """The fields have fixed names, since Vega reads dots and brackets in a name as a path."""
    names = list(map(_label, found.columns))
    numbers = [n for n, kind in enumerate(found.types) if n and NUMERIC.fullmatch(kind)]
    words = [n for n in range(1, len(names)) if n not in numbers]
    if not numbers or (words and len(names) != 3):
        given = ", ".join(f"{name} {kind}" for name, kind in zip(names, found.types, strict=True))
        raise ToolError(
            "Select a label and then columns of numbers, or a label, a series and one number."
            f" The query gives: {given}. {' '.join(found.notes)}".strip()
        )
    points: list[Point] = [
        {
            "x": row[0],
            "label": _label(row[0]),
            "series": _label(row[words[0]]) if words else names[n],
            "y": None if row[n] in (None, "nan", "-nan", "inf", "-inf") else float(row[n] or 0),
        }
        for row in found.rows
        for n in numbers
    ]
    return points, names[numbers[0]] if len(numbers) == 1 else ""


def _check(points: list[Point], kind: ChartKind, rows: int) -> None:
    values = [value for point in points if isinstance(value := point["y"], float)]
    series = {point["series"] for point in points}
    if not values:
        raise ToolError("The query gives no numbers to draw.")
    if kind == "pie" and (len(series) > 1 or min(values) < 0 or not any(values)):
        raise ToolError("A pie needs one column of numbers, none below zero. Use a bar chart.")
    if max(rows, len(values)) > MOST_POINTS[kind]:
        raise ToolError(
            f"A {kind} chart shows at most {MOST_POINTS[kind]} values."
            " Use GROUP BY, or ORDER BY with LIMIT."
        )
    if len(series) > MOST_SERIES:
        raise ToolError(f"A chart shows at most {MOST_SERIES} series. Select fewer.")
    [((label, _), count)] = Counter((p["label"], p["series"]) for p in points).most_common(1)
    if count > 1 and kind != "scatter":
        raise ToolError(
            f"{label} has {count} rows, and a {kind} chart needs one. Use GROUP BY with sum()."
            " If the second column names the series, cast it to TEXT."
        )


def _colors(field: str, count: int, title: str | None) -> Spec:
    scheme = "tableau10" if count <= 10 else "tableau20"
    shown = {"field": field, "type": "nominal", "sort": None, "title": title}
    return shown | {"scale": {"scheme": scheme}}


def _pie(found: Selection, points: list[Point]) -> Spec:
    total = sum(float(point["y"] or 0) for point in points)
    for index, point in enumerate(points):
        point.update(place=index, label=f"{point['label']} ({float(point['y'] or 0) / total:.1%})")
    encoding = {
        "theta": {"field": "y", "type": "quantitative"},
        "color": _colors("label", len(points), _label(found.columns[0])),
        "order": {"field": "place", "type": "quantitative"},
    }
    mark = {"type": "arc", "stroke": "white", "aria": False}
    title = _label(found.columns[-1])
    return {"mark": mark, "encoding": encoding, "title": title, "width": 360, "height": 360}


def _plot(found: Selection, points: list[Point], kind: ChartKind, measure: str) -> Spec:
    labels = {str(point["label"]) for point in points}
    series = {point["series"] for point in points}
    width = max(560, 14 * len(points)) if kind == "bar" else 640
    y: Spec = {"field": "y", "type": "quantitative", "title": measure or None}
    encoding = {
        "x": _x_axis(found, points, kind, width / len(labels)),
        "y": y | {"scale": {"zero": kind != "scatter"}},
    }
    if len(series) > 1:
        encoding["color"] = _colors("series", len(series), None)
        if kind == "bar":
            encoding["xOffset"] = {"field": "series", "sort": None}
    marks: dict[str, Spec] = {
        "bar": {"type": "bar"},
        "line": {"type": "line", "point": {"aria": False} if len(labels) <= 60 else False},
        "scatter": {"type": "circle", "size": 50},
    }
    # Descriptions for screen readers are built as expressions from the columns' names.
    mark = marks[kind] | {"aria": False}
    return {"mark": mark, "encoding": encoding, "width": width, "height": 340}


def _x_axis(found: Selection, points: list[Point], kind: ChartKind, room: float) -> Spec:
    """A scale where that keeps the query's order, and else the labels side by side."""
    title, sql_type = _label(found.columns[0]), found.types[0]
    xs = [point["x"] for point in points]
    is_scale = kind != "bar" and None not in xs
    if is_scale and NUMERIC.fullmatch(sql_type):
        numbers = [float(x or 0) for x in xs]
        if kind == "scatter" or not _descends(numbers, points):
            axis = {"format": "d", "tickMinStep": 1} if "INT" in sql_type else {}
            shown = {"field": "x", "type": "quantitative", "title": title, "axis": axis}
            return shown | {"scale": {"zero": False, "nice": kind == "scatter"}}
    is_time = sql_type == "DATE" or sql_type.startswith("TIMESTAMP")
    if is_scale and is_time and (kind == "scatter" or not _descends(list(map(str, xs)), points)):
        zone = "" if sql_type == "DATE" else "Z"
        for point in points:
            point["x"] = str(point["x"]).removesuffix("+00").replace(" ", "T") + zone
        form = "%Y-%m-%d" if sql_type == "DATE" else "%Y-%m-%d %H:%M"
        days = {"tickMinStep": 86_400_000} if sql_type == "DATE" else {}
        shown = {"field": "x", "type": "temporal", "title": title, "scale": {"type": "utc"}}
        return shown | {"axis": {"format": form, "labelAngle": -40, **days}}
    longest = max(sum(6 if c.isascii() else 11 for c in str(p["label"])) for p in points)
    angle = 0 if longest < room else -40 if room > 20 else -90
    slant = {"labelAngle": angle, "labelLimit": 300, "labelOverlap": kind != "bar"}
    return {"field": "label", "type": "nominal", "sort": None, "title": title, "axis": slant}


def _descends(xs: Sequence[Any], points: list[Point]) -> bool:
    """Whether some series goes back along x."""
    latest: dict[Cell, Any] = {}
    for x, point in zip(xs, points, strict=True):
        if x < latest.get(point["series"], x):
            return True
        latest[point["series"]] = x
    return False
