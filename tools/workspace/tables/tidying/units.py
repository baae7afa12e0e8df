"""Figures with a unit after them, and the SQL macros that take the two apart."""

import re

from stepwell.tools.workspace.tables.source import literal, quoted
from stepwell.tools.workspace.tables.tidying import values

# Only what measures. 12A, 4K, 5G and 2楼 name things.
UNIT = (
    r"(?:[kmµμ]?g|K[gG]|kgs|lbs?|oz|t|tons?|tonnes?|[kcm]?m[²³]?|mi|miles?|ft|m[lL]|[lL]|gal"
    r"|[kKMGT]i?B|[kMG]?Wh|[kMG]W|[kMG]?Hz|mAh|k?cal|km/h|mph|°[CF]|℃|ms|secs?|seconds?|mins?"
    r"|minutes?|h|hrs?|hours?|days?|weeks?|months?|years?|pcs|units?|items?"
    r"|[千毫]?克|公?斤|吨|[千厘毫]?米|公里|平方米|㎡|毫?升|个|件|台|箱|人|次|岁|天|小时|分钟|秒)"
)
SUFFIX = r"[^-+0-9., ][^0-9 ]{0,11}"
"""Any one word after a figure."""
FIGURE = r"[-+]?[0-9][0-9.,]*"
LABEL = f"{FIGURE} ?{SUFFIX}"
# No currency comes first: the m of $5m is a scale.
ENDING = rf"^([-+]?[0-9., ']*[0-9][万亿萬億]?) ?({UNIT})$"


def without_unit(cell: str) -> str:
    return re.sub(ENDING, r"\1", cell.translate(values.FOLDING))


def figure_of(cell: str) -> str:
    """Like `unit_of`, this takes SQL and gives SQL."""
    return rf"regexp_replace({cell}, {literal(ENDING)}, '\1')"


def unit_of(cell: str) -> str:
    return f"regexp_extract({cell}, {literal(ENDING)}, 2)"


def how_to_compute(name: str) -> str:
    column = quoted(name)
    return (
        f"number_in({column}) gives the figure and unit_in({column}) what follows it."
        f" If K, M and B are thousands, millions and billions, use scaled_number({column})."
    )


def _macros() -> dict[str, str]:
    text = values.folded("x::VARCHAR")
    ending = literal(f"([0-9][万亿萬億]*) ?({SUFFIX})?$")
    readings = " ".join(
        f"WHEN {values.matches('x', pattern)} THEN {values.number_of('x', point, is_scaled=True)}"
        for point, pattern in values.NUMBERS.items()
    )
    return {
        "as_number": f"TRY_CAST(CASE {readings} END AS DOUBLE)",
        "unit_in": f"regexp_extract({text}, {ending}, 2)",
        "number_in": rf"as_number(regexp_replace({text}, {ending}, '\1'))",
        "scaled_number": f"coalesce(as_number({text}), as_number('$' || {text}))",
    }


MACROS = _macros()
"""The body of each, by its name. The argument is `x`."""
