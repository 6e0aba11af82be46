"""`evaluate`: score runs on a split of a store."""

import io
import json
import logging
from collections.abc import Sequence

import polars as pl

from pipeline.errors import UsageError
from pipeline.evaluation.completion import add_completion_curves
from pipeline.evaluation.options import EvaluateOptions
from pipeline.evaluation.report.comparison import build_document
from pipeline.evaluation.results import Evaluation
from pipeline.evaluation.scoring import TASKS_MODULE, score_run
from pipeline.evaluation.selection import EvaluationSet, select_evaluation_sets
from pipeline.execution.session import open_session
from pipeline.io.locations import Directory
from pipeline.io.outputs import write_outputs
from pipeline.runs.run import Run

logger = logging.getLogger(__name__)

REPORT_FILE = "report.html"
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.parquet"
OUTPUT_FILES = (REPORT_FILE, METRICS_FILE, PREDICTIONS_FILE)


def evaluate(options: EvaluateOptions) -> list[Evaluation]:
    """Return an evaluation for each of `options.runs`, and write the files of `options.out`."""
    directory = Directory.from_path(options.out) if options.out else None
    with open_session(options.address, options.executor, preload=[TASKS_MODULE]):
        sets = select_evaluation_sets(options)
        if directory:
            _check_existing_outputs(directory, options.replace)
        results = [score_run(evaluation_set, options) for evaluation_set in sets]
        add_completion_curves(sets, results, options)
    if directory:
        files = _serialize_results(results, sets)
        _check_existing_outputs(directory, options.replace)
        write_outputs(directory, files, replace=True)
        logger.info("wrote %s, %s and %s in %s", REPORT_FILE, PREDICTIONS_FILE, METRICS_FILE, directory)
    return results


def read_evaluations(directory: Directory, runs: Sequence[Run]) -> list[Evaluation]:
    """Return the evaluations of `runs` that `evaluate` has written to `directory`."""
    document = json.loads(directory.read_bytes(METRICS_FILE))
    table = pl.read_parquet(io.BytesIO(directory.read_bytes(PREDICTIONS_FILE)))
    evaluations = []
    for run, metrics in zip(runs, document.get("runs", [document]), strict=True):
        rows = table.filter(run=metrics["run"]).drop("run")
        # A column without values belongs to another kind of run.
        columns = [column for column in rows if column.count()]
        evaluations.append(Evaluation(run, metrics, pl.DataFrame(columns)))
    return evaluations


def _serialize_results(results: list[Evaluation], sets: list[EvaluationSet]) -> dict[str, bytes]:
    from pipeline.evaluation.report.html import render_report  # matplotlib is slow to import

    tables = [result.predictions.select(pl.lit(result.metrics["run"]).alias("run"), pl.all()) for result in results]
    buffer = io.BytesIO()
    pl.concat(tables, how="diagonal_relaxed").write_parquet(buffer)
    return {
        PREDICTIONS_FILE: buffer.getvalue(),
        METRICS_FILE: json.dumps(build_document(results), indent=1).encode(),
        REPORT_FILE: render_report(results, sets).encode(),
    }


def _check_existing_outputs(directory: Directory, replace: bool) -> None:
    """Raise an error if an output would overwrite a file that is not from an earlier evaluation."""
    try:
        names = set(OUTPUT_FILES).intersection(directory.list_names())
    except NotADirectoryError:
        raise UsageError(f"{directory} is a file, but --out names a directory") from None
    for name in sorted(names):
        if not replace and not _is_evaluation_output(name, directory.read_bytes(name)):
            raise UsageError(
                f"{directory}/{name} was not written by `pipeline evaluate`. Name another directory, or use --replace."
            )


def _is_evaluation_output(name: str, content: bytes) -> bool:
    if name == REPORT_FILE:
        from pipeline.evaluation.report.html import is_report

        return is_report(content)
    if name == METRICS_FILE:
        return b'"seen_in_training": ' in content and b'"scored": ' in content
    try:
        columns = set(pl.read_parquet_schema(content))
    except pl.exceptions.PolarsError:
        return False
    return columns - {"label", "stroke", "stroke_label", "probability", "correct"} == {"run", "id", "prediction"}
