"""The promises of docs/store.md, in a local directory and on S3, each as store and as source."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import CorruptionError, SourceError, StoreError, VersionError
from pipeline.io.locations import Directory, get_filesystem
from pipeline.sources import reading
from pipeline.sources.discovery import listing, partitioning
from pipeline.sources.parsing import lines
from pipeline.store.format import manifests
from pipeline.store.writer import open_writer
from pipeline.writers import format_ndjson
from tests.factories import extract_code_blocks, make_drawing, read_store_contents, write_ndjson


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.faults)])
def root(request, tmp_path):
    return Directory.from_path(tmp_path if request.param == "local" else request.getfixturevalue("bucket"))


def write_source(root, name, seeds):
    root.write_bytes(f"data/{name}", b"".join(format_ndjson(make_drawing(seed, stroke_count=30)) for seed in seeds))
    return f"{root}/data/{name}"


def extract_geometry(root, source=()):
    return pipeline.extract(source, f"{root}/s", features="geometry")


@pytest.fixture
def directory(root):
    """A store with three shards."""
    write_source(root, "a.ndjson", range(80))
    assert extract_geometry(root, f"{root}/data").computed == 2400
    return root / "s"


def test_exactly_one_of_many_writers_creates_a_file(root):
    with ThreadPoolExecutor(4) as pool:
        created = list(pool.map(lambda number: root.create_file("a/b", bytes([number])), range(4)))
    assert sum(created) == 1 and root.read_bytes("a/b") == bytes([created.index(True)])
    assert (root.list_names("a"), root.list_sizes("a"), root.list_names("none")) == (["b"], {"a/b": 1}, [])


@pytest.mark.faults
@pytest.mark.parametrize(("stored", "is_created"), [(b"ours", True), (None, True), (b"theirs", False)])
def test_put_with_a_lost_reply_is_judged_by_the_stored_content(bucket, monkeypatch, stored, is_created):
    s3, _ = get_filesystem(bucket)
    put = s3.pipe_file
    calls = []

    def fail_once(path, data, **options):
        calls.append(path)
        if len(calls) > 1:
            return put(path, data, **options)
        if stored:
            put(path, stored)
        raise OSError("409: a message that only this server uses")

    with monkeypatch.context() as patch:
        patch.setattr(s3, "pipe_file", fail_once)
        assert Directory.from_path(bucket).create_file("a", b"ours") == is_created
    assert Directory.from_path(bucket).read_bytes("a") == (stored or b"ours")
    assert len(calls) == (1 if stored else 2)


@pytest.mark.faults
def test_directory_made_in_the_s3_console_can_become_a_store(bucket, s3):
    name, _, key = bucket.removeprefix("s3://").partition("/")
    s3.call_s3("put_object", Bucket=name, Key=f"{key}/s/", Body=b"")
    root = Directory.from_path(bucket)
    assert pipeline.ingest(write_source(root, "a.ndjson", [1]), f"{root}/s").drawings == 1


def test_directory_with_other_files_does_not_become_a_store(tmp_path, sketches):
    source = write_ndjson(tmp_path / "a.ndjson", [make_drawing(1)])
    with pytest.raises(SourceError, match=r"in(side)? the store"):
        pipeline.ingest(source, tmp_path)
    with pytest.raises(StoreError, match="holds other files"):
        pipeline.ingest(sketches, tmp_path)


def test_rows_are_computed_once(root, directory):
    before = directory.list_sizes()
    assert extract_geometry(root, f"{root}/data").computed == 0
    assert directory.list_sizes() == before
    write_source(root, "a.ndjson", [500, *range(80)])
    assert extract_geometry(root, f"{root}/data/*.ndjson").computed == 30


def test_large_source_is_read_in_partitions(root, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 5000)
    partitions = partitioning.partition_file(listing.list_sources([write_source(root, "a.ndjson", range(20))]).files[0])
    assert len(partitions) > 2
    metadata, _ = reading.concat_batches([batch for part in partitions for batch in reading.read_partition(part)])
    assert metadata["id"].to_list() == list(map(str, range(20)))


def truncate(data):
    return data[: len(data) // 2]


def flip_one_bit(data):
    return data[:99] + bytes([data[99] ^ 1]) + data[100:]


@pytest.mark.parametrize("corrupt", [None, truncate, flip_one_bit])
@pytest.mark.parametrize(
    ("name", "row_count"), [("/c.1.0", 1024), ("strokes/", 0), ("drawings/", 0), ("manifests/", 0)]
)
def test_corruption_is_an_error_and_only_that_file_is_repaired(cli, root, directory, corrupt, name, row_count):
    before = read_store_contents(directory.url, "geometry")
    path = max(path for path in directory.list_sizes() if name in path and not path.endswith(".spare"))
    if corrupt:
        directory.write_bytes(path, corrupt(directory.read_bytes(path)))
    else:
        directory.delete_files([path])
    with pytest.raises(CorruptionError, match="pipeline verify"):
        read_store_contents(directory.url, "geometry")
    result = cli("verify", directory, "--json")
    assert (result.status, list(result.json["damaged"])) == (1, [path])
    assert extract_geometry(root).computed == row_count
    assert cli("verify", directory).status == 0
    assert_frame_equal(read_store_contents(directory.url, "geometry"), before)


def test_uncommitted_shard_is_absent_and_refused_for_training(root, directory):
    directory.delete_files([path for path in directory.list_sizes() if path.endswith("commits/1.json")])
    assert read_store_contents(directory.url, "geometry")["geometry"].null_count() == 1024
    assert np.isnan(pipeline.open(directory.url).array("geometry")[1024:2048]).all()
    with pytest.raises(StoreError, match="not extracted"):
        pipeline.open(directory.url).dataset("geometry")
    assert extract_geometry(root).computed == 1024


def test_two_writers_lose_nothing_and_a_reader_sees_complete_commits(root, directory):
    sources = [write_source(root, "b.ndjson", range(100, 140)), write_source(root, "c.ndjson", range(120, 170))]
    drawing_counts = set()
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(extract_geometry, root, source) for source in sources]
        while not drawing_counts or not all(writer.done() for writer in writers):
            drawing_counts.add(len(read_store_contents(directory.url, "geometry")) // 30)
        assert all(writer.result().rejected == 0 for writer in writers)
    assert drawing_counts <= {80, 120, 130, 150}
    pipeline.extract(f"{root}/data", f"{root}/clean", features="geometry")
    assert_frame_equal(*(read_store_contents(f"{root}/{name}", "geometry").drop("split") for name in ("s", "clean")))


def test_remove_and_gc_free_only_the_removed_rows(cli, root, directory):
    expected = read_store_contents(directory.url, "geometry").filter(pl.col("id") != "7")
    second_source = write_source(root, "b.ndjson", range(100, 180))
    extract_geometry(root, second_source)
    assert cli("remove", directory, "--id", "nobody", "--source", second_source).status == 1
    assert cli("remove", directory, "--id", "7", "--source", second_source, "--json").json == {"dropped": 81}
    with open_writer(directory):
        assert "is writing" in cli("gc", directory).err
    assert cli("gc", directory).status == cli("verify", directory).status == 0
    assert sum("/c." in path for path in directory.list_sizes()) == 3
    assert_frame_equal(read_store_contents(directory.url, "geometry"), expected)
    assert extract_geometry(root, f"{root}/data").drawings == 159
    assert read_store_contents(directory.url, "geometry")["geometry"].null_count() == 0


def test_newer_format_is_refused_with_its_version(root, directory):
    directory.write_bytes(manifests.get_manifest_path(99), json.dumps({"format_version": 4}).encode())
    with pytest.raises(VersionError, match="format version 4"):
        pipeline.open(directory.url)
    with pytest.raises(VersionError, match="format version 4"):
        extract_geometry(root, f"{root}/data")


def test_documented_example_reads_a_store_without_the_package(tiny_store, tmp_path):
    (tmp_path / "store").symlink_to(tiny_store)
    epilogue = """
import sys, duckdb, numpy
parts = [str(store / part["path"]) for part in manifest["tables"]["drawings"]]
assert "pipeline" not in sys.modules
numpy.savez("actual", x=points["x"].explode(), count=duckdb.read_parquet(parts).count("*").fetchall(), **features)
"""
    subprocess.run([sys.executable, "-c", extract_code_blocks("store.md") + epilogue], cwd=tmp_path, check=True)
    store = pipeline.open(tiny_store)
    expected = store.strokes("geometry").filter(id=store.drawings().collect()["id"].min()).collect()
    with np.load(tmp_path / "actual.npz") as actual:
        assert np.array_equal(actual["geometry"], expected["geometry"].to_numpy())
        assert np.array_equal(actual["x"], expected["x"].explode())
        assert actual["count"] == store.info()["drawings"]
