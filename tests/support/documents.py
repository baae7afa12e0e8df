"""Small documents, written from their parts."""

import io
import zipfile
from xml.sax.saxutils import escape

SCHEMAS = "http://schemas.openxmlformats.org"
RELATED = f"{SCHEMAS}/officeDocument/2006/relationships"
OFFICE = "application/vnd.openxmlformats-officedocument"
WORD = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:m="{SCHEMAS}/officeDocument/2006/math"'
)
SHEET = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{RELATED}"'
SCAN = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


def page(*lines):
    """A PDF page's drawing commands."""
    return "BT /F 10 Tf 14 TL 40 760 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"


def pdf(*pages, trailer=""):
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for commands in pages:
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800]"
            f" /Resources << /Font << /F 3 0 R >> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(commands)} >>\nstream\n{commands}\nendstream",
        ]
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer << /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\nstartxref\n{len(text)}"
    return f"{text}{table}{end}\n%%EOF\n".encode("latin-1")


def _links(targets):
    links = "".join(
        f'<Relationship Id="r{n}" Type="{RELATED}/{kind}" Target="{target}"/>'
        for n, (kind, target) in enumerate(targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def _package(main, kind, body, parts):
    """Each of `parts` is its relation to the main part, its name, and its XML."""
    folder, name = main.split("/")
    files = {
        "[Content_Types].xml": f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/{main}" ContentType="{OFFICE}.{kind}.main+xml"/></Types>',
        "_rels/.rels": _links([("officeDocument", main)]),
        f"{folder}/_rels/{name}.rels": _links(part[:2] for part in parts),
        main: body,
    } | {f"{folder}/{target}": xml for _, target, xml in parts}
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def paragraph(text, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{run(text)}</w:p>"


def docx(body, **parts):
    others = [(k, f"{k}.xml", f"<w:{k} {WORD}>{xml}</w:{k}>") for k, xml in parts.items()]
    body = f"<w:document {WORD}><w:body>{body}</w:body></w:document>"
    return _package("word/document.xml", "wordprocessingml.document", body, others)


def row(number, *values):
    """A value may be a pair: a number, and which of the workbook's formats it has, from 1."""
    cells = []
    for letter, value in zip("ABCDEFGHIJ", values, strict=False):
        value, style = value if isinstance(value, tuple) else (value, 0)
        if isinstance(value, str):
            inner = f't="inlineStr"><is><t>{escape(value)}</t></is>'
        else:
            inner = f's="{style}"><v>{value}</v>'
        cells.append(f'<c r="{letter}{number}" {inner}</c>')
    return f'<row r="{number}">{"".join(cells)}</row>'


def xlsx(sheets, formats=(), merged=()):
    spans = "".join(f'<mergeCell ref="{span}"/>' for span in merged)
    ending = f"<mergeCells>{spans}</mergeCells></worksheet>" if spans else "</worksheet>"
    parts = [
        ("worksheet", f"worksheets/{n}.xml", f"<worksheet {SHEET}><sheetData>{rows}</sheetData>")
        for n, rows in enumerate(sheets.values())
    ]
    parts = [(kind, name, xml + ending) for kind, name, xml in parts]
    codes = "".join(
        f"<numFmt numFmtId='{n}' formatCode='{code}'/>" for n, code in enumerate(formats, 164)
    )
    styles = "".join(f'<xf numFmtId="{n}"/>' for n in (0, *range(164, 164 + len(formats))))
    styles = f"<numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs>"
    parts.append(("styles", "styles.xml", f"<styleSheet {SHEET}>{styles}</styleSheet>"))
    names = "".join(
        f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets)
    )
    body = f"<workbook {SHEET}><sheets>{names}</sheets></workbook>"
    return _package("xl/workbook.xml", "spreadsheetml.sheet", body, parts)


def pptx(*texts):
    from office_oxide import PptxWriter

    writer = PptxWriter()
    for text in texts:
        slide = writer.add_slide()
        if text:
            writer.add_slide_text(slide, text)
    return writer.to_bytes()
