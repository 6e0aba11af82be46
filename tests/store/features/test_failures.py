from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import BadRecord, StoreError
from pipeline.execution import tasks
from tests.factories import make_drawing, read_store_contents


def run_with_failing_extractor(function, items, **_):
    """Compute shards in this process, with an extractor that fails for drawings of seven strokes."""
    (plan,) = function.args

    def extract_rows(inks, start, stop):
        if 7 in np.diff(inks.drawing_offsets):
            raise BadRecord("too crowded")
        return plan.extractors["cpu"](inks, start, stop)

    context = Mock(device="cpu", core_count=1, is_tracking=False, return_value=True)
    return [(items, function.func(replace(plan, extractors={"cpu": extract_rows}), items, context))]


def test_drawing_whose_features_fail_stays_and_is_retried(study, monkeypatch):
    study.ingest("a.ndjson", [make_drawing(20), make_drawing(21, stroke_count=7), make_drawing(22)])
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "run_tasks", run_with_failing_extractor)
        summaries = study.extract(), study.extract()
    assert [(summary.computed, summary.rejected, summary.drawings) for summary in summaries] == [(6, 1, 3), (0, 1, 3)]
    assert summaries[0].first_rejects[0].endswith('id 21: "geometry" could not be computed: too crowded')
    assert read_store_contents(study.path, "geometry")["geometry"].null_count() == 7
    with pytest.raises(StoreError, match="could not be computed for 1 of these drawings"):
        study.store.dataset("geometry")
    summary = study.extract()
    assert (summary.computed, summary.rejected, study.store.verify().damaged) == (7, 0, {})
    pipeline.extract(study.directory / "a.ndjson", study.directory / "clean", features="geometry")
    assert_frame_equal(*(read_store_contents(path, "geometry") for path in (study.path, study.directory / "clean")))
