import json

import pytest

import pipeline
from pipeline.runs.description import describe_run, format_run_description, is_run_directory
from tests.in_process import TrainingInterrupted, train_in_process


def test_description_gives_state_options_and_drawing_counts(tiny_store, tmp_path):
    with pytest.raises(TrainingInterrupted):
        train_in_process("gru", tiny_store, tmp_path, stop_after=1, features="geometry", epochs=2, hidden=4)
    unfinished = describe_run(tmp_path)
    run = train_in_process("gru", tiny_store, tmp_path)
    description = json.loads(json.dumps(describe_run(tmp_path)))
    splits = pipeline.open(tiny_store).drawings().collect()["split"].to_list()
    assert (unfinished["finished"], unfinished["epochs"], description["finished"]) == (False, 1, True)
    assert description["fingerprint"] == unfinished["fingerprint"]
    assert description["training_drawings"] == splits.count("train")
    assert description["validation_drawings"] == splits.count("val")
    text = format_run_description(description)
    assert "hidden=4" in text
    assert f"{run.record.val_accuracy:.2%}" in text
    assert (is_run_directory(tmp_path), is_run_directory(tiny_store)) == (True, False)
