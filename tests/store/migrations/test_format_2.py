"""The store in tests/fixtures/version-2."""

import json
import pickle
import shutil
from itertools import count

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.io.locations import Directory
from pipeline.store.metadata.resolution import resolve_drawings
from pipeline.store.writer import open_writer
from tests.factories import ROOT, make_drawing
from tests.stores import StoreFixture

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def study(tmp_path):
    study = StoreFixture(shutil.copytree(FIXTURES / "version-2", tmp_path / "copy"))
    study.path = study.directory / "store"
    return study


def read_all_rows(path):
    return pipeline.open(path).strokes("geometry", variants=True).collect().sort("row", "id")


@pytest.mark.parametrize("version", [1, 2])
def test_first_write_commits_exactly_what_readers_saw(tmp_path, version):
    path = shutil.copytree(FIXTURES / f"version-{version}/store", tmp_path / "renamed")
    before = pickle.loads(pickle.dumps(pipeline.open(FIXTURES / f"version-{version}/store").snapshot()))
    with open_writer(Directory.from_path(path)) as writer:
        after = writer.read_snapshot()
        assert resolve_drawings(after)[0].manifest == after.manifest
    assert (before.manifest.format_version, after.manifest.format_version) == (version, 3)
    assert (before.manifest.store_id, before.manifest.decisions) == (after.manifest.store_id, after.manifest.decisions)
    for table in after.manifest.tables:
        assert_frame_equal(before.scan_table(table).collect(), after.scan_table(table).collect())
    pipeline.open(path).gc()
    assert not (path / "said").exists() and not pipeline.open(path).verify().damaged


def test_decisions_are_preserved_and_can_be_undone(study):
    expected = json.loads((study.directory / "expected.json").read_text())
    assert study.store.decisions().decisions["kind"].to_list() == expected["decisions"]
    assert len(read_all_rows(study.path).filter(pl.col("variant") > 0)) == expected["variant_rows"]
    study.ingest("later.ndjson", [make_drawing(50, "later")])
    assert study.read_column("split")["later"] == "test"
    changes = study.store.decisions(undo=[5, 6, 8]).changes
    assert (changes.added, study.read_column("label")["a#2"]) == (1, "a")
    assert study.store.info()["columns"] == {"writer": "text", "fold": "int"}


def test_labels_taken_from_the_file_name_are_kept_but_not_given_to_new_records(study):
    before = study.store.drawings().select("id", "label", "split", "fold").collect().sort("id")
    summary = study.ingest("a.ndjson")
    assert (summary.added, summary.relabelled, summary.moved) == (0, 0, 0)
    assert_frame_equal(study.store.drawings().select(before.columns).collect().sort("id"), before)
    source = study.directory / "a.ndjson"
    source.write_text(source.read_text() + '{"drawing": [[[0, 1], [0, 1]]]}\n')
    assert any("No label for 1 drawing" in note for note in study.ingest("a.ndjson").notes)
    labels = {id: label for id, label in study.read_column("label").items() if id.startswith("a#")}
    assert labels == {"a#1": "a", "a#2": "b", "a#3": "a", "a#5": "a", "a#6": None}


class SimulatedCrash(BaseException):
    pass


def patch_writes_to_crash(patch, successful_count):
    calls = count()

    def wrap(method):
        def call(*arguments):
            if next(calls) >= successful_count:
                raise SimulatedCrash
            return method(*arguments)

        return call

    for name in ("write_bytes", "create_file", "delete_files"):
        patch.setattr(Directory, name, wrap(getattr(Directory, name)))


def test_crash_at_any_write_of_the_migration_loses_nothing(study, monkeypatch):
    before = read_all_rows(study.path)
    for successful_count in count():
        path = shutil.copytree(study.path, study.directory / str(successful_count))
        with monkeypatch.context() as patch:
            patch_writes_to_crash(patch, successful_count)
            try:
                with open_writer(Directory.from_path(path)):
                    pass
                break
            except SimulatedCrash:
                pass
        assert read_all_rows(path).equals(before) and not pipeline.open(path).verify().damaged
        with open_writer(Directory.from_path(path)) as writer:
            assert writer.read_snapshot().manifest.format_version == 3
        assert read_all_rows(path).equals(before)
    assert successful_count > 10
