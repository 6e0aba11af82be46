import subprocess
import sys
from dataclasses import replace

import polars as pl

import pipeline
from pipeline.store.features import commits
from tests.factories import make_drawing


def test_repeated_extract_and_queries_load_neither_ray_nor_torch(store, sketches):
    program = f"""
import sys
from pipeline.cli.main import run_command
for command in [["--help"], ["info", {str(store)!r}], ["query", {str(store)!r}, "SELECT count(*) FROM strokes"],
                ["extract", {str(sketches)!r}, "--store", {str(store)!r}, "--weights", "random", "--json"]]:
    assert run_command(command) == 0
assert not {{"ray", "torch"}} & set(sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert '"computed": 0' in process.stdout


def test_query_reads_only_the_chunks_of_its_rows(store, monkeypatch):
    read_verified_range = commits.read_verified_range
    sizes = []

    def record_size(*arguments):
        data = read_verified_range(*arguments)
        sizes.append(len(data))
        return data

    monkeypatch.setattr(commits, "read_verified_range", record_size)
    strokes = pipeline.open(store).strokes("alexnet")
    assert strokes.collect_schema()["alexnet"] == pl.Array(pl.Float16, 4096)
    assert len(strokes.filter(label="sun").select("id", "x").collect()) > 14 and not sizes
    strokes.collect()
    total_size = sum(sizes)
    for query in (strokes.filter(id="sun-0-3"), strokes.filter(label="fish", stroke=0), strokes.head(3)):
        sizes.clear()
        query.collect()
        assert 0 < sum(sizes) < total_size / 4


def test_info_counts_classes_stroke_labels_and_unlabelled_drawings(cli, study):
    page = replace(make_drawing(9, label=None), stroke_labels=["text", None, "text"])
    study.ingest("a.ndjson", [*(make_drawing(seed, label="aab"[seed]) for seed in range(3)), page])
    info = study.store.info()
    assert (info["classes"], info["unlabelled"], info["stroke_labels"]) == ({"a": 2, "b": 1}, 1, {"text": 2})
    assert "classes: a 2, b 1\nunlabelled: 1 drawing\nstroke labels: text 2" in cli("info", study.path).out


def test_only_feature_set_is_the_default(tiny_store):
    assert pipeline.open(tiny_store).resolve_feature_name() == "geometry"
