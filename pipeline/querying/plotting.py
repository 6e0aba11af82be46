"""Figures of a store's drawings, for `show` and `similar --picture`."""

import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline import writers
from pipeline.drawing import Ink
from pipeline.errors import StoreError, UsageError
from pipeline.io.logs import escape_control_characters
from pipeline.io.outputs import create_output
from pipeline.querying.fonts import select_fonts
from pipeline.querying.options import ShowOptions, SimilarOptions
from pipeline.render.canvas import Canvas
from pipeline.store.reader import StoreReader

MAX_QUERIES = 20
MAX_COLUMNS = 21
CELL_INCHES = 1.6
PAGE_INCHES = 10

_COLOUR_COLUMNS = {"stroke_label": "stroke_labels", "stroke_class": "stroke_classes", "stroke_group": "stroke_groups"}


class _Cell(NamedTuple):
    caption: str
    content: Ink | np.ndarray | None  # an array is an image, with 0 for background
    stroke_labels: list[str | None] | None = None


@dataclass(frozen=True)
class Picture:
    """A matplotlib figure that a notebook displays, whether or not pyplot is in use."""

    figure: Figure

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png")
        return buffer.getvalue()

    def save(self, out: str | os.PathLike[str], replace: bool = False) -> None:
        """Write the figure to the .png, .svg, .pdf or .jpg file `out`. An existing file needs `replace`."""
        if Path(out).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
            raise UsageError(f"{out}: end the name in .png, .svg, .pdf or .jpg")
        with create_output(os.fspath(out), replace) as path:
            self.figure.savefig(path)


def show_drawings(store: StoreReader, options: ShowOptions) -> Picture:
    """Plot a contact sheet, or the drawing `options.id`: coloured if its strokes have labels, else frame by frame."""
    if options.id and options.where:
        raise UsageError("give an id or --where, not both")
    drawings = store.find_drawings([options.id]) if options.id else store.filter_drawings(options.where)
    if drawings.is_empty():
        raise StoreError("no drawing meets the condition")
    drawings = drawings[_sample_evenly(len(drawings), options.limit)]
    colour = options.colour or ("stroke_class" if drawings["stroke_labels"].is_null().all() else "stroke_label")
    drawings = drawings.with_columns(stroke_labels=pl.col(_COLOUR_COLUMNS[colour]).cast(pl.List(pl.String)))
    if options.colour and drawings["stroke_labels"].is_null().all():
        raise StoreError(f"no stroke of these drawings has a {options.colour}")
    cells = _create_cells(store, drawings, "{label}\n{id}")
    if options.id and cells[0].stroke_labels is None:
        cells = _render_frames(store.ink(options.id), store.get_canvas(options.features), options.limit)
    picture = _plot_grid(cells, min(len(cells), 10 if options.id else math.ceil(1.3 * len(cells) ** 0.5)))
    if options.out:
        picture.save(options.out, options.replace)
    return picture


def plot_neighbours(
    store: StoreReader, result: pl.DataFrame, names: list[str], inks: list[Ink] | None, options: SimilarOptions
) -> Picture:
    """Plot one row per query: its name and ink, if any, then each neighbour in `result` up to its matching stroke."""
    rows = []
    for index, name in enumerate(names):
        matches = result.filter(query=name).head(options.top)
        drawings = store.find_drawings(matches["id"].to_list()).with_columns(matches["similarity"], matches["stroke"])
        ink = (
            inks[index].get_prefix(min(inks[index].n_strokes, options.strokes or inks[index].n_strokes))
            if inks
            else None
        )
        rows.append([_Cell(f"query\n{name}", ink), *_create_cells(store, drawings, "{label} {similarity:.3f}\n{id}")])
    column_count = max(map(len, rows))
    cells = [cell for row in rows for cell in row + [_Cell("", None)] * (column_count - len(row))]
    return _plot_grid(cells, min(column_count, MAX_COLUMNS))


def _sample_evenly(count: int, limit: int) -> list[int]:
    """Return at most `limit` evenly spaced indices below `count`, including the last."""
    return np.linspace(count - 1, 0, min(count, limit)).round().astype(int)[::-1].tolist()


def _render_frames(ink: Ink, canvas: Canvas, limit: int) -> list[_Cell]:
    """Render only the frames that are shown, so that memory does not grow with the number of strokes."""
    from pipeline.render.rasterizer import render_image  # numba is slow to import

    stops = [frame + 1 for frame in _sample_evenly(ink.n_strokes, limit)]
    return [_Cell(f"{stop} of {ink.n_strokes}", render_image(ink, canvas, stop=stop)) for stop in stops]


def _create_cells(store: StoreReader, drawings: pl.DataFrame, caption_template: str) -> list[_Cell]:
    """If `drawings` has the column `stroke`, each drawing ends with that stroke."""
    rows = drawings.with_columns(pl.col("label").fill_null("")).iter_rows(named=True)
    return [
        _Cell(
            caption_template.format_map(row).strip(),
            ink.get_prefix(row.get("stroke", ink.n_strokes - 1) + 1),
            row["stroke_labels"],
        )
        for row, ink in zip(rows, store.snapshot().read_inks(drawings), strict=True)
    ]


@matplotlib.rc_context({"text.parse_math": False})
def _plot_grid(cells: Sequence[_Cell], column_count: int) -> Picture:
    palette = writers.create_palette(label for cell in cells for label in cell.stroke_labels or ())
    captions = ["\n".join(map(escape_control_characters, cell.caption.split("\n"))) for cell in cells]
    legend_names = [escape_control_characters(label or "no label") for label in palette]
    fonts = select_fonts([*captions, *legend_names])
    row_count = math.ceil(len(cells) / column_count)
    cell_inches = PAGE_INCHES if len(cells) == 1 and palette else CELL_INCHES
    legend_column_count = max(1, int(column_count * cell_inches / CELL_INCHES))
    legend_inches = 0.2 * math.ceil(len(palette) / legend_column_count) + 0.15 * bool(palette)
    height = 1.2 * row_count * cell_inches + legend_inches
    row_height = 1.2 * cell_inches / height  # as a fraction of the figure's height
    figure = Figure((column_count * cell_inches, height), dpi=120)
    for index, (cell, caption) in enumerate(zip(cells, captions, strict=True)):
        row, column = divmod(index, column_count)
        axes = figure.add_axes(
            ((column + 0.04) / column_count, 1 - (row + 0.98) * row_height, 0.92 / column_count, 0.76 * row_height)
        )
        lines = caption.translate(fonts.replacements).split("\n")
        title = "\n".join(line if len(line) < 16 * cell_inches else f"…{line[-24:]}" for line in lines)
        axes.set_title(title, size=7, pad=3, family=fonts.families)
        _plot_cell(axes, cell, palette, is_full_page=cell_inches == PAGE_INCHES)
    if palette:
        handles = [Line2D([], [], color=colour) for colour in palette.values()]
        names = [name.translate(fonts.replacements) for name in legend_names]
        font = {"family": fonts.families, "size": 8}
        figure.legend(handles, names, loc="lower center", ncols=legend_column_count, prop=font, frameon=False)
    return Picture(figure)


def _plot_cell(axes: Axes, cell: _Cell, palette: dict[str | None, str], *, is_full_page: bool) -> None:
    axes.set(xticks=[], yticks=[], frame_on=isinstance(cell.content, np.ndarray))
    if isinstance(cell.content, np.ndarray):
        axes.imshow(cell.content, cmap="gray_r", vmin=0, vmax=255)
    elif (ink := cell.content) is not None:
        colours = [palette[label] for label in (cell.stroke_labels or [])[: ink.n_strokes]] or writers.INK_COLOUR
        lines = [stroke[:2].T for stroke in ink.split_strokes()]
        axes.add_collection(
            LineCollection(lines, colors=colours, linewidths=1 if is_full_page or len(lines) < 40 else 0.5)
        )
        x, y = ink.points[:2, ink.offsets[:-1]]
        axes.scatter(x, y, s=1, c=colours, linewidths=0)  # makes one-point strokes visible
        axes.set_aspect("equal", "datalim")
        axes.invert_yaxis()
