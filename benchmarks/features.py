"""Rendering against Pillow, and whether `geometry` and `pairs` cost in proportion to the page."""

from functools import partial

from benchmarks import peers
from benchmarks.inputs import BenchmarkInputs
from benchmarks.pages import tile_pages
from benchmarks.timing import compare_two_sizes, print_comparison, time_call
from pipeline.drawing import Ink, InkBatch
from pipeline.features import registry
from pipeline.render.canvas import Canvas
from pipeline.render.rasterizer import render_changes
from pipeline.store.format.records import SHARD_ROWS
from tests.factories import make_mixed_scale_page


def _extract_by_shard(name: str, ink: Ink) -> None:
    extractor = registry.build_extractor(registry.create_definition(name, None, {}, None), {}, "cpu")
    inks = InkBatch.from_inks([ink])
    for start in range(0, ink.n_strokes, SHARD_ROWS):
        extractor(inks, start, min(start + SHARD_ROWS, ink.n_strokes))


def measure(inputs: BenchmarkInputs) -> None:
    inks = InkBatch.from_inks([drawing.ink for drawing in inputs.quickdraw[:2000]])
    pillow = time_call(lambda: [len(peers.render_with_pillow(ink)) for ink in inks])
    ours = time_call(partial(render_changes, inks, Canvas()), 2)
    print_comparison("render", "2,000 drawings", ours, "Pillow, aliased", pillow.seconds, inks.n_strokes, "rows")
    pages = [drawing.ink for drawing in inputs.pages] * 2
    for name in ("geometry", "pairs"):
        _extract_by_shard(name, pages[0])
        compare_two_sizes(
            f"`{name}`",
            5000,
            "strokes",
            lambda n, name=name: time_call(partial(_extract_by_shard, name, tile_pages(pages, n))),
        )
    compare_two_sizes(
        "`geometry`",
        150,
        "ticks among as many scribbles",
        lambda n: time_call(partial(_extract_by_shard, "geometry", make_mixed_scale_page(n))),
    )
