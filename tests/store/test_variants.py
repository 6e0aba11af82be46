from dataclasses import replace

import numpy as np
import polars as pl

import pipeline
from pipeline.drawing import Ink
from tests.factories import make_drawing, read_store_contents
from tests.in_process import train_in_process


def test_variants_are_for_training_only_and_computed_once(cli, sketches, study):
    stroke_count = pipeline.extract(sketches, study.path, features="geometry").strokes
    before = read_store_contents(study.path, "geometry")
    training = before.filter(split="train")
    assert study.extract(variants=2).computed == 2 * len(training)
    assert pipeline.extract(sketches, study.path, features="geometry").computed == 0
    assert read_store_contents(study.path, "geometry").equals(before) and study.store.info()["strokes"] == stroke_count
    variants = study.store.strokes("geometry", variants=True).filter(pl.col("variant") > 0).collect()
    assert (len(variants), set(variants["split"]), variants["geometry"].null_count()) == (
        2 * len(training),
        {"train"},
        0,
    )
    assert not np.array_equal(*(variants.filter(variant=number)["geometry"].to_numpy() for number in (1, 2)))

    with_variants = train_in_process("gru", study.path, study.directory / "with", epochs=1)
    without_variants = train_in_process("gru", study.path, study.directory / "without", epochs=1, variants=0)
    assert with_variants.record.options.variants == 2 and with_variants.record.model != without_variants.record.model

    moved_id = training["id"][0]
    study.extract(split={"test": study.write_lines("test.txt", moved_id)})
    assert study.store.strokes(variants=True).filter(id=moved_id).collect()["variant"].max() == 0
    study.extract(variants=0)
    assert cli("gc", study.path).status == cli("verify", study.path).status == 0
    assert study.store.snapshot().scan_table("strokes").select(pl.len()).collect().item() == stroke_count


def test_variants_are_mirrored_only_on_request(study):
    def read_directions():
        return [np.sign(x[-1] - x[0]) for x in study.store.strokes(variants=True).collect().sort("variant")["x"]]

    study.ingest("a.ndjson", [replace(make_drawing(0), ink=Ink.from_strokes([([0, 9], [0, 1])]), split="train")])
    study.extract(variants=2)
    assert read_directions() == [1, 1, 1]
    assert (study.extract(mirror=True).computed, study.extract().computed) == (1, 0)
    assert read_directions() == [1, -1, 1]
