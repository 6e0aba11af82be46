"""Line charts of completion and training curves.

Run names go in an HTML legend, not through matplotlib, whose default font lacks most scripts.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import cycle, product

import matplotlib
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.evaluation.report.components import render_text
from pipeline.evaluation.report.explanations import COMPLETION_TABLES
from pipeline.evaluation.results import Evaluation

Curve = Mapping[int, float]

_LINE_STYLES = list(product(("solid", "dashed", "dotted"), TABLEAU_COLORS.values()))  # valid in CSS too


def render_charts(results: Sequence[Evaluation]) -> Iterator[str]:
    """Yield a figure for each curve that any of `results` has. A run has the same colour in all of them."""
    names = [result.metrics["run"] for result in results]
    for table in COMPLETION_TABLES:
        accuracies = [result.metrics.get(table.key, {}) for result in results]
        curves = [{int(percent): 100 * value for percent, value in curve.items()} for curve in accuracies]
        yield from _render_chart(table.title, "% of strokes", "accuracy, %", names, curves)
    histories = [result.run.record.history for result in results]
    curves = [
        {epoch.epoch: 100 * epoch.val_accuracy for epoch in history if epoch.val_accuracy is not None}
        for history in histories
    ]
    yield from _render_chart("Accuracy on the validation split during training", "epoch", "accuracy, %", names, curves)
    curves = [{epoch.epoch: epoch.loss for epoch in history} for history in histories]
    yield from _render_chart("Training loss (its scale depends on the model)", "epoch", "loss", names, curves)


def _render_chart(title: str, x_label: str, y_label: str, names: list[str], curves: Sequence[Curve]) -> Iterator[str]:
    if not any(curves):
        return
    figure = Figure((4.5, 3), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    legend = []
    for name, curve, (line_style, colour) in zip(names, curves, cycle(_LINE_STYLES)):
        if curve:
            axes.plot(list(curve), list(curve.values()), marker=".", linestyle=line_style, color=colour)
            legend.append(f'<li style="--color: {colour}; --line: {line_style}">{escape(name)}</li>')
    yield f'<figure>{render_text("h4", title)}{_format_svg(figure)}<ul class="legend">{"".join(legend)}</ul></figure>'


def _format_svg(figure: Figure) -> str:
    """Return the `svg` element alone, with no date or random id, so that equal results give equal reports."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pipeline"}):
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    document = buffer.getvalue()
    return document[document.index("<svg") :]
