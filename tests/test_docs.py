"""The examples of the README and the guides, run as written on small synthetic data."""

import os
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import polars as pl
import pytest
import uvicorn

import pipeline
from pipeline.datasets import fetching
from pipeline.jobs import synthetic
from scripts.generate_reference import generate_reference
from tests.factories import ROOT, write_ndjson
from tests.hf_models import save_tiny_model
from tests.io.servers import serve_files

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture
def run_examples(cli, tmp_path, monkeypatch):
    """Return a function that runs a page's code blocks in order, and returns its Python variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_, **__: None)  # `serve` loads its runs, then returns

    def run_shell_line(line):
        program, *arguments = shlex.split(os.path.expandvars(line), comments=True)
        if program == "pipeline":
            result = cli(*arguments)
            assert result.status == 0, f"{line}\n{result.err}"
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
        else:
            subprocess.run(line, shell=True, check=True)

    def run_page(page):
        variables = {}
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            if language == "python":
                exec(code, variables)
            else:
                for line in code.splitlines():
                    run_shell_line(line)
        return variables

    return run_page


@pytest.fixture
def tiny_clip(tmp_path, monkeypatch):
    """Every download from the hub gives one tiny model with random weights, since CLIP has 600 MB."""
    save_tiny_model(tmp_path / "tiny-clip")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: tmp_path / "tiny-clip")


def make_sketches(count, *labels):
    return [drawing for drawing in synthetic.generate_sketches(count) if drawing.label in labels]


def test_readme(run_examples, tiny_clip, tmp_path, monkeypatch):
    files = {}
    for category, shape in {"cat": "face", "dog": "car", "fish": "fish"}.items():
        drawings = [replace(drawing, label=category) for drawing in make_sketches(6, shape)]
        files[f"/{category}.ndjson"] = write_ndjson(tmp_path / "mirror.ndjson", drawings).read_bytes()
    with serve_files(files) as server:
        monkeypatch.setattr(fetching, "QUICKDRAW_URL", server.url)
        variables = run_examples("README.md")
    assert variables["cats"]["clip"].to_numpy().shape == (6, 16)
    house = write_ndjson(tmp_path / "house.ndjson", make_sketches(1, "house"))
    guesses = pipeline.predict("runs/names", house)[0]["guesses"]
    assert {guess["label"] for guess in guesses} == {"house", "bicycle", "umbrella"}


def test_guide_without_data(run_examples, tiny_clip):
    write_ndjson(Path("drawings/collected.ndjson"), make_sketches(4, "house", "sun", "fish", "car"))
    run_examples("docs/guides/no-data.md")
    assert pipeline.load("runs/names").model.classes == ["car", "fish", "house", "sun"]
    assert pipeline.evaluate("runs/examples", curve_drawings=0).metrics["drawings"] == 4


def test_guide_for_unlabelled_drawings(run_examples, tiny_clip):
    drawings = make_sketches(8, "house", "sun")
    write_ndjson(Path("drawings.ndjson"), [replace(drawing, label=None) for drawing in drawings])
    labels = [drawing.label if int(drawing.id[-1]) < 6 else None for drawing in drawings]
    pl.DataFrame({"id": [drawing.id for drawing in drawings], "label": labels}).write_csv("labels.csv")
    predictions = run_examples("docs/guides/unlabelled.md")["least_certain"]
    unlabelled_ids = {drawing.id for drawing, label in zip(drawings, labels, strict=True) if label is None}
    assert set(predictions["id"]) == unlabelled_ids
    assert set(pl.read_csv("audit/to_label.csv")["id"]) & unlabelled_ids


def test_guide_for_a_study_with_writers(run_examples, tiny_store):
    strokes = pipeline.open(tiny_store).strokes().collect()
    strokes.select("id", "stroke", "x", "y", "label").explode("x", "y").write_csv("pen.csv")
    strokes.select("id", writer="w" + pl.col("id").str.extract(r"(\d+)$")).unique().write_csv("writers.csv")
    strokes.select("id", score="n_strokes").unique().write_csv("scores.csv")
    variables = run_examples("docs/guides/writers.md")
    study = variables["study"].drawings().collect()
    assert study.filter(id="sun-0-3")["label"].item() == "flower"
    assert study.select("writer", "split", "fold").n_unique() == study["writer"].n_unique() == 14
    assert variables["held_out"].metrics["writers"]["trained_on"] == 0
    assert sorted(id for fold in variables["folds"] for id in fold.predictions["id"]) == sorted(study["id"])
    assert pipeline.evaluate("runs/score").metrics["r2"] > 0


def test_guide_for_pages(run_examples):
    pages = list(synthetic.generate_pages(14))
    write_ndjson(Path("pages/all.ndjson"), pages[:12])
    write_ndjson(Path("new-pages/all.ndjson"), pages[12:])
    rows = [
        (page.id, index, "word" if label == "text" else "shape")
        for page in pages[:12]
        for index, label in enumerate(page.stroke_labels)
    ]
    pl.DataFrame(rows, ["id", "stroke", "stroke_class"], orient="row").write_csv("parts.csv")
    parts = run_examples("docs/guides/pages.md")["parts"]
    assert [row["label"] for row in parts.metrics["classes"]] == ["shape", "word"]
    assert len(list(Path("coloured").glob("*.svg"))) == len(list(Path("labelled").glob("*.inkml"))) == 2


def test_guide_for_a_cluster(run_examples, sketches, tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", str(sketches))
    monkeypatch.setenv("OUT", str(tmp_path / "out"))
    run_examples("docs/guides/cluster.md")
    assert pl.read_parquet("predictions.parquet").height == 112


def test_generated_reference_is_up_to_date():
    stored = {path.name: path.read_text() for path in (ROOT / "docs/reference").iterdir()}
    assert stored == generate_reference(), "Run: make generate"


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
