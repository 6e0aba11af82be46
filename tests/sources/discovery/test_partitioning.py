import tarfile
import zipfile

import pytest

from pipeline.sources.discovery import partitioning
from pipeline.sources.discovery.listing import SourceFile
from tests.sources.results import describe_drawings, read_source, write_file

SVG = '<svg><path d="M0 0 1 1"/></svg>'


@pytest.mark.parametrize(("megabytes", "expected"), [([50], [50]), ([500, 50, 1], [500]), ([50] * 8, [])])
def test_compressed_file_is_copied_only_if_cores_would_be_idle(megabytes, expected):
    files = [SourceFile("a.ndjson.gz", "", "a.ndjson.gz", "", size << 20, None) for size in megabytes]
    assert [file.size >> 20 for file in partitioning.select_files_to_partition(files, core_count=2)] == expected


def test_partitions_of_a_zip_archive_cover_each_member_once(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioning, "PARTITION_FILES", 2)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for index in range(5):
            archive.writestr(f"{'train' if index < 4 else 'test'}/{index}.svg", SVG)
    result = read_source(tmp_path / "a.zip", scratch=tmp_path / "scratch")
    assert result.partition_count == 3
    assert [drawing.split for drawing in result.drawings] == ["train"] * 4 + ["test"]
    assert describe_drawings(result.drawings) == describe_drawings(read_source(tmp_path / "a.zip").drawings)


def test_tar_archive_that_ends_between_members_is_rejected(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in ("1.svg", "2.svg"):
            archive.add(write_file(tmp_path / name, SVG), name)
    truncated = (tmp_path / "a.tar").read_bytes()[: 2 * tarfile.BLOCKSIZE]
    result = read_source(write_file(tmp_path / "a.tar", truncated))
    assert [drawing.id for drawing in result.drawings] == ["1"]
    assert ["cut off" in reject.reason for reject in result.rejects] == [True]
