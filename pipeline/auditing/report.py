"""The HTML report of an audit: the first drawings of each table, with what to do about them."""

from collections.abc import Iterator

import polars as pl

from pipeline import writers
from pipeline.auditing.results import AuditResult
from pipeline.evaluation.report.components import CaptionedSvg, render_drawings, render_grid, render_page, render_text
from pipeline.io.progress import format_count
from pipeline.store.snapshot import Snapshot

MAX_SHOWN_ROWS = 100  # of each table
DRAWING_WIDTH_REM = 6.5


def render_audit_report(result: AuditResult, snapshot: Snapshot, drawings: pl.DataFrame, min_similarity: float) -> str:
    """Return one self-contained page for `result`. `drawings` are the audited rows of the drawings table."""

    def format_drawings(table: pl.DataFrame, caption: str, id_column: str = "id") -> list[CaptionedSvg]:
        rows = table.head(MAX_SHOWN_ROWS).with_row_index("rank", offset=1)
        inks = snapshot.read_inks(rows.select(id=id_column).join(drawings, on="id", maintain_order="left"))
        return [
            CaptionedSvg(writers.format_svg(ink, exact=False), caption.format_map(row))
            for row, ink in zip(rows.to_dicts(), inks, strict=True)
        ]

    label_errors = format_drawings(
        result.label_errors, "{rank}. {label}; perhaps {suggested_label} ({score:.3g}); id {id}"
    )
    duplicate_pairs = zip(
        format_drawings(result.duplicates, "{split}; id {id}; similarity {similarity:.3f}"),
        format_drawings(result.duplicates, "{duplicate_split}; id {duplicate_id}", "duplicate_id"),
        strict=True,
    )
    summary = (
        f"{format_count(result.drawing_count, 'drawing')} of {snapshot.directory}, of which {result.labelled_count:,} "
        f'have a label, judged by the feature set "{result.features}". The audit has not changed the store. Edit a CSV '
        "file beside this page, and apply it with the command annotate."
    )
    sections = [
        render_text("p", summary),
        *_render_introduction("Possible label errors", "label_errors", result, _explain_label_errors(result)),
        render_drawings(label_errors, DRAWING_WIDTH_REM),
        *_render_introduction(
            "Near-duplicates across splits", "duplicates", result, _explain_duplicates(min_similarity)
        ),
        render_grid((render_drawings(pair, DRAWING_WIDTH_REM) for pair in duplicate_pairs), "pairs", 16),
        *_render_introduction("Drawings to label next", "to_label", result, _TO_LABEL_EXPLANATION),
        render_drawings(format_drawings(result.to_label, "{rank}. id {id}"), DRAWING_WIDTH_REM),
    ]
    return render_page("Audit", sections)


def _render_introduction(title: str, table_name: str, result: AuditResult, explanation: str) -> Iterator[str]:
    row_count = len(result.get_tables()[table_name])
    yield render_text("h2", f"{title}: {row_count:,}")
    yield render_text("p", explanation)
    if row_count > MAX_SHOWN_ROWS:
        yield render_text("p", f"These are the first {MAX_SHOWN_ROWS}; {table_name}.csv has all.")


def _explain_label_errors(result: AuditResult) -> str:
    unchecked_count = result.labelled_count - result.checked_count
    unchecked = f" {format_count(unchecked_count, 'label')} had too few other examples to be checked."
    return (
        "A linear classifier that has not seen the drawing prefers another label. The score in brackets says by how "
        "much, and the highest comes first. Further down, more are the classifier's own errors. Correct the column "
        f"label of label_errors.csv where you agree.{unchecked if unchecked_count else ''}"
    )


def _explain_duplicates(min_similarity: float) -> str:
    return (
        "Each pair is a held-out drawing and its most similar drawing in an earlier split, with a cosine similarity of "
        f"at least {min_similarity:g}. Copies make accuracy look better than it is. To join a pair, set its split in "
        "duplicates.csv to its duplicate_split, and delete the other rows."
    )


_TO_LABEL_EXPLANATION = (
    "Each is typical of many unlabelled drawings that no labelled drawing, and none before it here, resembles. Fill in "
    "the column label of to_label.csv from the top, and stop where you like."
)
