import numpy as np
import pandas as pd
import polars as pl
import pytest

from pipeline.drawing import Ink
from pipeline.sources import reading
from pipeline.sources.tables import frames
from tests.sources.results import describe_drawings

STROKES = [np.array([[1], [3]])]
FRAME = pl.DataFrame({"id": ["a", "b"], "drawing": [[STROKES[0].tolist()]] * 2, "note": ["1", "x"]})
FRAMES = {
    "polars": FRAME,
    "lazy": FRAME.lazy(),
    "arrow": FRAME.to_arrow(),
    "pandas": pd.DataFrame({"id": ["a", "b"], "drawing": [STROKES] * 2, "note": [1, "x"]}).set_index("id"),
}


@pytest.mark.parametrize("library", FRAMES)
def test_frames_of_all_libraries_give_same_drawings(library):
    frame = FRAMES[library]
    assert frames.is_frame(frame) and not frames.is_frame([frame])
    digest = Ink.from_strokes(STROKES).compute_digest()
    assert describe_drawings(record.drawing for record in reading.read_sources(frame)) == [
        ("a", None, None, digest, {"note": "1"}),
        ("b", None, None, digest, {"note": "x"}),
    ]
