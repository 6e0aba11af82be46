"""Whether evaluating, predicting and showing cost in proportion to the work: each at one size, and at ten times it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import pipeline
from benchmarks.inputs import BenchmarkInputs, augment_drawings
from benchmarks.timing import Timing, compare_two_sizes, print_comparison, time_command
from pipeline.drawing import Drawing, Ink

CLASSES, SKETCHES, STROKES = 500, 400, 300


def _train_on_many_classes(inputs: BenchmarkInputs, count: int) -> Path:
    """A run with one training and four test drawings in each class."""
    drawings = (
        replace(drawing, label=f"class {index % count}", split="train" if index < count else "test")
        for index, drawing in enumerate(augment_drawings(inputs.quickdraw, 5 * count))
    )
    store, run = inputs.scratch / f"classes-{count}", inputs.scratch / f"classes-{count}-gru"
    pipeline.extract(inputs.write_drawings(store.name, drawings), store, features="geometry")
    pipeline.train("gru", store, run, features="geometry", epochs=1, hidden=32)
    return run


def _write_long_sketch(inputs: BenchmarkInputs, stroke_count: int) -> Path:
    """Short strokes at random positions."""
    rng = np.random.default_rng(0)
    strokes = rng.uniform(0, 1000, (stroke_count, 2, 1)) + rng.normal(0, 10, (stroke_count, 2, 5)).cumsum(axis=2)
    return inputs.write_drawings(f"long-{stroke_count}", [Drawing(Ink.from_strokes(list(strokes)), "long")])


def measure(inputs: BenchmarkInputs) -> None:
    run = inputs.train_gru()

    def time_predict(count: int) -> Timing:
        return time_command(
            "predict", run, "--store", inputs.build_sketch_store(count), "--out", f"{inputs.make_path()}.parquet"
        )

    def time_show(stroke_count: int) -> Timing:
        pipeline.ingest(_write_long_sketch(inputs, stroke_count), store := inputs.make_path())
        return time_command("show", store, "long", "--out", f"{inputs.make_path()}.png")

    compare_two_sizes("`predict --store`", SKETCHES, "drawings", time_predict)
    compare_two_sizes(
        "`evaluate`",
        SKETCHES,
        "drawings",
        lambda n: time_command("evaluate", run, "--store", inputs.build_sketch_store(n)),
    )
    compare_two_sizes(
        "`evaluate`", CLASSES, "classes", lambda n: time_command("evaluate", _train_on_many_classes(inputs, n))
    )
    compare_two_sizes(
        "`predict --each-stroke`",
        STROKES,
        "strokes",
        lambda n: time_command("predict", run, _write_long_sketch(inputs, n), "--each-stroke"),
    )
    compare_two_sizes("`show`", 10 * STROKES, "strokes", time_show)
    for cached_file in run.glob("completion-*"):
        cached_file.unlink()
    first, second = (time_command("evaluate", run, "--out", inputs.make_path()) for _ in range(2))
    print_comparison(
        "`evaluate --out` again", f"{SKETCHES:,} drawings", second, "the first, with the backbone", first.seconds
    )
