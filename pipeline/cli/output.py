"""Printing results on stdout, as JSON, lines or tables."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pipeline.io.logs import escape_control_characters
from pipeline.io.progress import format_count
from pipeline.io.urls import redact_url

logger = logging.getLogger(__name__)

EXIT_SOME_REJECTED = 3


def print_json(document: Any) -> None:
    print(json.dumps(document))


def report_written(drawing_count: int, out: str, as_json: bool) -> None:
    out = redact_url(out)
    logger.info("wrote %s to %s", format_count(drawing_count, "drawing"), out)
    if as_json:
        print_json({"drawings": drawing_count, "out": out})


def print_line(text: str) -> None:
    print(escape_control_characters(text))


def print_fields(*fields: str) -> None:
    print("\t".join(escape_control_characters(field).replace("\n", "\\n") for field in fields))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(escape_control_characters(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    if title:
        print_line(f"\n{title}")
    Console(width=None if sys.stdout.isatty() else 400).print(table)
