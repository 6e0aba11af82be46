"""`audit`: read one vector for each drawing, run the three analyses, and write their tables and the report."""

import io
import logging

import numpy as np
import polars as pl

from pipeline import writers
from pipeline.auditing.duplicates import find_cross_split_neighbours
from pipeline.auditing.label_errors import FOLD_COUNT, score_labels
from pipeline.auditing.options import AuditOptions
from pipeline.auditing.report import render_audit_report
from pipeline.auditing.results import AuditResult
from pipeline.auditing.selection import select_to_label
from pipeline.auditing.vectors import read_vectors
from pipeline.drawing import SPLITS, Indices
from pipeline.errors import StoreError
from pipeline.io.locations import Directory
from pipeline.io.outputs import check_outputs, write_outputs
from pipeline.io.progress import format_count
from pipeline.models.linear.discriminant import Vectors
from pipeline.store.snapshot import Snapshot, translate_sql_errors

logger = logging.getLogger(__name__)

OUTPUT_NAMES = ("report.html", "label_errors.csv", "duplicates.csv", "to_label.csv")


def audit_store(options: AuditOptions) -> AuditResult:
    """Audit the drawings of `options.store`, and write the results to `options.out`. The store is not changed."""
    directory = Directory.from_path(options.out)
    check_outputs(directory, OUTPUT_NAMES, options.replace)
    snapshot = Snapshot.read_latest(Directory.from_path(options.store))
    name = snapshot.resolve_feature_name(options.features)
    query = snapshot.scan_drawings(options.where).select("id", "label", "split", "ink", "row", "n_strokes")
    with translate_sql_errors():
        drawings = query.sort("row", "id").collect()
    if drawings.is_empty():
        raise StoreError(f"{snapshot.directory} has no drawings" + (f" where {options.where}" if options.where else ""))
    vectors = read_vectors(snapshot, name, drawings)
    label_scores = _score_drawings(drawings, vectors)
    result = AuditResult(
        features=name,
        drawing_count=len(drawings),
        labelled_count=drawings["label"].count(),
        checked_count=len(label_scores),
        label_errors=label_scores.filter(pl.col("score") > 0),
        duplicates=_find_duplicates(drawings, vectors, options.min_similarity),
        to_label=_propose_drawings(drawings, vectors, options.to_label),
    )
    files = {f"{stem}.csv": _format_csv(table) for stem, table in result.get_tables().items()}
    files["report.html"] = render_audit_report(result, snapshot, drawings, options.min_similarity).encode()
    write_outputs(directory, files, options.replace)
    logger.info(
        "%s, %s across splits and %s to label next. See %s",
        format_count(len(result.label_errors), "possible label error"),
        format_count(len(result.duplicates), "near-duplicate"),
        format_count(len(result.to_label), "drawing"),
        directory.locate("report.html"),
    )
    return result


def _score_drawings(drawings: pl.DataFrame, vectors: Vectors) -> pl.DataFrame:
    """Return a row for each label that can be checked, with the most probable error first."""
    classes = drawings["label"].drop_nulls().unique().sort()
    # Equal ink shares a fold, so that a copy does not vouch for its original.
    folds = (drawings["ink"].rank("dense") % FOLD_COUNT).to_numpy()
    scores = score_labels(vectors, _encode_column(drawings["label"], classes), folds, len(classes))
    checked = np.flatnonzero(np.isfinite(scores.margins))
    table = drawings[checked].select("id", "label", suggested_label=classes[scores.suggestions[checked]])
    table = table.with_columns(score=pl.Series(scores.margins[checked], dtype=pl.Float64))
    return table.sort("score", "id", descending=[True, False]).with_columns(pl.col("score").round_sig_figs(4))


def _find_duplicates(drawings: pl.DataFrame, vectors: Vectors, min_similarity: float) -> pl.DataFrame:
    neighbours = find_cross_split_neighbours(vectors, _encode_column(drawings["split"], pl.Series(SPLITS)))
    similarities = neighbours.similarities.astype(np.float64).round(3).clip(max=1)  # the vectors are float16
    matches = np.flatnonzero(similarities >= min_similarity)
    others = drawings[neighbours.indices[matches]].select(duplicate_id="id", duplicate_split="split")
    table = drawings[matches].select("id", "split").hstack(others).with_columns(similarity=similarities[matches])
    return table.sort("similarity", "id", descending=[True, False])


def _propose_drawings(drawings: pl.DataFrame, vectors: Vectors, count: int) -> pl.DataFrame:
    """Propose drawings that a model could be trained on, or held-out ones if no other is unlabelled."""
    is_labelled = drawings["label"].is_not_null().to_numpy()
    is_trainable = (drawings["split"].fill_null("train") == "train").to_numpy()
    pool = is_trainable if (is_trainable & ~is_labelled).any() else np.ones_like(is_trainable)
    picks = select_to_label(vectors, np.flatnonzero(pool & ~is_labelled), np.flatnonzero(pool & is_labelled), count)
    return drawings[picks].select("id", "label")


def _encode_column(column: pl.Series, values: pl.Series) -> Indices:
    """Return the index in `values` of each entry of `column`, or -1 for null."""
    return column.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def _format_csv(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    writers.write_csv(table, buffer)
    return buffer.getvalue()
