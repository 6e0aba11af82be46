"""The HTML report of a set of evaluations: a summary, then the details of each group of comparable runs."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pipeline.evaluation.report import charts, comparison, examples
from pipeline.evaluation.report.comparison import Comparison, format_experiment_name
from pipeline.evaluation.report.components import render_grid, render_page, render_table, render_text
from pipeline.evaluation.report.tables import ACCURACY, MAE
from pipeline.evaluation.results import Evaluation
from pipeline.evaluation.selection import EvaluationSet

TITLE = "Evaluation"


def render_report(results: list[Evaluation], evaluation_sets: Sequence[EvaluationSet]) -> str:
    """Return one self-contained HTML page.

    Args:
        results: The evaluations to report.
        evaluation_sets: For each result, the drawings that it was scored on.
    """
    comparisons = comparison.group_comparisons(results)
    sections = [render_text("h2", "Summary")]
    for index, experiments in enumerate(comparisons):
        sections += _render_summary(experiments, is_first=index == 0)
    for experiments in comparisons:
        sections += _render_details(experiments)
    sections.append(render_text("h2", "Example drawings"))
    for result, evaluation_set in zip(results, evaluation_sets, strict=True):
        sections += examples.render_examples(result, evaluation_set)
    return render_page(TITLE, sections)


def is_report(content: bytes) -> bool:
    """Return whether `content` is a page that `render_report` of any release returned."""
    return content.startswith(b"<!doctype html>") and f"</style><h1>{TITLE}</h1>".encode() in content


def _render_summary(experiments: Comparison, *, is_first: bool) -> Iterator[str]:
    tables = comparison.build_summary_tables(experiments, is_first=is_first)
    if len(experiments) > 1:
        yield render_text("p", _describe_ranking(experiments), "ranking")
    yield from map(render_table, tables)
    for result in (result for experiment in experiments for result in experiment):
        if labels := result.metrics.get("unseen_labels"):
            warning = f"{result.metrics['run']} was not trained on these labels, so it gets them wrong"
            yield render_text("p", f"{warning}: {', '.join(labels)}", "warning")


def _describe_ranking(experiments: Comparison) -> str:
    """Name the two experiments with the best mean score, and say whether their intervals tell them apart."""
    score = comparison.get_main_score(experiments[0][0])
    best, second, *_ = sorted(experiments, key=lambda runs: -score.sign * fmean(comparison.list_scores(runs)))
    best_name, second_name = map(format_experiment_name, (best, second))
    best_value, second_value = (
        score.format_cell([fmean(comparison.list_scores(runs))]).text + score.unit for runs in (best, second)
    )
    if best_value == second_value:
        return f"{best_name} and {second_name} share the best {score.name}, {best_value}."
    ranking = f"{best_name} has the best {score.name}, {best_value}. Next is {second_name}, with {second_value}."
    best_bounds, second_bounds = (
        [score.sign * bound for result in runs for bound in _get_interval(result)] for runs in (best, second)
    )
    if not best_bounds or not second_bounds:
        return ranking
    if min(best_bounds) > max(second_bounds):
        return f"{ranking} Their 95% intervals do not overlap."
    return f"{ranking} Their 95% intervals overlap, so the difference may be chance."


def _get_interval(result: Evaluation) -> Sequence[float]:
    return result.metrics.get("interval") or result.metrics["intervals"][MAE.key] or ()


def _render_details(experiments: Comparison) -> Iterator[str]:
    tables = []
    if comparison.get_main_score(experiments[0][0]) is ACCURACY:
        if len(experiments) > 1:
            tables += [comparison.build_class_comparison(experiments, metric) for metric in ("recall", "precision")]
        else:
            tables.append(comparison.build_class_table(experiments[0]))
        tables += [table for runs in experiments for table in comparison.build_confusion_tables(runs)]
    tables += [comparison.build_group_table(runs) for runs in experiments if "groups" in runs[0].metrics]
    tables += comparison.build_metric_tables(experiments)
    figures = list(charts.render_charts([result for runs in experiments for result in runs]))
    if tables or figures:
        yield render_text("h2", f"Details of {', '.join(map(format_experiment_name, experiments))}")
        yield from map(render_table, tables)
        yield render_grid(figures, "charts", 24)
