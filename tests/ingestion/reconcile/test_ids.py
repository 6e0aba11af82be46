"""Each row of the table on ids in docs/store.md."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.writers import format_svg
from tests.factories import make_drawing, make_ink
from tests.stores import StoreFixture


def count_computed_rows(study, name, drawings):
    study.ingest(name, drawings)
    return study.extract().computed


def test_same_id_and_ink_is_one_drawing_that_follows_the_source_that_changed_last(study):
    assert count_computed_rows(study, "a.ndjson", [make_drawing(1)]) == 3
    assert count_computed_rows(study, "b.ndjson", [make_drawing(1, label="new")]) == 0
    assert study.read_column("label") == {"1": "new"} and study.read_column("source")["1"].endswith("b.ndjson")
    study.ingest("a.ndjson", [make_drawing(1), make_drawing(2)])
    assert study.read_column("label")["1"] == "new"
    assert (study.ingest("b.ndjson", [make_drawing(3)]).dropped, study.read_column("label")["1"]) == (0, "a")
    study.ingest("b.ndjson", [make_drawing(1, label="new")])
    study.ingest("a.ndjson", [make_drawing(1, label="newer")])
    assert study.read_column("label") == {"1": "newer"}


def test_other_ink_from_the_same_source_replaces_the_drawing(study):
    count_computed_rows(study, "a.ndjson", [make_drawing(1), make_drawing(2)])
    assert study.ingest("a.ndjson", [make_drawing(1), make_drawing(3, id="2", stroke_count=5)]).edited == 1
    assert (study.extract().computed, study.read_column("n_strokes")) == (5, {"1": 3, "2": 5})


def test_other_ink_from_another_source_gets_a_suffix(study):
    study.ingest("a.ndjson", [make_drawing(1)])
    summary = study.ingest("b.ndjson", [make_drawing(2, id="1")])
    assert list(study.read_column("ink")) == ["1", *summary.renamed] == ["1", f"1~{make_ink(2).compute_digest()[:6]}"]
    assert study.ingest("b.ndjson", [make_drawing(2, id="1")]).drawings == 2


def test_equal_paths_in_two_sources_are_prefixed_with_their_directories(study):
    names = "left", "right", "later"
    paths = {name: study.write_lines(f"{name}/page.svg", format_svg(make_ink(seed))) for seed, name in enumerate(names)}
    pipeline.ingest([study.directory / "left", study.directory / "right"], study.path)
    study.ingest("later")
    assert study.read_column("source") == {f"{name}/page": str(path) for name, path in paths.items()}


def test_other_id_with_the_same_ink_shares_rows_and_split(study):
    count_computed_rows(study, "a.ndjson", [make_drawing(seed) for seed in range(9)])
    assert count_computed_rows(study, "b.ndjson", [make_drawing(seed, id=f"copy{seed}") for seed in range(9)]) == 0
    for values in map(study.read_column, ("row", "split")):
        assert all(values[f"copy{seed}"] == values[str(seed)] for seed in range(9))


def test_deleted_record_is_dropped_and_its_rows_stay(study):
    drawings = [make_drawing(1), make_drawing(2)]
    count_computed_rows(study, "a.ndjson", drawings)
    assert (study.ingest("a.ndjson", drawings[:1]).dropped, list(study.read_column("ink"))) == (1, ["1"])
    assert count_computed_rows(study, "a.ndjson", drawings) == 0


@pytest.mark.parametrize("id", [None, ""])
def test_line_inserted_at_the_top_costs_only_its_rows_and_moves_no_ink(study, id):
    drawings = [make_drawing(seed, id) for seed in range(30)]
    count_computed_rows(study, "a.ndjson", drawings)
    before = study.read_column("split", by="ink")
    assert count_computed_rows(study, "a.ndjson", [make_drawing(99, id, stroke_count=7), *drawings]) == 7
    assert before.items() <= study.read_column("split", by="ink").items()


@settings(max_examples=8)
@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.integers(0, 4), min_size=1), min_size=2, max_size=4))
def test_after_any_edits_the_store_mirrors_the_file_and_computes_no_ink_twice(tmp_path_factory, versions):
    study = StoreFixture(tmp_path_factory.mktemp("edits"))
    row_count = 0
    for version in versions:
        row_count += count_computed_rows(study, "a.ndjson", [make_drawing(seed, id) for id, seed in version.items()])
        stored = {id: study.store.ink(id).compute_digest() for id in study.read_column("ink")}
        assert stored == {id: make_ink(seed).compute_digest() for id, seed in version.items()}
    assert row_count == 3 * len({seed for version in versions for seed in version.values()})
