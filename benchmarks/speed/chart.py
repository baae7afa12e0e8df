"""The measures that have a goal against the peers, as an SVG of small bar charts."""

from html import escape

from benchmarks.speed.tables import LABELS, number

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 440, 180, 2
LABEL_WIDTH, BAR_WIDTH, LINE = 105, 260, 20
_STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#1f2328} .title{font-weight:600} .hint{fill:#59636e}"
)


def draw(panels):
    """Each panel is (title, hint, figures by server)."""
    width, height = PANEL_WIDTH * COLUMNS, PANEL_HEIGHT * -(-len(panels) // COLUMNS) + LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">',
        f"<title>Stepwell and its peers</title><style>{_STYLE}</style>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for position, panel in enumerate(panels):
        row, column = divmod(position, COLUMNS)
        corner = f"{column * PANEL_WIDTH + LINE} {row * PANEL_HEIGHT + LINE + 6}"
        parts += [f'<g transform="translate({corner})">', *_panel(*panel), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(title, hint, figures):
    yield f'<text class="title">{escape(title)}</text>'
    yield f'<text class="hint" y="16">{escape(hint)}</text>'
    longest = max(*figures.values(), 1e-9)
    for position, (name, figure) in enumerate(figures.items()):
        top, length = 26 + position * LINE, max(figure / longest * BAR_WIDTH, 1)
        colour = "#0969da" if name.startswith("stepwell") else "#afb8c1"
        yield f'<text y="{top + 11}">{LABELS[name]}</text>'
        size = f'width="{length:.1f}" height="14"'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" {size} fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{top + 11}">{number(figure)}</text>'


def in_text(panels):
    """The same for a terminal."""
    lines = []
    for title, _, figures in panels:
        longest = max(*figures.values(), 1e-9)
        lines.append(title)
        for name, figure in figures.items():
            lines.append(
                f"  {LABELS[name]:<14}{'#' * round(figure / longest * 50)} {number(figure)}"
            )
    return "\n".join(lines)
