"""How people write numbers, dates and nothing. Python and DuckDB both read these patterns."""

import re

from stepwell.tools.workspace.tables.source import literal

WIDE = "０１２３４５６７８９．，－＋％（）／：￥＄−–’\u00a0\u202f\u2009\u3000"
NARROW = "0123456789.,-+%()/:¥$--'    "
FOLDING = str.maketrans(WIDE, NARROW)

MISSING = (
    r"(?i:#?n/?a|n\.a\.?|null|none|nil|nan|<na>|\\N|[-—―/?]+|\.+|…|无|無|暂无|[$€£¥] ?-|- ?[$€£¥])"
)
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₫฿₪]|USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|INR|元|円|kr|zł|Kč)"
PLAIN = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,9})?"
# Leading zeros, or the plus of a phone number, would be lost in a number.
CODE = r"0[0-9]+|\+[0-9]{10,}"
SCALES = {
    "万亿|萬億|trillion": 12, "千亿": 11, "百亿": 10, "十亿|bn|billion": 9, "亿|億": 8, "千万": 7,
    "百万|million": 6, "万|萬": 4, "千|thousand": 3,
}  # fmt: skip
"""Powers of ten. A name comes before any that it starts with."""
MONEY_SCALES = {"[kK]": 3, "[mM]|mn|MM": 6, "[bB]": 9, "T|tn": 12}
"""These are scales only after a currency: 4K and 3B may be labels."""
POWERS = SCALES | {f"(?:{name})(?:[-) ]|$)": power for name, power in MONEY_SCALES.items()}
SCALED = rf"[0-9] ?(?:{'|'.join(POWERS)})"


def _number(point: str, group: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    indian = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else ""
    digits = rf"(?:(?:[0-9]+|{grouped}{indian})(?:[{point}][0-9]+)?|[{point}][0-9]+)"
    body = rf"{digits}(?:[eE][-+]?[0-9]{{1,3}})?"
    unit = rf"(?: ?(?:{CURRENCY}|%))?"
    scaled = rf"{digits} ?(?:{'|'.join(SCALES)})"
    money = rf"{digits} ?(?:{'|'.join(MONEY_SCALES)})"
    amount = rf"(?:(?:{CURRENCY} ?)?(?:{body}{unit}|{scaled}(?: ?{CURRENCY})?)|{CURRENCY} ?{money})"
    signed = rf"[-+]? ?{amount}|{amount}-|{CURRENCY} ?[-+] ?(?:{body}|{scaled}|{money})"
    return rf"(?:{signed}|(?:{CURRENCY} ?)?\( ?{amount} ?\){unit})"


NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}
"""By the decimal separator."""

TIME = r"(?:[ T]+[0-9]{1,2}:[0-9]{2}.{0,20})?"
YEAR_FIRST = r"([0-9]{4}) ?[-/.年년] ?([0-9]{1,2}) ?[-/.月월] ?([0-9]{1,2}) ?[日号일]?"
YEAR_LAST = (
    r"(?:[0-9]{1,2}(?:[-/]|\. ?)[0-9]{1,2}(?:[-/]|\. ?)[0-9]{4}"
    r"|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{2}\.[0-9]{2}\.[0-9]{2})"
)
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
NAMED = rf"(?:[0-9]{{1,2}}[- ]{MONTH},?[- ](?:[0-9]{{2}}){{1,2}}|{MONTH} [0-9]{{1,2}},? [0-9]{{4}})"
DATE = rf"(?:{YEAR_FIRST}|{YEAR_LAST}|{NAMED}){TIME}"
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def is_number(cell: str) -> bool:
    cell = cell.strip().translate(FOLDING)
    return any(re.fullmatch(pattern, cell) for pattern in NUMBERS.values())


def kind_of(cell: str) -> str:
    """One of "number", "date" and "text", or nothing for a cell that has no value."""
    folded = cell.translate(FOLDING)
    if not cell or re.fullmatch(MISSING, folded):
        return ""
    return "number" if is_number(cell) else "date" if re.fullmatch(DATE, folded) else "text"


def matches(cell: str, pattern: str) -> str:
    """Like all that follow, this takes SQL and gives SQL."""
    return f"regexp_full_match({cell}, {literal(pattern)})"


def folded(cell: str) -> str:
    narrow = f"translate({cell}, {literal(WIDE)}, {literal(NARROW)})"
    return f"CASE WHEN regexp_matches({cell}, '[{WIDE}]') THEN {narrow} ELSE {cell} END"


def digits_of(cell: str, point: str) -> str:
    """A number without its sign, its unit and its grouping."""
    found = f"regexp_extract({cell}, {literal(r'''[0-9.,]([0-9., ']*[0-9])?([eE][-+]?[0-9]+)?''')})"
    for mark in ("," if point == "." else ".", " ", "'"):
        found = f"replace({found}, {literal(mark)}, '')"
    return found if point == "." else f"replace({found}, ',', '.')"


def number_of(cell: str, point: str, *, is_scaled: bool = False) -> str:
    """A number as text that SQL can cast."""
    sign = f"CASE WHEN regexp_matches({cell}, '^[^0-9]*[-(]|-$') THEN '-' ELSE '' END"
    powers = "".join(
        f" WHEN regexp_matches({cell}, '[0-9] ?(?:{name})') THEN 'e{power}'"
        for name, power in (POWERS.items() if is_scaled else ())
    )
    exponent = f"CASE WHEN contains({cell}, '%') THEN 'e-2'{powers} ELSE '' END"
    return f"({sign} || {digits_of(cell, point)} || {exponent})"


def moment_of(cell: str, order: str, sql_type: str = "TIMESTAMP") -> str:
    """`order` is "%d-%m" or "%m-%d", for dates that end in the year."""

    def parsed(text: str, *days: str) -> str:
        # %y comes first, since %Y would take 27 for the year 27.
        forms = [f"{day}-{year}{c}" for c in CLOCKS for day in days for year in ("%y", "%Y")]
        return f"try_strptime({text}, {forms})"

    iso = rf"trim(regexp_replace({cell}, '^{YEAR_FIRST}[ T]*', '\1-\2-\3 '))"
    dashed = rf"regexp_replace({cell}, '^(\w+)[-/., ]+(\w+)[-/., ]+', '\1-\2-')"
    twelve_hours = [f"%Y-%m-%d{clock}" for clock in CLOCKS[3:]]
    return (
        f"CASE WHEN {matches(cell, YEAR_FIRST + '.*(?i:[ap]m)')}"
        f" THEN try_strptime({iso}, {twelve_hours})"
        f" WHEN {matches(cell, YEAR_FIRST + TIME)} THEN TRY_CAST({iso} AS {sql_type})"
        f" WHEN {matches(cell, YEAR_LAST + TIME)} THEN {parsed(dashed, order)}"
        f" WHEN {matches(cell, NAMED + TIME)}"
        f" THEN {parsed(dashed, '%d-%b', '%d-%B', '%b-%d', '%B-%d')} END"
    )
