import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from polars.testing import assert_frame_equal

import pipeline
from pipeline.drawing import Drawing
from pipeline.errors import UsageError
from pipeline.features import registry
from pipeline.querying import similarity
from tests.factories import make_drawing, read_store_contents, write_ndjson


def search_exhaustively(rows, name, vector, top):
    values = rows[name].to_numpy().astype(np.float64)
    scored = rows.with_columns(similarity=values @ vector / np.linalg.norm(values, axis=1) / np.linalg.norm(vector))
    return scored.sort("similarity", descending=True).unique("id", keep="first", maintain_order=True).head(top)


def assert_matches_equal(actual, expected):
    assert_frame_equal(*(frame.select("id", "stroke", "similarity") for frame in (actual, expected)), abs_tol=1e-5)


def get_vector(rows, name, id, stroke):
    return rows.filter(id=id)[name].to_numpy()[stroke].astype(np.float64)


@pytest.mark.parametrize("partial", [False, True])
def test_result_equals_exhaustive_search(store, monkeypatch, partial):
    monkeypatch.setattr(similarity, "ROW_BATCH_SIZE", 50)
    rows = read_store_contents(store, "alexnet")
    candidates = rows.filter(pl.col("id") != "sun-0-3", partial | (pl.col("stroke") == pl.col("n_strokes") - 1))
    expected = search_exhaustively(candidates, "alexnet", get_vector(rows, "alexnet", "sun-0-3", -1), 7)
    assert_matches_equal(pipeline.open(store).similar("sun-0-3", top=7, partial=partial), expected)


@pytest.mark.parametrize("name", ["every", "two"])
def test_prefix_query_searches_only_selected_frames(frames_store, name):
    rows = frames_store.strokes("every", "two").collect()
    candidates = rows.drop_nulls(name).filter(pl.col("id") != "5")
    expected = search_exhaustively(candidates, name, get_vector(rows, "every", "5", 1), 10)
    assert_matches_equal(frames_store.similar("5", features=name, strokes=2, partial=True), expected)


def test_file_query_finds_its_drawing_and_is_plotted(cli, store, tmp_path):
    source = write_ndjson(tmp_path / "query.ndjson", [Drawing(pipeline.open(store).ink("car-0-2"), "query")])
    best = cli("similar", store, source, "--json", "--picture", tmp_path / "a.png").json[0]
    assert (best["id"], best["similarity"]) == ("car-0-2", pytest.approx(1, abs=1e-4))
    assert np.asarray(Image.open(tmp_path / "a.png").convert("L")).min() < 100


def test_reading_options_apply_to_files_and_data_frames(cli, tiny_store, tmp_path):
    store = pipeline.open(tiny_store)
    ink = store.ink("car-0-2")
    frame = pl.DataFrame({"id": "query", "line": ink.get_stroke_indices(), "x": ink.points[0], "up": -ink.points[1]})
    frame.write_csv(tmp_path / "query.csv")
    result = store.similar(frame, columns={"stroke": "line", "y": "up"}, y_up=True, top=1)
    assert result.select("query", "id", "similarity").rows() == [("query", "car-0-2", pytest.approx(1, abs=1e-5))]
    arguments = ["--columns", "stroke=line", "--columns", "y=up", "--y-up", "--top", 1, "--json"]
    assert cli("similar", tiny_store, tmp_path / "query.csv", *arguments).json == result.to_dicts()


def test_where_limits_the_candidates(tiny_store):
    result = pipeline.open(tiny_store).similar(["sun-0-0", "sun-0-1"], where="id = 'sun-0-1'")
    assert result.select("query", "id").rows() == [("sun-0-0", "sun-0-1")]


def test_text_query_ranks_by_the_embedded_prompt(cli, tiny_store, tmp_path, monkeypatch):
    assert "no text encoder" in cli("similar", tiny_store, "--text", "a car").err
    rows = read_store_contents(tiny_store, "geometry")
    vectors = {"a sketch of a car.": get_vector(rows, "geometry", "car-0-2", -1)}
    monkeypatch.setattr(
        registry, "embed_texts", lambda definition, weights, texts: np.array([vectors[text] for text in texts])
    )
    best = cli("similar", tiny_store, "--text", "a car", "--top", 2, "--json", "--picture", tmp_path / "a.png").json[0]
    assert (best["query"], best["id"]) == ("a car", "car-0-2")
    assert (tmp_path / "a.png").exists()


@pytest.mark.parametrize("options", [{}, {"query": "sun-0-0", "text": "a car"}])
def test_exactly_one_kind_of_query_is_required(tiny_store, options):
    with pytest.raises(UsageError, match="exactly one"):
        pipeline.open(tiny_store).similar(**options)


def test_computing_a_query_with_stored_code_requires_trust(cli, tmp_path):
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten()).eval()
    program = torch.export.export(network, (torch.rand(2, 3, 32, 32),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, tmp_path / "network.pt2")
    source = write_ndjson(tmp_path / "a.ndjson", map(make_drawing, range(2)))
    store = tmp_path / "store"
    pipeline.extract(source, store, features="torch", weights=tmp_path / "network.pt2", size=32)
    assert [row["id"] for row in cli("similar", store, "0", "--json").json] == ["1"]
    refused = cli("similar", store, source)
    assert (refused.status, "--trust-code" in refused.err) == (2, True)
    assert [row["id"] for row in cli("similar", store, source, "--top", 1, "--trust-code", "--json").json] == ["0", "1"]
