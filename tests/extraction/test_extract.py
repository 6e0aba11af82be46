import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.store.features import codec, commits
from pipeline.store.format.records import FeatureDefinition
from pipeline.store.snapshot import Snapshot
from tests.factories import compute_relative_error, make_drawing, read_store_contents, write_ndjson


@pytest.fixture
def four_shard_source(tmp_path):
    """Each label fills one shard."""
    drawings = (make_drawing(seed, label="abcd"[seed // 64], stroke_count=16) for seed in range(256))
    return write_ndjson(tmp_path / "a.ndjson", drawings)


def test_where_computes_only_its_shards_and_a_later_call_the_rest(four_shard_source, tmp_path):
    store = tmp_path / "store"
    assert pipeline.extract(four_shard_source, store, features="geometry", where="label = 'b'").computed == 1024
    computed = read_store_contents(store, "geometry").filter(pl.col("geometry").is_not_null())
    assert computed["label"].to_list() == ["b"] * 1024
    assert pipeline.extract(store=store, features="geometry").computed == 3 * 1024
    pipeline.extract(four_shard_source, tmp_path / "reference", features="geometry")
    expected = read_store_contents(tmp_path / "reference", "geometry")
    assert_frame_equal(read_store_contents(store, "geometry"), expected, check_exact=True)


def test_where_includes_the_variants_of_its_drawings(four_shard_source, tmp_path):
    store = tmp_path / "store"
    pipeline.extract(four_shard_source, store, features="geometry", variants=1, where="label = 'a'")
    snapshot = Snapshot.read_latest(Directory.from_path(store))
    variants = snapshot.scan_active_variants().join(snapshot.scan_drawings("label = 'a'"), on="ink", how="semi")
    assert len(variants.collect()) > 30
    features = commits.require_extracted(snapshot, "geometry", variants.collect())
    assert commits.list_committed_shards(snapshot.directory, features) == {0, 4}


def test_where_without_matches_is_an_error(four_shard_source, tmp_path):
    with pytest.raises(StoreError, match="meets --where label = 'z'"):
        pipeline.extract(four_shard_source, tmp_path / "store", features="geometry", where="label = 'z'")


def test_sketches_with_stroke_labels_get_variants(tmp_path):
    drawing = make_drawing(1)
    drawing.split, drawing.stroke_labels = "train", ["head", "leg", "leg"]
    source = write_ndjson(tmp_path / "a.ndjson", [drawing])
    assert pipeline.extract(source, tmp_path / "store", features="geometry", variants=2).computed == 9
    strokes = pipeline.open(tmp_path / "store").strokes("geometry", variants=True).filter(variant=2).collect()
    assert strokes["stroke_label"].to_list() == drawing.stroke_labels
    assert strokes["geometry"].null_count() == 0


@pytest.mark.parametrize(("frames", "expected_strokes"), [("last", [0, 9, 2499]), (3, [0, 3, 6, 9, 833, 1666, 2499])])
def test_frames_select_rows_across_shard_boundaries(tmp_path, frames, expected_strokes):
    drawings = [make_drawing(index, stroke_count=count) for index, count in enumerate([1, 10, 2500])]
    source = write_ndjson(tmp_path / "a.ndjson", drawings)
    store = tmp_path / "store"
    pipeline.extract(source, store, features="pairs")
    assert pipeline.extract(store=store, features="pairs", name="few", frames=frames).computed == len(expected_strokes)
    assert pipeline.extract(store=store, features="few").computed == 0
    selected = read_store_contents(store, "pairs", "few").drop_nulls("few")
    assert selected["stroke"].to_list() == expected_strokes
    assert np.array_equal(selected["few"].to_numpy(), selected["pairs"].to_numpy())
    assert pipeline.open(store).info()["features"]["few"]["missing_rows"] == 0


def test_selected_frames_of_a_network_equal_those_of_all_frames(own_store):
    pipeline.extract(store=own_store, features="alexnet", weights="random", name="last", frames="last")
    selected = read_store_contents(own_store, "alexnet", "last").drop_nulls("last")
    assert len(selected) == 112
    assert compute_relative_error(selected["last"].to_numpy(), selected["alexnet"].to_numpy()) < 1e-3


@pytest.mark.parametrize("width", [384, 4096])
def test_shard_size_follows_the_selected_frames(width):
    definition = FeatureDefinition(kind="test", version=1, width=width, dtype="float16")
    rows = np.random.default_rng(0).normal(size=(1024, width)).astype(np.float16)
    full_size = len(codec.encode_shard(definition, rows))
    rows[np.arange(1024) % 16 != 15] = np.nan
    assert len(codec.encode_shard(definition, rows)) < 1.3 * full_size / 16


def test_local_and_ray_executors_compute_equal_rows(store, sketches, tmp_path, on_ray, capfd):
    pipeline.extract(sketches, tmp_path / "store", weights="random", device="cpu")
    expected = read_store_contents(store, "alexnet")
    assert_frame_equal(read_store_contents(tmp_path / "store", "alexnet"), expected, check_exact=True)
    assert "computing alexnet on " in capfd.readouterr().err
