"""The store drops only what is known to be deleted, and recognises sources that have moved."""

import shutil
import zipfile
from dataclasses import replace

import polars as pl
import pytest

import pipeline
from pipeline.errors import SourceError
from pipeline.writers import format_inkml, format_svg
from tests.factories import make_drawing, make_ink, read_store_contents, write_ndjson

NAMED = [make_drawing(seed) for seed in range(40)]
POSITIONAL = [make_drawing(seed, "") for seed in range(40)]


def format_page(seed):
    return format_inkml(make_ink(seed), ["prose", "figure", "prose"])


def test_reading_options_stay_with_their_files_under_any_root(study):
    def read_stroke_labels():
        return set(
            read_store_contents(study.path).group_by("id").agg(pl.col("stroke_label").str.join(" "))["stroke_label"]
        )

    study.write_lines("old/pages/1.inkml", format_page(1))
    study.write_lines("old/pages/2.inkml", format_page(2))
    study.ingest("old/pages", text_values=["prose"])
    study.write_lines("old/pages/1.inkml", format_page(1), "<!-- changed -->")
    study.write_lines("old/pages/3.inkml", format_page(3))
    for source in ("old/pages", "old/pages/2.inkml", "old"):
        study.ingest(source)
        assert (read_stroke_labels(), sorted(study.read_column("ink"))) == ({"text non-text text"}, ["1", "2", "3"])
    shutil.move(study.directory / "old", study.directory / "new")
    assert (study.ingest("new/pages").drawings, read_stroke_labels()) == (3, {"text non-text text"})
    assert study.ingest("new/pages", text_values=["figure"]).relabelled == 3


@pytest.mark.parametrize("drawings", [NAMED, POSITIONAL], ids=["named", "positional"])
def test_directory_that_is_moved_and_edited_at_once_is_the_same_source(study, drawings):
    for number in range(4):
        write_ndjson(study.directory / f"old/{number}.ndjson", drawings[10 * number : 10 * number + 10])
    study.ingest("old")
    before = study.read_column("split", by="ink")
    shutil.rmtree(study.directory / "old")
    for number in range(3):
        first, *rest = drawings[10 * number + 1 : 10 * number + 10]
        write_ndjson(study.directory / f"new/{number}.ndjson", [replace(first, ink=make_ink(100 + number)), *rest])
    summary = study.ingest("new")
    assert (summary.drawings, summary.moved, summary.renamed) == (27, 0, [])
    assert len(study.read_column("split", by="ink").items() & before.items()) == 24


def test_moved_and_renamed_file_computes_nothing(study):
    write_ndjson(study.directory / "old/a.ndjson", NAMED[:2])
    study.ingest("old")
    study.extract()
    shutil.move(study.directory / "old", study.directory / "new")
    (study.directory / "new/a.ndjson").rename(study.directory / "new/b.ndjson")
    assert (study.ingest("new").drawings, study.extract().computed) == (2, 0)


def test_copy_is_not_a_move_while_the_original_exists(study):
    study.ingest("old/a.ndjson", NAMED)
    assert study.ingest("new/a.ndjson", NAMED[:30]).drawings == 40


@pytest.mark.parametrize("state", ["missing", "empty", "unreadable", "invalid"])
def test_source_that_cannot_be_read_drops_nothing(study, state):
    study.ingest("a.ndjson", NAMED[:2])
    path = study.directory / "a.ndjson"
    path.unlink()
    if state == "unreadable":
        path.symlink_to(path)
    elif state != "missing":
        path.write_text("" if state == "empty" else "<html>try later</html>")
    with pytest.raises(SourceError):
        study.ingest("a.ndjson")
    assert list(study.read_column("ink")) == ["0", "1"]


def test_temporarily_unreadable_file_is_read_again(study):
    write_ndjson(study.directory / "data/a.ndjson", NAMED[:1])
    target = study.directory / "mounted.ndjson"
    (study.directory / "data/b.ndjson").symlink_to(target)
    summaries = [study.ingest("data"), study.ingest("data")]
    write_ndjson(target, NAMED[1:2])
    summaries.append(study.ingest("data"))
    target.unlink()
    summaries.append(study.ingest("data"))
    assert [(summary.rejected, summary.drawings) for summary in summaries] == [(1, 1), (1, 1), (0, 2), (1, 2)]


def test_record_that_becomes_invalid_keeps_its_drawing(study):
    study.ingest("a.ndjson", NAMED[:2])
    path = study.directory / "a.ndjson"
    path.write_text(path.read_text()[:-9])
    summary = study.ingest("a.ndjson")
    assert (summary.rejected, summary.drawings) == (1, 2)
    assert study.store.rejects().collect()["position"].to_list() == ["line 2"]
    assert study.ingest("a.ndjson", NAMED[:2]).rejected == 0


@pytest.mark.parametrize("mount_point_exists", [False, True])
def test_link_to_an_unmounted_disk_drops_nothing(study, mount_point_exists):
    write_ndjson(study.directory / "disk/deep/b.ndjson", NAMED[1:])
    write_ndjson(study.directory / "data/a.ndjson", NAMED[:1])
    (study.directory / "data/more").symlink_to(study.directory / "disk")
    study.ingest("data")
    shutil.move(study.directory / "disk", study.directory / "unmounted")
    if mount_point_exists:
        (study.directory / "disk").mkdir()
    summary = study.ingest("data")
    assert (summary.drawings, summary.rejected) == (40, 1) and "not mounted" in summary.first_rejects[0]
    (study.directory / "data/more").unlink()
    summary = study.ingest("data")
    assert (summary.drawings, summary.rejected) == (1, 0)


@pytest.mark.parametrize("source", ["data", "data/*.ndjson", "**/data"])
def test_deleted_file_that_was_named_alone_is_dropped_with_its_directory(study, source):
    write_ndjson(study.directory / "data/a.ndjson", NAMED[:1])
    study.ingest("data/b.ndjson", NAMED[1:])
    (study.directory / "data/b.ndjson").unlink()
    assert study.ingest(source).dropped == 39


def test_chained_url_names_files_inside_an_archive(study):
    archive = study.directory / "all.zip"
    with zipfile.ZipFile(archive, "w") as file:
        for seed, name in enumerate(["cats/1.svg", "cats/2.svg", "dogs/1.svg"]):
            file.writestr(name, format_svg(make_ink(seed)))
    for source in (f"zip://cats/*.svg::{archive}", f"zip://cats::file://{archive}", f"zip://cats/2.svg::{archive}"):
        assert pipeline.ingest(source, study.path).rejected == 0
        assert study.read_column("label") == {"1": "cats", "2": "cats"}
    assert pipeline.ingest(f"zip://::{archive}", study.directory / "other").drawings == 3
