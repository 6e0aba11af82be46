"""Text/non-text on one core, and whether its cost is linear to the page."""

from functools import partial

import numpy as np
import torch

import pipeline
from benchmarks.inputs import BenchmarkInputs
from benchmarks.timing import compare_two_sizes, time_call
from pipeline.drawing import Ink, InkBatch


def tile_pages(pages: list[Ink], strokes: int) -> Ink:
    """One page, made of real ones side by side."""
    tiled_strokes = []
    for index, ink in enumerate(pages):
        low, height = ink.points[:2].min(1, keepdims=True), np.median([np.ptp(s[1]) for s in ink.split_strokes()])
        tiled_strokes += [
            (stroke[:2] - low) / height + 60 * np.array([divmod(index, 16)]).T for stroke in ink.split_strokes()
        ]
    return Ink.from_strokes(tiled_strokes[:strokes])


def measure(inputs: BenchmarkInputs) -> None:
    store, inks = inputs.build_page_store(40), [drawing.ink for drawing in inputs.pages]
    runs = [pipeline.train(name, store, inputs.scratch / f"pages-{name}", epochs=1) for name in ("blstm", "context")]
    torch.set_num_threads(1)
    for run in runs:
        predict = run.load_model().predict_inks
        predict(InkBatch.from_inks(inks[:1]))
        description = f"`predict` with `{run.record.options.model}`"
        compare_two_sizes(
            description,
            2000,
            "strokes",
            lambda n, predict=predict: time_call(partial(predict, InkBatch.from_inks([tile_pages(inks, n)])), 2),
        )
