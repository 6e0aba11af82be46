"""Evaluations side by side, as one JSON document and as tables. Only runs scored on equal drawings share a table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any, TypeVar

import polars as pl

from pipeline.evaluation import metrics
from pipeline.evaluation.report import explanations
from pipeline.evaluation.report.tables import (
    ACCURACY,
    EMPTY_CELL,
    MAE,
    MainScore,
    ReportTable,
    TableCell,
    format_count_cell,
    format_estimate_cell,
    format_mean_cell,
    format_percent_cell,
    format_value_cell,
)
from pipeline.evaluation.results import Evaluation

MAX_TERMINAL_ROWS = 25  # of a longer table of classes or groups, the terminal shows the worst rows
WORST_ROW_COUNT = 10
MAX_TERMINAL_COLUMNS = 8  # of experiments, in the table of recall by class
MAX_TERMINAL_EXPERIMENTS = 3  # with more experiments, the terminal shows no class tables for each

Experiment = list[Evaluation]  # runs that differ only in their seed and fold
Comparison = list[Experiment]  # experiments that were scored on equal drawings
Item = TypeVar("Item")

# By metric key: the column's heading, and the function that formats its value, or None for a number with an interval.
_OVERVIEW_COLUMNS: dict[str, tuple[str, Callable[[Any], TableCell] | None]] = {
    "run": ("run", TableCell),
    "accuracy": ("accuracy", format_percent_cell),
    "interval": ("95% interval", lambda bounds: format_percent_cell(*bounds, separator=" to ")),
    "auc": ("AUC", None),
    "mae": ("MAE", None),
    "rmse": ("RMSE", None),
    "r2": ("R²", None),
    "model": ("model", TableCell),
    "fold": ("fold", format_count_cell),
    "top5": ("top 5", format_percent_cell),
    "macro": ("macro precision, recall", lambda macro: format_percent_cell(*macro.values())),
    "calibration_error": ("calibration error", format_percent_cell),
    "rule": ("rule", TableCell),
    "strokes": ("strokes", format_count_cell),
    "drawings": ("drawings", format_count_cell),
    "writers": ("writers also in training", lambda counts: _format_writer_cell(**counts)),
}


def build_document(results: list[Evaluation]) -> dict[str, Any]:
    """Return what `evaluate --json` prints: one run's metrics, or `runs` and their spread over `seeds`."""
    if len(results) == 1:
        return results[0].metrics
    repeated = [experiment for experiment in _group_by(results, _get_experiment_key) if len(experiment) > 1]
    return {"runs": [result.metrics for result in results], "seeds": list(map(_summarise_experiment, repeated))}


def build_tables(results: list[Evaluation]) -> Iterator[ReportTable]:
    """Yield the tables that the terminal shows for `results`. Long ones are cut down to their worst rows."""
    comparisons = group_comparisons(results)
    shows_classes = sum(map(len, comparisons)) <= MAX_TERMINAL_EXPERIMENTS
    for index, comparison in enumerate(comparisons):
        score = get_main_score(comparison[0][0])
        yield from build_summary_tables(comparison, is_first=index == 0)
        yield from build_metric_tables(comparison)
        if score is ACCURACY and 1 < len(comparison) <= MAX_TERMINAL_COLUMNS:
            yield _keep_worst_rows(build_class_comparison(comparison, "recall"))
        for experiment in comparison:
            if "groups" in experiment[0].metrics:
                yield _keep_worst_rows(build_group_table(experiment), score.sign)
            if score is ACCURACY and shows_classes:
                yield _keep_worst_rows(build_class_table(experiment))
                yield from build_confusion_tables(experiment)


def group_comparisons(results: list[Evaluation]) -> list[Comparison]:
    """Group `results` into experiments, and those by the drawings that they were scored on."""
    experiments = _group_by(results, _get_experiment_key)
    return _group_by(experiments, lambda runs: frozenset(result.metrics["scored_digest"] for result in runs))


def get_main_score(result: Evaluation) -> MainScore:
    return MAE if MAE.key in result.metrics else ACCURACY


def list_scores(experiment: Experiment) -> list[float]:
    return [result.metrics[get_main_score(result).key] for result in experiment]


def format_experiment_name(experiment: Experiment) -> str:
    return experiment[0].metrics["run"] + (f" and {len(experiment) - 1} more" if len(experiment) > 1 else "")


def build_summary_tables(comparison: Comparison, *, is_first: bool) -> Iterator[ReportTable]:
    """Yield a table with a row for each run and, if runs are repeated, one with a row for each experiment."""
    runs = [result.metrics for experiment in comparison for result in experiment]
    keys = [key for key in _OVERVIEW_COLUMNS if any(run.get(key) is not None for run in runs)]
    cells = [[_format_overview_cell(run, key) for key in keys] for run in runs]
    notes = list(dict.fromkeys(map(_describe_scored_set, runs)))
    if not is_first:
        notes.append("These are other drawings than above, so the figures cannot be compared with those.")
    score = get_main_score(comparison[0][0])
    heading = f"{score.title} on {runs[0]['split']}{', in percent' if score is ACCURACY else ''}"
    yield ReportTable(heading, [_OVERVIEW_COLUMNS[key][0] for key in keys], cells, notes, terms=explanations.TERMS)
    if len(runs) > len(comparison):
        repeats = "seeds" if runs[0]["fold"] is None else "folds and seeds"
        cells = [
            [TableCell(format_experiment_name(experiment)), score.format_cell(list_scores(experiment))]
            for experiment in comparison
        ]
        yield ReportTable(f"Over {repeats}: mean ± standard deviation (least to greatest)", ["run", score.name], cells)


def build_metric_tables(comparison: Comparison) -> Iterator[ReportTable]:
    """Yield the completion tables, the tables that the models define, and the timings, with a row per experiment."""
    model_tables = {table.key: table for experiment in comparison for table in experiment[0].metric_tables}
    for table in (*explanations.COMPLETION_TABLES, *model_tables.values(), explanations.TIMING_TABLE):
        experiments = [experiment for experiment in comparison if table.key in experiment[0].metrics]
        columns = list(dict.fromkeys(name for runs in experiments for run in runs for name in run.metrics[table.key]))
        scale = 1 if table is explanations.TIMING_TABLE else 100
        cells = [
            [
                TableCell(format_experiment_name(runs)),
                *(format_mean_cell((run.metrics[table.key].get(name) for run in runs), scale) for name in columns),
            ]
            for runs in experiments
        ]
        if cells:
            yield ReportTable(table.title, ["run", *columns], cells, description=table.description, terms=table.terms)


def build_class_comparison(comparison: Comparison, metric: str) -> ReportTable:
    """Return a table of `metric`, "recall" or "precision", with a row per class and a column per experiment."""
    columns = [{entry["label"]: entry for entry in _pool_class_metrics(runs)["classes"]} for runs in comparison]
    supports = Counter[str]()
    for result in {
        run.metrics["scored_digest"]: run for run in comparison[0]
    }.values():  # seeds score the same drawings
        supports.update({entry["label"]: entry["support"] for entry in result.metrics["classes"]})
    cells = [
        [
            TableCell(label),
            *(format_percent_cell(column.get(label, {}).get(metric)) for column in columns),
            format_count_cell(supports[label]),
        ]
        for label in sorted({label for column in columns for label in column})
    ]
    header = ["label", *map(format_experiment_name, comparison), "support"]
    description = f"{metric.capitalize()}: {explanations.TERMS[metric]} Support: {explanations.TERMS['support']}"
    return ReportTable(f"{metric.capitalize()} by class", header, cells, description=description)


def build_class_table(experiment: Experiment) -> ReportTable:
    cells = [
        [
            TableCell(entry["label"]),
            format_percent_cell(entry["recall"]),
            format_percent_cell(entry["precision"]),
            format_count_cell(entry["support"]),
        ]
        for entry in _pool_class_metrics(experiment)["classes"]
    ]
    header = ["label", "recall", "precision", "support"]
    return ReportTable(f"Classes of {_format_pooled_name(experiment)}", header, cells, terms=explanations.TERMS)


def build_confusion_tables(experiment: Experiment) -> Iterator[ReportTable]:
    """Yield the table of the most frequent confusions, unless the experiment made no error."""
    cells = [
        [TableCell(pair["label"]), TableCell(pair["prediction"]), format_count_cell(pair["count"])]
        for pair in _pool_class_metrics(experiment)["confused"]
    ]
    if cells:
        heading = f"Most frequent confusions of {_format_pooled_name(experiment)}"
        yield ReportTable(heading, ["label", "predicted as", "count"], cells)


def build_group_table(experiment: Experiment) -> ReportTable:
    """Return the main score for each value of the column of `--by`."""
    score = get_main_score(experiment[0])
    entries = [(run.metrics["scored_digest"], group) for run in experiment for group in run.metrics["groups"]]
    cells = []
    for matches in _group_by(entries, lambda entry: entry[1]["value"]):
        drawing_counts = {digest: group["drawings"] for digest, group in matches}  # seeds score the same drawings
        value = format_value_cell(matches[0][1]["value"])
        score_cell = score.format_cell(group[score.key] for _, group in matches)
        cells.append([value, score_cell, format_count_cell(sum(drawing_counts.values()))])
    column = experiment[0].metrics["by"]
    heading = f"{score.title} of {format_experiment_name(experiment)} by {column}"
    return ReportTable(heading, [column, score.name, "drawings"], cells)


def _group_by(items: Iterable[Item], get_key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return list(groups.values())


def _get_experiment_key(result: Evaluation) -> Hashable:
    record = result.run.record
    if result.metrics["fold"] is None:
        data = (record.data, result.metrics["scored_digest"])
    else:
        data = (record.store, result.metrics["where"])
    options = record.options.model_dump_json(exclude={"seed", "fold"})
    definitions = tuple(model_input.definition for model_input in record.inputs)
    return options, definitions, record.parent_model, tuple(record.parts), data


def _summarise_experiment(experiment: Experiment) -> dict[str, Any]:
    scores = list_scores(experiment)
    return {
        "runs": [result.metrics["run"] for result in experiment],
        "mean": fmean(scores),
        "std": stdev(scores),
        "least": min(scores),
        "greatest": max(scores),
    }


def _format_overview_cell(run_metrics: Mapping[str, Any], key: str) -> TableCell:
    if run_metrics.get(key) is None:
        return EMPTY_CELL
    _, format_cell = _OVERVIEW_COLUMNS[key]
    if format_cell is None:
        return format_estimate_cell(run_metrics[key], run_metrics["intervals"].get(key))
    return format_cell(run_metrics[key])


def _describe_scored_set(run_metrics: Mapping[str, Any]) -> str:
    strokes = f"{run_metrics['strokes']:,} labelled strokes of " if "strokes" in run_metrics else ""
    return f"Scored {strokes}{run_metrics['scored']}"


def _format_writer_cell(scored: int, trained_on: int) -> TableCell:
    return TableCell(f"{trained_on:,} of {scored:,}", trained_on)


def _format_pooled_name(experiment: Experiment) -> str:
    return format_experiment_name(experiment) + (", predictions pooled" if len(experiment) > 1 else "")


def _pool_class_metrics(experiment: Sequence[Evaluation]) -> Mapping[str, Any]:
    if len(experiment) == 1:
        return experiment[0].metrics
    return metrics.compute_class_metrics(pl.concat(metrics.select_labelled_rows(run.predictions) for run in experiment))


def _keep_worst_rows(table: ReportTable, sign: int = 1) -> ReportTable:
    """Cut a long table down to the rows in which `sign` times the second column is lowest."""
    if len(table.cells) <= MAX_TERMINAL_ROWS:
        return table
    scored_rows = [row for row in table.cells if not row[1].is_missing]
    worst_rows = sorted(scored_rows, key=lambda row: sign * (row[1].number or 0))[:WORST_ROW_COUNT]
    heading = f"{table.heading}: the worst {len(worst_rows)} of {len(table.cells):,}; --json and --out give all"
    return replace(table, heading=heading, cells=worst_rows)
