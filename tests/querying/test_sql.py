import io

import polars as pl
from polars.testing import assert_frame_equal

import pipeline
from tests.factories import make_drawing, read_store_contents, write_ndjson


def test_output_formats_agree(cli, tiny_store, tmp_path):
    sql = "SELECT label, count(*) AS n FROM drawings GROUP BY label ORDER BY label"
    rows = cli("query", tiny_store, sql, "--json").json
    assert rows[0] == {"label": "car", "n": 14}
    assert pl.read_csv(io.StringIO(cli("query", tiny_store, sql, "--format", "csv").out)).to_dicts() == rows
    cli("query", tiny_store, sql, "--out", tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet").to_dicts() == rows
    assert cli("query", tiny_store, sql).out.splitlines()[2].split() == ["car", "14"]
    assert len(cli("query", tiny_store, "SELECT geometry FROM strokes LIMIT 1", "--json").json[0]["geometry"]) == 23


def test_unknown_extension_and_parquet_on_stdout_are_usage_errors(cli, tiny_store, tmp_path):
    for arguments in (["--out", tmp_path / "a.txt"], ["--format", "parquet"]):
        assert cli("query", tiny_store, "SELECT id FROM drawings", *arguments).status == 2


def test_annotating_with_a_csv_result_changes_nothing(detailed_store, tmp_path):
    expected = read_store_contents(detailed_store)
    store = pipeline.open(detailed_store)
    store.query("SELECT id, label, writer FROM drawings ORDER BY id", out=tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "id,label,writer\n'-1,'+,007\n1,'=,\n"
    store.annotate(tmp_path / "a.csv")
    assert_frame_equal(read_store_contents(detailed_store), expected)


def test_csv_of_strokes_can_be_ingested(detailed_store, tmp_path):
    pipeline.open(detailed_store).query("SELECT * FROM strokes", out=tmp_path / "a.csv")
    pipeline.ingest(tmp_path / "a.csv", tmp_path / "copy")
    assert_frame_equal(
        read_store_contents(tmp_path / "copy"), read_store_contents(detailed_store), check_column_order=False
    )


def test_table_shows_markup_and_control_characters_as_text(cli, tmp_path):
    pipeline.ingest(write_ndjson(tmp_path / "a.ndjson", [make_drawing(0, label="[/red]\x1b[2J")]), tmp_path / "store")
    text = cli("query", tmp_path / "store", "SELECT label FROM drawings").out
    assert "[/red]" in text
    assert "\x1b" not in text
