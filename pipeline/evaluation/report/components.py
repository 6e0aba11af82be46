"""The parts of a self-contained HTML page. Each function escapes the text that it is given."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

from pipeline.evaluation.report.tables import ReportTable, TableCell

MIN_SORTABLE_ROWS = 3


class CaptionedSvg(NamedTuple):
    svg: str
    caption: str


def render_page(title: str, sections: Iterable[str]) -> str:
    """Return a page with the heading `title` and the HTML `sections`. It loads nothing and runs no other script."""
    static_files = resources.files(__package__) / "static"
    style = (static_files / "report.css").read_text("utf-8")
    script = (static_files / "report.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    lines = [
        f'<!doctype html><html lang="en"><meta charset="utf-8">{render_text("title", title)}',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<style>{style}</style>{render_text('h1', title)}",
        *sections,
        f"<script>{script}</script>",
    ]
    return "\n".join(lines)


def render_text(tag: str, text: str, css_class: str = "") -> str:
    attribute = f' class="{css_class}"' if css_class else ""
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def render_table(table: ReportTable) -> str:
    """Return the table with its heading, description and notes, and the explanations of its columns."""
    heading_tag = "button" if len(table.cells) >= MIN_SORTABLE_ROWS else "span"
    header = "".join(f"<th>{render_text(heading_tag, name)}</th>" for name in table.header)
    body = "".join(f"<tr>{''.join(map(_render_cell, row))}</tr>" for row in table.cells)
    terms = "".join(
        f"<div>{render_text('dt', name)}: {render_text('dd', table.terms[name])}</div>"
        for name in table.header
        if name in table.terms
    )
    paragraphs = "".join(render_text("p", text) for text in (table.description, *table.notes) if text)
    grid = f'<div class="scroll"><table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table></div>'
    return f"<section>{render_text('h3', table.heading)}{paragraphs}{grid}<dl>{terms}</dl></section>"


def render_drawings(drawings: Sequence[CaptionedSvg], width_rem: float) -> str:
    """Return a grid of `drawings`, each at least `width_rem` wide."""
    figures = [f"<figure>{svg}{render_text('figcaption', caption)}</figure>" for svg, caption in drawings]
    return render_grid(figures, "drawings", width_rem)


def render_grid(figures: Iterable[str], css_class: str, width_rem: float) -> str:
    return f'<div class="grid {css_class}" style="--size: {width_rem}rem">{"".join(figures)}</div>'


def _render_cell(cell: TableCell) -> str:
    number = "" if cell.number is None else f' data-number="{float(cell.number)!r}"'
    return f"<td{number}{' data-missing' if cell.is_missing else ''}>{render_text('span', cell.text)}</td>"
