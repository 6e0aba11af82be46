import re
import warnings
from dataclasses import replace

import pytest

import pipeline
from pipeline.evaluation.report import charts
from pipeline.jobs import synthetic
from tests.browsers import resize_viewport
from tests.factories import make_drawing, write_ndjson
from tests.in_process import train_in_process

LABELS = ["猫", "a label that is much too long for the screen of a phone", "dog", "sun"]
SMALL_GRU = {"features": "geometry", "epochs": 2, "hidden": 8}


@pytest.fixture(scope="module")
def sketch_report(tmp_path_factory):
    """The evaluations and the report of two comparable runs, and a third that is scored on other drawings."""
    directory = tmp_path_factory.mktemp("report")
    drawings = [make_drawing(seed, f"id-{seed}", LABELS[seed % 4]) for seed in range(64)]
    drawings = [replace(drawing, split="test" if index < 32 else "train") for index, drawing in enumerate(drawings)]
    pipeline.extract(write_ndjson(directory / "drawings.ndjson", drawings), directory / "store", features="geometry")
    variations = {"ねこ": {}, "wide": {"hidden": 12}, "subset": {"where": "label <> 'sun'"}}
    runs = [
        train_in_process("gru", directory / "store", directory / name, **SMALL_GRU | options)
        for name, options in variations.items()
    ]
    return pipeline.evaluate(runs, out=directory / "out"), (directory / "out/report.html").as_uri()


@pytest.fixture(scope="module")
def page_report(blstm, tmp_path_factory):
    """The evaluation and the report of two pages whose first three strokes have the wrong label."""
    directory = tmp_path_factory.mktemp("page-report")
    pages = [replace(page, split="test") for page in synthetic.generate_pages(2, seed=1)]
    for page in pages:
        page.stroke_labels[:3] = ["non-text" if label == "text" else "text" for label in page.stroke_labels[:3]]
    source = write_ndjson(directory / "pages.ndjson", pages)
    pipeline.extract(source, directory / "store", features=["geometry", "pairs"])
    result = pipeline.evaluate(blstm, directory / "store", out=directory / "out")
    return result, (directory / "out/report.html").as_uri()


def read_texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
    return browser.execute_script(script, selector)


def find_section(browser, heading):
    return browser.find_element("xpath", f"//section[h3[starts-with(., '{heading}')]]")


def read_table(section):
    script = (
        "return [...arguments[0].querySelector('table').rows].map((row) => [...row.cells].map((c) => c.textContent))"
    )
    return section.parent.execute_script(script, section)


def test_comparable_runs_have_a_summary_first_and_their_classes_side_by_side(browser, sketch_report):
    (first, second, _), url = sketch_report
    browser.get(url)
    assert read_texts(browser, "h2")[0] == "Summary"
    (ranking,) = read_texts(browser, ".ranking")
    assert f"the best accuracy, {max(first.accuracy, second.accuracy):.2%}" in ranking
    header, *rows = read_table(find_section(browser, "Recall by class"))
    assert header == ["label", "ねこ", "wide", "support"]
    assert rows == [
        [left["label"], f"{100 * left['recall']:.2f}", f"{100 * right['recall']:.2f}", "8"]
        for left, right in zip(first.metrics["classes"], second.metrics["classes"], strict=True)
    ]


def test_runs_that_cannot_be_compared_share_no_chart(browser, sketch_report):
    browser.get(sketch_report[1])
    assert set(read_texts(browser, ".legend")) == {"ねこwide", "subset"}
    assert "cannot be compared" in browser.find_element("tag name", "body").text


def test_charts_give_no_warning_for_japanese_names(sketch_report):
    with warnings.catch_warnings(action="error"):
        assert all("ねこ" in figure for figure in charts.render_charts(sketch_report[0]))


def test_completion_is_live_by_default_and_the_cached_curve_says_what_it_is(browser, sketch_report):
    (result, *_), url = sketch_report
    browser.get(url)
    section = find_section(browser, "Accuracy while drawing")
    assert read_table(section)[1][1:] == [f"{100 * value:.2f}" for value in result.metrics["live_completion"].values()]
    assert "sees only those strokes" in section.text
    assert "cached" not in browser.page_source
    with_cached_curve = replace(result, metrics=result.metrics | {"completion": {"20": 0.9}})
    live_chart, cached_chart, *_ = charts.render_charts([with_cached_curve])
    assert "while drawing" in live_chart
    assert "cached images that know the finished size" in cached_chart


def test_examples_have_ids_and_say_how_they_were_selected(browser, sketch_report):
    results, url = sketch_report
    browser.get(url)
    errors = {id for result in results for id in result.predictions.filter(correct=False)["id"]}
    captions = read_texts(browser, ".drawings figcaption")
    assert len(captions) == len(browser.find_elements("css selector", ".drawings svg")) > 0
    assert {caption.rpartition("; id ")[2] for caption in captions} <= errors
    assert sum("highest probability of the wrong label" in text for text in read_texts(browser, "p")) == 2 * len(
        results
    )


def test_class_and_recall_are_visible_together_on_a_phone(browser, sketch_report):
    browser.get(sketch_report[1])
    resize_viewport(browser, 360, 740)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    section = find_section(browser, "Classes of subset")
    assert read_table(section)[0][:2] == ["label", "recall"]
    recall = section.find_elements("tag name", "th")[1].rect
    assert recall["x"] + recall["width"] < 360


def test_page_report_says_that_it_counts_strokes(browser, page_report):
    result, url = page_report
    browser.get(url)
    section = find_section(browser, "Accuracy on test")
    assert (
        f"Scored {result.metrics['strokes']:,} labelled strokes of {result.metrics['drawings']} drawings"
        in section.text
    )
    assert dict(zip(*read_table(section), strict=True))["strokes"] == f"{result.metrics['strokes']:,}"
    captions = read_texts(browser, ".drawings figcaption")
    assert len(captions) >= 4
    assert all(re.fullmatch(r"\d+ of \d+ strokes wrong; id \S+", caption) for caption in captions[:2])
    assert all(re.fullmatch(r"\d+%; id \S+, stroke \d+", caption) for caption in captions[2:])


def test_regression_runs_are_ranked_by_error_and_cannot_be_served(browser, cli, tmp_path):
    drawings = [
        replace(
            make_drawing(seed, stroke_count=1 + seed % 5), columns={"score": 0.5 * (seed % 5), "writer": f"w{seed % 3}"}
        )
        for seed in range(60)
    ]
    pipeline.extract(write_ndjson(tmp_path / "drawings.ndjson", drawings), tmp_path / "store", features="geometry")
    runs = [
        pipeline.train("linear", tmp_path / "store", tmp_path / name, target="score", where=where)
        for name, where in {"all": None, "few": "n_strokes < 4"}.items()
    ]
    results = pipeline.evaluate(runs, where="TRUE", by="writer", out=tmp_path / "out")
    browser.get((tmp_path / "out/report.html").as_uri())
    best = min(results, key=lambda result: result.metrics["mae"]).metrics
    assert read_texts(browser, ".ranking")[0].startswith(f"{best['run']} has the best MAE, {best['mae']:.4g}.")
    assert read_table(find_section(browser, "Error on test"))[0][:4] == ["run", "MAE", "RMSE", "R²"]
    assert read_table(find_section(browser, "Error of all by writer"))[0] == ["writer", "MAE", "drawings"]
    assert "with the largest errors" in browser.page_source
    assert "predicts a number" in cli("serve", tmp_path / "all", "--port", 0).err


def test_terms_of_each_model_are_explained(browser, page_report, sketch_report):
    common_terms = {"accuracy", "95% interval", "calibration error", "precision", "recall"}
    page_terms = {"PM", "SM", "BM", "TT", "TN", "NN", "sum", "product", "max", "min", "rule", "features"}
    for (_, url), terms in ((page_report, page_terms), (sketch_report, {"weighted", "last", "max", "mean", "top 5"})):
        browser.get(url)
        assert common_terms | terms <= set(read_texts(browser, "dt"))
