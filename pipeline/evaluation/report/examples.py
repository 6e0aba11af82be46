"""Galleries of the drawings that a run got wrong. Each says how its drawings were selected, and gives their ids."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from pipeline import writers
from pipeline.drawing import Ink
from pipeline.evaluation import metrics
from pipeline.evaluation.report.components import CaptionedSvg, render_drawings, render_text
from pipeline.evaluation.results import Evaluation
from pipeline.evaluation.selection import EvaluationSet
from pipeline.io.progress import format_count

MAX_SKETCHES = 24
MAX_PAGES = 8
MAX_DRAWINGS_PER_CONFUSION = 6
SKETCH_WIDTH_REM = 6.5
PAGE_WIDTH_REM = 21
CONTEXT_STROKES = 6  # shown before and after a misclassified stroke

_STROKE_COLOURS = {True: "#555555", False: "#e3001b", None: "#cccccc"}  # by whether the stroke is correct
_STROKE_LEGEND = {True: "correct", False: "wrong", None: None}


def render_examples(result: Evaluation, evaluation_set: EvaluationSet) -> Iterator[str]:
    """Yield the HTML of the confusions and the worst errors of `result`, which was scored on `evaluation_set`."""
    yield render_text("h3", f"Errors of {result.metrics['run']}")
    if "correct" not in result.predictions.columns:
        yield from _render_largest_residuals(result.predictions, evaluation_set)
        return
    errors = metrics.select_labelled_rows(result.predictions).filter(~pl.col("correct"))
    errors = errors.sort("probability", descending=True, maintain_order=True)
    if errors.is_empty():
        yield render_text("p", "None.")
        return
    if "stroke" in errors.columns:
        yield from _render_worst_pages(result.predictions, evaluation_set)
    else:
        yield from _render_worst_sketches(errors, evaluation_set)
    yield from _render_confusions(result, errors, evaluation_set)


def _render_confusions(result: Evaluation, errors: pl.DataFrame, evaluation_set: EvaluationSet) -> Iterator[str]:
    has_strokes = "stroke" in errors.columns
    yield render_text("h3", f"What {result.metrics['run']} confuses")
    unit = "stroke" if has_strokes else "drawing"
    selection = f"For each frequent confusion, up to {MAX_DRAWINGS_PER_CONFUSION} {unit}s with the highest probability"
    context = f" Each is from another page, and is red among the {CONTEXT_STROKES} strokes before and after it."
    yield render_text("p", f"{selection} of the wrong label.{context if has_strokes else ''}")
    for pair in result.metrics["confused"]:
        yield render_text(
            "h4", f"{pair['label']}, predicted as {pair['prediction']}: {format_count(pair['count'], unit)}"
        )
        matches = errors.filter(label=pair["label"], prediction=pair["prediction"])
        matches = matches.unique("id", keep="first", maintain_order=True).head(MAX_DRAWINGS_PER_CONFUSION)
        yield render_drawings(
            [_format_confusion(*entry) for entry in _read_inks(matches, evaluation_set)], SKETCH_WIDTH_REM
        )


def _render_worst_sketches(errors: pl.DataFrame, evaluation_set: EvaluationSet) -> Iterator[str]:
    caption = "{label}, predicted as {prediction} ({probability:.0%}); id {id}"
    drawings = _format_sketches(errors, caption, evaluation_set)
    selection = f"The {len(drawings)} of {format_count(len(errors), 'misclassified drawing')}"
    yield render_text("p", f"{selection} with the highest probability of the wrong label, which is in brackets.")
    yield render_drawings(drawings, SKETCH_WIDTH_REM)


def _render_largest_residuals(predictions: pl.DataFrame, evaluation_set: EvaluationSet) -> Iterator[str]:
    errors = predictions.sort((pl.col("prediction") - pl.col("label")).abs(), descending=True, maintain_order=True)
    drawings = _format_sketches(errors, "{label:.4g}, predicted as {prediction:.4g}; id {id}", evaluation_set)
    yield render_text("p", f"The {len(drawings)} of {format_count(len(errors), 'drawing')} with the largest errors.")
    yield render_drawings(drawings, SKETCH_WIDTH_REM)


def _format_sketches(errors: pl.DataFrame, caption: str, evaluation_set: EvaluationSet) -> list[CaptionedSvg]:
    return [
        CaptionedSvg(writers.format_svg(ink, exact=False), caption.format_map(error))
        for error, ink in _read_inks(errors.head(MAX_SKETCHES), evaluation_set)
    ]


def _render_worst_pages(predictions: pl.DataFrame, evaluation_set: EvaluationSet) -> Iterator[str]:
    correct = pl.col("correct")
    pages = predictions.group_by("id", maintain_order=True).agg(correct, wrong=(~correct).sum(), scored=correct.count())
    pages = pages.filter(pl.col("wrong") > 0).sort("wrong", descending=True, maintain_order=True)
    caption = "{wrong:,} of {scored:,} strokes wrong; id {id}"
    drawings = [
        CaptionedSvg(_format_marked_svg(ink, page["correct"]), caption.format_map(page))
        for page, ink in _read_inks(pages.head(MAX_PAGES), evaluation_set)
    ]
    selection = f"Of {format_count(len(pages), 'page')} with errors, the {len(drawings)} with the most."
    yield render_text("p", f"{selection} Misclassified strokes are red.")
    yield render_drawings(drawings, PAGE_WIDTH_REM)


def _read_inks(rows: pl.DataFrame, evaluation_set: EvaluationSet) -> Iterator[tuple[dict[str, Any], Ink]]:
    """Pair each of `rows` with the ink of the drawing that has its `id`."""
    drawings = rows.select("id").join(evaluation_set.drawings, on="id", maintain_order="left")
    return zip(rows.to_dicts(), evaluation_set.snapshot.read_inks(drawings), strict=True)


def _format_confusion(error: dict[str, Any], ink: Ink) -> CaptionedSvg:
    caption = "{probability:.0%}; id {id}".format_map(error)
    if "stroke" not in error:
        return CaptionedSvg(writers.format_svg(ink, exact=False), caption)
    start = max(error["stroke"] - CONTEXT_STROKES, 0)
    strokes = ink.split_strokes()[start : error["stroke"] + CONTEXT_STROKES + 1]
    marks = ["wrong" if index == error["stroke"] else "context" for index in range(start, start + len(strokes))]
    colours: dict[str | None, str] = {"wrong": _STROKE_COLOURS[False], "context": "#999999"}
    svg = writers.format_svg(Ink.from_strokes(strokes), marks, colours=colours, exact=False)
    return CaptionedSvg(svg, f"{caption}, stroke {error['stroke']}")


def _format_marked_svg(ink: Ink, correct: Sequence[bool | None]) -> str:
    colours = {_STROKE_LEGEND[value]: colour for value, colour in _STROKE_COLOURS.items()}
    return writers.format_svg(ink, [_STROKE_LEGEND[value] for value in correct], colours=colours, exact=False)
