import io
import json
import zipfile

import pytest

from pipeline.datasets.fetching import read_sketch_names
from pipeline.io import http
from tests.factories import DATA, requires_data
from tests.io.servers import serve_files

LINES = [f"{json.dumps({'key_id': str(index), 'drawing': [[[0, index], [0, 9]]]})}\n".encode() for index in range(99)]
NDJSON = b"".join(LINES)


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(http, "INITIAL_DELAY_SECONDS", 0)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for number in range(1, 5):
            archive.writestr(f"svg/cat/{number}.svg", f'<svg><path d="M0 0 L{number} 1"/></svg>')
    files = {"/alarm clock.ndjson": NDJSON, "/page.ndjson": b"<html>", "/sketches_svg.zip": buffer.getvalue()}
    for split, first in {"train": 1, "val": 31, "test": 61}.items():
        files[f"/{split}_split_files.txt"] = f"/data/cat/{first}.png 0\n/data/cat/{first + 29}.png 0\n".encode()
    with serve_files(files) as server:
        yield server


@pytest.fixture
def fetch(cli, mirror, tmp_path):
    return lambda *arguments: cli("fetch", *arguments, "--to", tmp_path, "--mirror", f"{mirror.url}/?token=a")


def test_limited_download_is_extended_later(fetch, mirror, tmp_path):
    assert fetch("quickdraw", "alarm clock", "--limit", 7).status == 0
    assert (tmp_path / "alarm clock.ndjson").read_bytes() == b"".join(LINES[:7])
    for _ in range(2):
        assert fetch("quickdraw", "alarm clock").status == 0
        assert (tmp_path / "alarm clock.ndjson").read_bytes() == NDJSON
    assert set(mirror.requested_paths) == {"/alarm%20clock.ndjson?token=a"}


def test_interrupted_download_resumes(fetch, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "MAX_ATTEMPTS", 2)
    mirror.truncation_count = 3
    assert fetch("quickdraw", "alarm clock").status == 1
    assert not (tmp_path / "alarm clock.ndjson").exists()
    assert fetch("quickdraw", "alarm clock").status == 0
    assert (tmp_path / "alarm clock.ndjson").read_bytes() == NDJSON
    assert mirror.requested_offsets == [0, 500, 1000, 1500]


def test_invalid_category_or_response_leaves_no_file(fetch, tmp_path):
    assert "404" in fetch("quickdraw", "dodo").err
    assert fetch("quickdraw", "../up").status == 2
    assert "something other than the requested file" in fetch("quickdraw", "page").err
    assert not list(tmp_path.iterdir())


def test_unrelated_file_is_not_extended(fetch, tmp_path):
    (tmp_path / "alarm clock.ndjson").write_text("unrelated\n")
    assert fetch("quickdraw", "alarm clock").status == 1
    assert (tmp_path / "alarm clock.ndjson").read_text() == "unrelated\n"


def test_tu_berlin_includes_authors_splits(fetch, tmp_path):
    assert [fetch("tu-berlin").status for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in tmp_path.glob("tu-berlin/cat/*")) == ["1.svg", "2.svg", "3.svg"]
    assert (tmp_path / "tu-berlin/cat/2.svg").read_text() == '<svg><path d="M0 0 L2 1"/></svg>'
    assert (tmp_path / "splits/tu-berlin-test.txt").read_text() == "cat/3.svg\n"


def test_tu_berlin_keeps_edited_files(fetch, tmp_path):
    fetch("tu-berlin")
    split_list = tmp_path / "splits/tu-berlin-test.txt"
    sketch = tmp_path / "tu-berlin/cat/1.svg"
    split_list.write_text("edited")
    sketch.write_text("edited")
    assert "tu-berlin-test.txt already exists" in fetch("tu-berlin").err
    assert (split_list.read_text(), sketch.read_text()) == ("edited", "edited")
    assert fetch("tu-berlin", "--replace").status == 0
    assert split_list.read_text() == "cat/3.svg\n"


@requires_data
@pytest.mark.parametrize(("split", "sketches_per_class"), [("val", 10), ("test", 14)])
def test_real_lists_name_sketches_of_paper(split, sketches_per_class):
    sketches = read_sketch_names(DATA / "tu-berlin-160-lists" / f"{split}_split_files.txt")
    assert len({sketch.partition("/")[0] for sketch in sketches}) == 160
    assert len(sketches) == 160 * sketches_per_class
