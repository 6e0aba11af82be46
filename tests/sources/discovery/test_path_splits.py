import shutil

import pytest

from pipeline import writers
from tests.factories import make_drawing, read_sources
from tests.sources.results import write_file

SVG = '<svg><path d="M0 0 1 1"/></svg>'
LINE = writers.format_ndjson(make_drawing(0, id="", label="a"))
# The label and the split of each file.
LAYOUTS = {
    "split above class": {"train/cat/1.svg": ("cat", "train"), "Valid/cat/1.svg": ("cat", "val")},
    "split below class": {"cat/train/1.svg": ("cat", "train"), "cat/test/1.svg": ("cat", "test")},
    "class named train": {"train/1.svg": ("train", None), "cat/1.svg": ("cat", None)},
    "class named train in a split": {"test/train/1.svg": ("train", "test"), "test/cat/1.svg": ("cat", "test")},
    "directory suffixes": {"TrainSet2/cat/1.svg": ("cat", "train"), "TestSet2/cat/1.svg": ("cat", "test")},
    "file names": {"train.ndjson": ("a", "train"), "dev.ndjson": ("a", "val"), "test.ndjson": ("a", "test")},
    "file suffixes": {"cat_train.ndjson": ("a", "train"), "cat_test.ndjson": ("a", "test")},
    "shards": {"train-00000-of-00002.ndjson": ("a", "train")},
    "file of the class train": {"train.ndjson": ("a", None), "cat.ndjson": ("a", None)},
    "unrelated names": {"pen_test.ndjson": ("a", None), "dev/contest.ndjson": ("a", None), "x/test.svg": ("x", None)},
}


def write_layout(directory, paths):
    for path in paths:
        write_file(directory / path, SVG if path.endswith(".svg") else LINE)
    return directory


def read_labels_and_splits(*sources):
    drawings, rejects = read_sources(*sources)
    assert not rejects
    return {drawing.id: (drawing.label, drawing.split) for drawing in drawings}


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_paths_give_splits(tmp_path, name, archive_format):
    source = write_layout(tmp_path / "data", LAYOUTS[name])
    if archive_format:
        source = shutil.make_archive(tmp_path / "archive", archive_format, source)
    assert read_labels_and_splits(source) == {path.partition(".")[0]: value for path, value in LAYOUTS[name].items()}


@pytest.mark.parametrize("source", ["test", "test/cat", "test/cat/1.svg", "test/*/*.svg"])
def test_split_does_not_depend_on_how_the_source_is_named(tmp_path, source):
    write_layout(tmp_path, ["train/cat/1.svg", "test/cat/1.svg"])
    assert list(read_labels_and_splits(tmp_path / source).values()) == [("cat", "test")]


def test_lone_directory_above_the_source_is_not_a_split(tmp_path):
    write_layout(tmp_path, ["test/cat/1.svg"])
    assert read_labels_and_splits(tmp_path / "test/cat") == {"1": ("cat", None)}


def test_archive_name_gives_a_split_and_a_record_overrides_it(tmp_path):
    write_layout(tmp_path / "data", ["cat/1.svg"])
    write_file(tmp_path / "data/a.ndjson", LINE.replace(b"{", b'{"split": "val", ', 1))
    archive = shutil.make_archive(tmp_path / "test", "zip", tmp_path / "data")
    assert read_labels_and_splits(archive) == {"cat/1": ("cat", "test"), "a": ("a", "val")}
