import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import HTTPException

import pipeline
from pipeline.drawing import Drawing, Ink
from pipeline.server import collection
from pipeline.server.collection import Collection
from tests.factories import read_sources, write_ndjson
from tests.server.process import DOT, make_stroke, save_drawing, send_request, start_server


def make_drawing(drawing_id="", label="cat", writer="ann"):
    return Drawing(Ink.from_strokes([make_stroke(0)]), drawing_id, label, columns={"writer": writer})


def list_records(directory):
    drawings, rejects = read_sources(directory)
    assert not rejects
    return sorted((drawing.id, drawing.label, drawing.columns["writer"]) for drawing in drawings)


def test_confirmed_drawings_survive_kills_and_are_saved_once(tmp_path):
    labels = ["../cat", "007", "猫"]
    directory = tmp_path / "new" / "drawings"
    bodies = [{"label": labels[index % 3], "writer": "01", "strokes": [make_stroke(index)]} for index in range(12)]
    for stop in (6, 12):
        with start_server("--collect", directory) as url, ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda body: save_drawing(url, body)[0], bodies[:stop] * 2)) == {200}
            assert save_drawing(url, bodies[0] | {"label": "dog"})[0] == 409
            assert send_request(url, "predict", bodies[0])[0] == 404
            counts = {entry["label"]: entry["count"] for entry in send_request(url, "collection")[1]}
            assert counts == dict.fromkeys(labels, stop // 3)
    pipeline.ingest(directory, tmp_path / "store")
    store = pipeline.open(tmp_path / "store")
    drawings = store.drawings().collect()
    assert sorted(drawings["label"]) == sorted(labels * 4)
    assert set(drawings["writer"]) == {"01"}
    assert store.ink(drawings["id"][0]).points[2].tolist() == [0, 0.01, 0.02]


def test_failed_write_is_not_confirmed_and_corrupts_nothing(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    bodies = [{"label": "cat", "strokes": [make_stroke(y, size)]} for y, size in enumerate([500, 3, 500, 3])]
    with start_server("--collect", tmp_path, preexec_fn=limit_file_size) as url:
        responses = [save_drawing(url, body) for body in bodies]
    assert [status for status, _ in responses] == [507, 200, 507, 200]
    assert responses[-1][1] == [{"label": "cat", "count": 2}]
    assert list(map(len, read_sources(tmp_path))) == [2, 0]


def test_equal_ink_from_a_second_writer_is_saved(tmp_path):
    drawings = Collection(str(tmp_path))
    for writer in ("ann", "bob", "ann"):
        drawings.save(make_drawing(writer=writer))
    assert sorted(writer for *_, writer in list_records(tmp_path)) == ["ann", "bob"]
    pipeline.ingest(tmp_path, tmp_path / "store")
    assert sorted(pipeline.open(tmp_path / "store").drawings().collect()["writer"]) == ["ann", "bob"]


@pytest.mark.parametrize("max_file_bytes", [1, collection.MAX_FILE_BYTES])
def test_record_is_replaced_and_deleted_by_id_after_a_restart(tmp_path, monkeypatch, max_file_bytes):
    monkeypatch.setattr(collection, "MAX_FILE_BYTES", max_file_bytes)
    drawings = Collection(str(tmp_path))
    drawings.save(make_drawing("a"))
    drawings.save(make_drawing("b", label='"key_id":"a"'))
    drawings = Collection(str(tmp_path))
    drawings.save(make_drawing("a", "dog", "bob"))
    assert list_records(tmp_path) == [("a", "dog", "bob"), ("b", '"key_id":"a"', "ann")]
    for _ in range(2):
        drawings.delete("b")
    assert drawings.get_counts() == [{"label": "dog", "count": 1}]
    drawings.delete("a")
    assert not list(tmp_path.iterdir())


def test_delayed_request_does_not_overwrite_a_later_one(tmp_path):
    drawings = Collection(str(tmp_path))
    drawings.save(make_drawing("a", writer="bob"), revision=2)
    drawings.delete("b", revision=4)
    for drawing_id in "ab":
        with pytest.raises(HTTPException, match="409"):
            drawings.save(make_drawing(drawing_id), revision=1)
    assert list_records(tmp_path) == [("a", "cat", "bob")]


def test_files_from_elsewhere_are_counted_but_never_changed(tmp_path):
    write_ndjson(tmp_path / "mine.ndjson", [make_drawing("a")])
    drawings = Collection(str(tmp_path))
    with pytest.raises(HTTPException, match="409"):
        drawings.delete("a")
    assert drawings.get_counts() == [{"label": "cat", "count": 1}]
    assert list_records(tmp_path) == [("a", "cat", "ann")]


def test_labels_are_counted_as_ingest_normalises_them(tmp_path):
    drawings = Collection(str(tmp_path))
    drawings.save(make_drawing("a", "caf\u00e9"))
    drawings.save(make_drawing("b", "cafe\u0301"))
    assert drawings.get_counts() == [{"label": "caf\u00e9", "count": 2}]


def test_page_without_a_label_is_saved_once(tmp_path):
    page = Drawing(Ink.from_strokes([DOT]), stroke_labels=["text"])
    Collection(str(tmp_path)).save(page)
    drawings = Collection(str(tmp_path))
    drawings.save(page)
    assert drawings.get_counts() == [{"label": None, "count": 1}]


@pytest.mark.parametrize("limit", ["MAX_DIRECTORY_BYTES", "MAX_LABELS"])
def test_directory_limits_are_enforced(tmp_path, monkeypatch, limit):
    drawings = Collection(str(tmp_path))
    drawings.save(make_drawing("a"))
    monkeypatch.setattr(collection, limit, 1)
    with pytest.raises(HTTPException, match="413"):
        drawings.save(make_drawing("b", "dog"))


def test_serve_needs_a_run_or_a_local_directory(cli):
    assert "--collect" in cli("serve").err
    assert "local directory" in cli("serve", "--collect", "s3://bucket/drawings").err
