import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from tests.factories import make_drawing, read_store_contents, write_ndjson


@pytest.mark.parametrize("name", ["a.parquet", "a.ndjson", "svg"])
@pytest.mark.parametrize("fixture_name", ["tiny_store", "page_store"])
def test_exports_round_trip(request, cli, fixture_name, name, tmp_path):
    store = request.getfixturevalue(fixture_name)
    arguments = ["export", store, "--out", tmp_path / name, "--format", name.rpartition(".")[2]]
    assert cli(*arguments, "--where", "split = 'val'").status == 0
    pipeline.ingest(tmp_path / name, tmp_path / "copy")
    omitted = ["split", "stroke_label", "stroke_class", "stroke_group"] if name == "svg" else []
    expected = read_store_contents(store).filter(split="val")
    assert_frame_equal(read_store_contents(tmp_path / "copy").drop(omitted), expected.drop(omitted))
    assert cli(*arguments).status == 2


@pytest.mark.parametrize("name", ["a.parquet", "a.ndjson"])
def test_channels_groups_and_user_columns_round_trip(detailed_store, name, tmp_path):
    expected = read_store_contents(detailed_store)
    first_strokes = expected.head(2).to_dict(as_series=False)
    assert (first_strokes["tool"], first_strokes["stroke_group"]) == (["=pen", None], [None, 3])
    assert first_strokes["pressure"][0] == [x / 256 for x in first_strokes["x"][0]]
    assert pipeline.open(detailed_store).export(tmp_path / name) == 2
    pipeline.ingest(tmp_path / name, tmp_path / "copy")
    assert_frame_equal(read_store_contents(tmp_path / "copy"), expected, check_column_order=False)


def test_npy_has_the_stored_rows_of_the_only_feature_set(tiny_store, tmp_path):
    expected = read_store_contents(tiny_store, "geometry").filter(label="fish")
    pipeline.open(tiny_store).export(tmp_path / "a.npy", where="label = 'fish'")
    index = pl.read_parquet(tmp_path / "a.rows.parquet").with_columns(geometry=np.load(tmp_path / "a.npy"))
    assert_frame_equal(index.sort("id", "stroke"), expected.select(index.columns))


def test_npy_index_has_user_columns(detailed_store, tmp_path):
    pipeline.extract([], detailed_store, features="geometry")
    pipeline.open(detailed_store).export(tmp_path / "a.npy", where="writer = '007'")
    assert pl.read_parquet(tmp_path / "a.rows.parquet").select("writer", "width").rows() == [("007", 2), ("007", 3)]


@pytest.mark.parametrize(("embeddings", "expected_strokes"), [(False, [0, 2, 5]), (True, [0, 5])])
def test_npy_has_only_selected_frames(frames_store, tmp_path, embeddings, expected_strokes):
    frames_store.export(tmp_path / "a.npy", features="two", where="id IN ('0', '5')", embeddings=embeddings)
    index = pl.read_parquet(tmp_path / "a.rows.parquet")
    assert index["stroke"].to_list() == expected_strokes
    expected = index.join(frames_store.strokes("every").collect(), on=["id", "stroke"], maintain_order="left")
    assert np.array_equal(np.load(tmp_path / "a.npy"), expected["every"].to_numpy())


@pytest.mark.parametrize("name", ["every", "two"])
def test_embeddings_are_the_rows_of_last_strokes(frames_store, tmp_path, name):
    last_strokes = frames_store.strokes("every").filter(pl.col("stroke") == pl.col("n_strokes") - 1)
    expected = frames_store.drawings().join(last_strokes.select("id", pl.col("every").alias(name)), on="id").collect()
    assert_frame_equal(frames_store.embeddings(name).collect(), expected, check_row_order=False)
    assert frames_store.export(tmp_path / "a.parquet", features=name, embeddings=True, where="n_strokes > 2") == 4
    assert_frame_equal(
        pl.read_parquet(tmp_path / "a.parquet"), expected.filter(pl.col("n_strokes") > 2), check_row_order=False
    )


def test_svg_files_stay_in_their_directory_and_do_not_collide(tmp_path):
    ids = ["../../up", "a/b", "A/b", ".", "-x", "a" * 300, "a" * 301]
    pipeline.ingest(write_ndjson(tmp_path / "a.ndjson", map(make_drawing, range(len(ids)), ids)), tmp_path / "store")
    pipeline.open(tmp_path / "store").export(tmp_path / "a/b/svg", format="svg")
    assert (
        len({path.name.casefold() for path in tmp_path.glob("a/b/svg/*.svg")})
        == len(list(tmp_path.rglob("*.svg")))
        == 7
    )
