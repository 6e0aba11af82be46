"""Benchmark inputs. Each is generated once and cached in the scratch directory."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import pipeline
from pipeline import writers
from pipeline.drawing import Drawing
from pipeline.render import augmentation
from pipeline.sources import reading


def read_drawings(source: Path) -> list[Drawing]:
    return [record.drawing for record in reading.read_sources([str(source)])]


def augment_drawings(drawings: list[Drawing], count: int, seed: int = 0) -> Iterator[Drawing]:
    """Equal drawings are computed once, so each is augmented."""
    rng = np.random.default_rng(seed)
    for index, drawing in enumerate(islice(cycle(drawings), count)):
        yield replace(drawing, id=f"{seed}-{index}", ink=augmentation.augment_sketch(drawing.ink, 1, rng))


@dataclass
class BenchmarkInputs:
    data: Path
    weights: str
    scratch: Path

    def make_path(self) -> Path:
        return self.scratch / f"new-{secrets.token_hex(4)}"

    def write_drawings(self, name: str, drawings: Iterable[Drawing]) -> Path:
        if not (path := self.scratch / f"{name}.ndjson").exists():
            path.write_bytes(b"".join(map(writers.format_ndjson, drawings)))
        return path

    @cached_property
    def quickdraw(self) -> list[Drawing]:
        drawings = read_drawings(self.data / "quickdraw324.zip")
        return [drawings[index] for index in np.random.default_rng(0).permutation(len(drawings))]

    @cached_property
    def long_sketches(self) -> list[Drawing]:
        return [
            drawing for drawing in read_drawings(self.data / "tu-berlin-sample") if 15 <= drawing.ink.n_strokes <= 40
        ]

    @cached_property
    def pages(self) -> list[Drawing]:
        return read_drawings(self.data / "FCinkML.zip")

    def write_sketches(self, count: int) -> Path:
        """With ten labels."""
        drawings = (replace(drawing, label=str(n % 10)) for n, drawing in enumerate(self.quickdraw[:count]))
        return self.write_drawings(f"sketches-{count}", drawings)

    def write_flowcharts(self, count: int) -> Path:
        return self.write_drawings(f"flowcharts-{count}", self.pages[:count])

    def build_page_store(self, count: int) -> Path:
        pipeline.extract(
            self.write_flowcharts(count), store := self.scratch / f"pages-{count}", features=["geometry", "pairs"]
        )
        return store

    def build_sketch_store(self, count: int, fit: str = "drawing") -> Path:
        store = self.scratch / f"store-{count}-{fit}"
        pipeline.extract(self.write_sketches(count), store, weights=self.weights, fit=fit)
        return store

    def train_gru(self, fit: str = "drawing") -> Path:
        pipeline.train("gru", self.build_sketch_store(400, fit), run := self.scratch / f"gru-{fit}", epochs=1)
        return run
