import errno
import shutil
from unittest.mock import Mock

import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.errors import CorruptionError
from pipeline.io.locations import Directory
from tests.factories import flip_bit, make_drawing, read_store_contents


@pytest.mark.parametrize("copy_exists", [True, False])
def test_loss_of_the_newest_manifests_gives_no_drawing_the_features_of_another(study, copy_exists):
    for path in sorted(study.path.glob("manifests/*"))[-4:]:
        path.unlink()
    if copy_exists:
        with pytest.raises(CorruptionError, match=r"manifests/.* is missing"):
            pipeline.open(study.path)
    else:
        (study.path / "latest.json").unlink()
    study.ingest("c.ndjson", map(make_drawing, range(20, 24)))
    assert study.extract().drawings == (13 if copy_exists else 9)
    pipeline.extract(study.directory / "c.ndjson", study.directory / "clean", features="geometry")
    expected = read_store_contents(study.directory / "clean", "geometry").select("id", "geometry")
    actual = read_store_contents(study.path, "geometry").join(expected, on="id", how="semi")
    assert_frame_equal(actual.select(expected.columns), expected)


@pytest.mark.parametrize("is_written_since", [False, True])
def test_missing_array_directory_is_corruption_and_is_repaired(cli, study, is_written_since):
    before = read_store_contents(study.path, "geometry")
    shutil.rmtree(next(study.path.glob("features/*.zarr")))
    if is_written_since:
        study.ingest("a.ndjson")
    with pytest.raises(CorruptionError, match=r"c\.0\.0 is missing"):
        read_store_contents(study.path, "geometry")
    assert cli("verify", study.path).status == 1
    assert study.extract().computed == 27 and cli("verify", study.path).status == 0
    assert_frame_equal(read_store_contents(study.path, "geometry"), before)


def test_verify_reports_on_a_read_only_store(cli, study, monkeypatch):
    (shard,) = study.path.glob("features/*/c.1.0")
    flip_bit(shard)
    monkeypatch.setattr(Directory, "write_bytes", Mock(side_effect=OSError(errno.EROFS, "Read-only file system")))
    result = cli("verify", study.path, "--json")
    assert list(result.json["damaged"]) == [str(shard.relative_to(study.path))] and "cannot be written" in result.err
