"""What Word works out when it shows a document, written into it as text.

The parser would drop the numbers of headings and clauses, and turn a formula's b² into b2.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

BODY = "word/document.xml"
# What joins the parts of a formula, by the names of the whole and of the part that follows.
JOINTS = {"den": "/", "sup": "^", "sub": "_", "lim": "_"}
ROMAN = [
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"),
    (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
]  # fmt: skip
CYCLES = {
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "decimalEnclosedCircle": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
}


def with_text_written_out(data: bytes) -> bytes:
    from lxml import etree

    archive = zipfile.ZipFile(io.BytesIO(data))
    if (body := part_of(archive, BODY)) is None:
        return data
    for formula in list(body.iter("{*}oMath")):
        text = _formula(formula)
        formula.clear(keep_tail=True)
        _fill_run(formula, body, text)
    if (numbering := part_of(archive, "word/numbering.xml")) is not None:
        _Numbering(numbering, part_of(archive, "word/styles.xml")).write_into(body)
    for wrapper in list(body.iter("{*}oMathPara")):
        wrapper.tag = "unwrapped"
    etree.strip_tags(body, "unwrapped")
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
        for name in dict.fromkeys(archive.namelist()):
            # Only that a picture is there matters.
            content = b"\0" if name.startswith("word/media/") else archive.read(name)
            new.writestr(name, etree.tostring(body, encoding="utf-8") if name == BODY else content)
    return copy.getvalue()


def part_of(archive: zipfile.ZipFile, name: str) -> Element | None:
    """One XML file of an Office package, if it is there and well-formed."""
    from lxml import etree

    try:
        return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False))
    except (KeyError, etree.XMLSyntaxError):
        return None


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _attribute(element: Element, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith("}" + name)), "")


def _value(element: Element | None, path: str, default: str = "") -> str:
    found = None if element is None else element.find("{*}" + path.replace("/", "/{*}"))
    return default if found is None else _attribute(found, "val")


def _fill_run(run: Element, body: Element, text: str) -> None:
    space = body.tag.removesuffix(_name(body))
    run.tag = space + "r"
    run.append(
        run.makeelement(space + "t", {"{http://www.w3.org/XML/1998/namespace}space": "preserve"})
    )
    run[-1].text = text


def _formula(element: Element) -> str:
    kind = _name(element)
    if kind == "t":
        return element.text or ""
    parts = [(_name(c), _formula(c)) for c in element if not _name(c).endswith(("Pr", "del"))]
    texts = [text for _, text in parts]
    match kind:
        case "d":
            inner = _value(element, "dPr/sepChr", "|").join(texts)
            return _value(element, "dPr/begChr", "(") + inner + _value(element, "dPr/endChr", ")")
        case "rad":
            return f"({texts[-1]})^(1/{texts[0]})" if any(texts[:-1]) else f"√({texts[-1]})"
        case "m" | "eqArr" | "mr":
            return (", " if kind == "mr" else "; ").join(texts)
        case "func":
            return " ".join(texts[:1] + [_grouped(text) for text in texts[1:]])
        case "nary":
            return f"{_value(element, 'naryPr/chr', '∫')}{_joined(parts[:-1])} {texts[-1]}"
        case "f":
            return f"({_joined(parts)})"
    return _joined(parts) if any(name in JOINTS for name, _ in parts) else "".join(texts)


def _joined(parts: list[tuple[str, str]]) -> str:
    return "".join(JOINTS.get(name, "") + _grouped(text) for name, text in parts if text)


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"[\d.]+|\w|[a-z]{3}|\([^()]*\)", text) else f"({text})"


class _Numbering:
    def __init__(self, numbering: Element, styles: Element | None) -> None:
        self._styles = _by_id(styles, "style", "styleId")
        self._lists = _by_id(numbering, "num", "numId")
        self._patterns = _by_id(numbering, "abstractNum", "abstractNumId")
        # Lists that share a pattern count on from each other, unless one says where it starts.
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def write_into(self, body: Element) -> None:
        space = body.tag.removesuffix(_name(body))
        for paragraph in body.iter("{*}p"):
            settings = paragraph.find("{*}pPr")
            if settings is None or settings.find("{*}rPr/{*}del") is not None:
                continue
            if label := self._label(settings):
                settings.addnext(run := body.makeelement("r"))
                _fill_run(run, body, label + " ")
                # List 0 is no list, so that the parser adds no number of its own.
                for old in settings.findall("{*}numPr"):
                    settings.remove(old)
                settings.append(unlisted := body.makeelement(space + "numPr"))
                unlisted.append(body.makeelement(space + "numId", {space + "val": "0"}))

    def _inherited(self, settings: Element, path: str) -> Iterator[str]:
        yield _value(settings, path)
        style = self._styles.get(_value(settings, "pStyle"))
        for _ in range(10):
            yield _value(style, f"pPr/{path}")
            style = self._styles.get(_value(style, "basedOn"))

    def _label(self, settings: Element) -> str:
        list_id = next(filter(None, self._inherited(settings, "numPr/numId")), "")
        if (listing := self._lists.get(list_id)) is None:
            return ""
        depth = int(next(filter(None, self._inherited(settings, "numPr/ilvl")), "0"))
        pattern_id = _value(listing, "abstractNumId")
        levels = _by_id(self._patterns.get(pattern_id), "lvl", "ilvl") | _by_id(
            listing, "lvl", "ilvl"
        )
        counts = self._counts[pattern_id]

        def count_of(level: int) -> int:
            return counts.setdefault(level, int(_value(levels.get(str(level)), "start") or 1))

        restart = _value(_by_id(listing, "lvlOverride", "ilvl").get(str(depth)), "startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts[depth] + 1 if depth in counts else count_of(depth)
        self._begun.add((list_id, depth))
        for deeper in [level for level in counts if level > depth]:
            del counts[deeper]
        if (own := levels.get(str(depth))) is None or _value(own, "numFmt") == "bullet":
            return ""

        def spell(field: re.Match[str]) -> str:
            level, is_legal = int(field[1]) - 1, own.find("{*}isLgl") is not None
            form = "" if is_legal else _value(levels.get(str(level)), "numFmt")
            return _spelled(count_of(level), form)

        return re.sub(r"%(\d)", spell, _value(own, "lvlText"))


def _by_id(parent: Element | None, tag: str, key: str) -> dict[str, Element]:
    return {} if parent is None else {_attribute(e, key): e for e in parent.iter("{*}" + tag)}


def _spelled(number: int, form: str) -> str:
    if form == "none":
        return ""
    if not 0 < number < 1000:
        return str(number)
    if form.endswith(("Letter", "Roman")):
        letters = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
        text = _roman(number) if form.endswith("Roman") else letters
        return text.upper() if form.startswith("upper") else text
    if "Counting" in form:
        return _chinese(number)
    cycle = CYCLES.get(form.removesuffix("Chinese"), "")
    return cycle[number - 1 : number] or str(number).zfill(2 if form == "decimalZero" else 1)


def _roman(number: int) -> str:
    return next((sign + _roman(number - size) for size, sign in ROMAN if size <= number), "")


def _chinese(number: int) -> str:
    digits = zip(f"{number:03}", ("百", "十", ""), strict=True)
    text = "".join(
        "零一二三四五六七八九"[int(d)] + (unit if d != "0" else "") for d, unit in digits
    )
    return re.sub("^一十", "十", text.strip("零"))
