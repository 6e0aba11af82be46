import shutil

import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import StoreError
from pipeline.store.format import parts, paths
from tests.factories import make_drawing, read_store_contents
from tests.stores import StoreFixture


def test_gc_leaves_user_files_and_links(study):
    (array_path,) = study.path.glob("features/*.zarr")
    names = [f"{name}/user.parquet" for name in (*paths.DIRECTORIES, "staging/deep")]
    names += ["manifests/1.json", "features/own.zarr/c.0.0", "a.partial", f"other/{'0' * 20}.parquet"]
    user_files = [study.write_lines(f"s/{name}", "content") for name in names]
    (study.path / "features/empty").mkdir()
    shutil.move(array_path, study.directory / "elsewhere")
    array_path.symlink_to(study.directory / "elsewhere")
    study.store.remove(source=study.directory / "b.ndjson")
    before = read_store_contents(study.path, "geometry")
    assert study.store.gc().files > 0 and not study.store.verify().damaged
    assert all(path.exists() for path in [*user_files, study.path / "features/empty"]) and array_path.is_symlink()
    assert_frame_equal(read_store_contents(study.path, "geometry"), before)


def test_gc_frees_shards_when_the_features_directory_is_a_link(study):
    shutil.move(study.path / "features", study.directory / "elsewhere")
    (study.path / "features").symlink_to(study.directory / "elsewhere")
    study.store.remove(source=study.directory / "b.ndjson")
    study.store.gc()
    assert [path.name for path in study.directory.glob("elsewhere/*/c.*")] == ["c.0.0"]


@pytest.mark.parametrize("removal", [{"features": "geometry"}, {"source": "b.ndjson"}])
def test_readers_that_are_open_during_gc_get_an_error_and_never_nan(study, removal, monkeypatch):
    monkeypatch.chdir(study.directory)
    store = study.store
    frame = store.strokes("geometry")
    array = store.array("geometry")
    dataset = store.dataset("geometry")
    store.remove(**removal)
    store.gc()
    for read in (frame.collect, lambda: array[1024], lambda: dataset[8]):
        with pytest.raises(StoreError, match="gc has run"):
            read()


def test_parts_are_merged_as_they_are_added_and_gc_leaves_what_one_ingest_would(tmp_path, monkeypatch):
    def get_total_size(path):
        return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())

    monkeypatch.setattr(parts, "ALWAYS_MERGED_ROWS", 0)
    study = StoreFixture(tmp_path)
    for seed in range(31):
        study.ingest(f"data/{seed}.ndjson", [make_drawing(seed)])
        assert max(map(len, study.store.snapshot().manifest.tables.values())) <= 4
    pipeline.ingest(tmp_path / "data", tmp_path / "once")
    study.store.gc()
    assert max(map(len, study.store.snapshot().manifest.tables.values())) == 1
    assert get_total_size(study.path) < 1.5 * get_total_size(tmp_path / "once")
    assert_frame_equal(*(read_store_contents(path).drop("split") for path in (study.path, tmp_path / "once")))
