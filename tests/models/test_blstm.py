import pytest
import torch
from torch.testing import assert_close

import pipeline
from pipeline.errors import StoreError
from pipeline.jobs import synthetic
from pipeline.models.blstm import rules
from tests.factories import read_sources, write_ndjson
from tests.in_process import train_in_process

SINGLE = torch.tensor([[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]])  # non-text, text
PAIR = torch.tensor([[0.1, 0.2, 0.7], [0.3, 0.1, 0.6]])  # NN, mixed, TT


def test_context_scores_on_worked_example():
    scores = rules.compute_context_scores(SINGLE, PAIR)
    assert scores["PM"][1].tolist() == pytest.approx([0.1 * 0.2 + 0.2 * 0.8, 0.7 * 0.8 + 0.2 * 0.2])
    assert scores["SM"][1].tolist() == pytest.approx([0.3 * 0.1 + 0.1 * 0.9, 0.6 * 0.9 + 0.1 * 0.1])
    assert_close(scores["BM"], torch.tensor([[0.14, 0.40], [0.30, 1.15], [0.22, 0.30]]))
    assert_close(rules.compute_context_scores(SINGLE[:1], PAIR[:0])["BM"], SINGLE[:1])


@pytest.mark.parametrize(
    ("rule", "scores"), [("sum", [1.3, 1.4]), ("product", [0.36, 0.13]), ("max", [0.9, 1.3]), ("min", [0.4, 0.1])]
)
def test_rules_on_worked_example(rule, scores):
    combined = rules.apply_rule(rule, torch.tensor([[0.9, 0.1]]), torch.tensor([[0.4, 1.3]]))
    assert combined[0].tolist() == pytest.approx([score / sum(scores) for score in scores])


def test_pair_with_unlabelled_stroke_is_unlabelled():
    assert rules.encode_pair_labels(torch.tensor([0, 0, 1, 1, -1, 0])).tolist() == [0, 1, 2, -1, -1]


def test_evaluation_has_tables_of_paper_with_explanations(cli, blstm):
    metrics = cli("evaluate", blstm, "--json").json
    assert metrics["accuracy"] == metrics["rules"][metrics["rule"]] > 0.95
    validation = pipeline.evaluate(blstm, split="val")
    assert {table.key: set(metrics[table.key]) for table in validation.metric_tables} == {
        "single": {"overall", "text", "non-text"},
        "pairs": {"overall", "TT", "TN", "NN"},
        "context": {"PM", "SM", "BM"},
        "rules": {"sum", "product", "max", "min"},
    }
    assert all(set(table.terms) <= set(metrics[table.key]) for table in validation.metric_tables)
    assert validation.metrics["rules"][metrics["rule"]] == max(validation.metrics["rules"].values())


def test_seeds_are_aggregated_and_report_marks_incorrect_strokes(cli, page_store, tmp_path):
    options = {"geometry": 11, "epochs": 1, "learning_rate": 1e-4}
    runs = [tmp_path / str(seed) for seed in (0, 1)]
    for seed, run in enumerate(runs):
        train_in_process("brnn", page_store, run, seed=seed, **options)
    assert pipeline.load(runs[0]).model.network[0].recurrent.input_size == 11
    document = cli("evaluate", *runs, "--json").json
    assert document["seeds"][0]["mean"] == pytest.approx(sum(run["accuracy"] for run in document["runs"]) / 2)
    assert "Over seeds" in cli("evaluate", *runs, "--out", tmp_path / "report").out
    assert 'stroke="#e3001b"' in (tmp_path / "report/report.html").read_text()


def test_feature_sets_are_concatenated(tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", synthetic.generate_pages(4))
    features = ["alexnet", "geometry"]
    pipeline.extract(source, tmp_path / "store", features=features, weights="random")
    run = train_in_process("blstm", tmp_path / "store", tmp_path / "run", features=features, epochs=1)
    predictor = pipeline.load(run)
    assert predictor.model.network[0].recurrent.input_size == 4096 + 23
    stroke_counts = [page.ink.n_strokes for page in read_sources(source)[0]]
    assert [len(page["prediction"]) for page in predictor.predict(source)] == stroke_counts


def test_selected_frames_are_refused(tmp_path):
    source = write_ndjson(tmp_path / "a.ndjson", synthetic.generate_pages(4))
    pipeline.extract(source, tmp_path / "store", features="geometry", frames="last")
    with pytest.raises(StoreError, match="needs a row for every stroke"):
        pipeline.train("blstm", tmp_path / "store", tmp_path / "run")
