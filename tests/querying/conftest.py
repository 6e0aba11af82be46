import pytest

import pipeline
from tests.factories import make_drawing, write_ndjson


@pytest.fixture(scope="session")
def frames_store(tmp_path_factory):
    """Six drawings of 1 to 6 strokes, with `geometry` for all frames as "every" and for two frames as "two"."""
    directory = tmp_path_factory.mktemp("frames")
    source = write_ndjson(directory / "a.ndjson", [make_drawing(seed, stroke_count=seed + 1) for seed in range(6)])
    pipeline.extract(source, directory / "store", features="geometry", name="every")
    pipeline.extract(source, directory / "store", features="geometry", name="two", frames=2)
    return pipeline.open(directory / "store")


@pytest.fixture
def detailed_store(tmp_path):
    """Two drawings: one with every optional per-stroke and per-point value, and one with none."""
    detailed = make_drawing(0, id="-1", label="+", stroke_count=2)
    detailed.ink.channels["pressure"] = detailed.ink.points[0] / 256
    detailed.stroke_labels = ["leg", None]
    detailed.stroke_groups = [None, 3]
    detailed.columns = {"writer": "007", "target": 7, "speed": 1.0, "left": True}
    detailed.stroke_columns = {"tool": ["=pen", None], "width": [2, 3]}
    source = write_ndjson(tmp_path / "source.ndjson", [detailed, make_drawing(1, label="=")])
    pipeline.ingest(source, tmp_path / "detailed")
    return tmp_path / "detailed"
