import os

import pytest

from pipeline.errors import UsageError
from pipeline.io.locations import Directory
from pipeline.io.outputs import create_output, write_outputs


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_file_created_concurrently_is_kept(tmp_path):
    with pytest.raises(UsageError, match="already exists"), create_output(str(tmp_path / "a"), replace=False) as path:
        path.write_text("output")
        (tmp_path / "a").write_text("concurrent")
    assert read_files(tmp_path) == {"a": "concurrent"}


@pytest.mark.parametrize("create_entry", [os.mkfifo, lambda path: path.symlink_to("unmounted/file")])
def test_only_regular_file_is_replaced(tmp_path, create_entry):
    create_entry(tmp_path / "a")
    with pytest.raises(UsageError, match="regular file"), create_output(str(tmp_path / "a"), replace=True):
        pass
    with pytest.raises(UsageError, match="regular file"):
        write_outputs(Directory.from_path(tmp_path), {"a": b""}, replace=True)


def test_failed_replacement_keeps_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), create_output(str(tmp_path / "a"), replace=True) as path:
        path.write_text(str(1 / 0))
    assert read_files(tmp_path) == {"a": "old"}


def test_conflicting_file_prevents_all_writes_unless_replaced(tmp_path):
    directory = Directory.from_path(tmp_path)
    write_outputs(directory, {"b": b"old"}, replace=False)
    write_outputs(directory, {"b": b"old"}, replace=False)
    with pytest.raises(UsageError, match=r"/b already exists.*--replace"):
        write_outputs(directory, {"a": b"new", "b": b"new"}, replace=False)
    assert read_files(tmp_path) == {"b": "old"}
    write_outputs(directory, {"a": b"new", "b": b"new"}, replace=True)
    assert read_files(tmp_path) == {"a": "new", "b": "new"}


def test_file_as_output_directory_is_an_error(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(UsageError, match="is a file, not a directory"):
        write_outputs(Directory.from_path(tmp_path / "a"), {"b": b""}, replace=True)
