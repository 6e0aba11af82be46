"""`annotate`: set or clear labels, stroke labels, stroke groups, splits and user columns from a table."""

import hashlib
import logging
import os
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from pipeline.curation.annotation_table import DRAWING_COLUMNS, AnnotationTable
from pipeline.io.locations import Directory
from pipeline.io.progress import format_count
from pipeline.store.format import tables
from pipeline.store.format.records import AnnotateDecision, Manifest, UserColumn
from pipeline.store.format.tables import STROKE_LIST_COLUMNS
from pipeline.store.metadata import decision_log, user_columns
from pipeline.store.metadata.changes import DrawingChanges, log_changes
from pipeline.store.metadata.resolution import resolve_drawings
from pipeline.store.snapshot import Snapshot
from pipeline.store.writer import open_writer

logger = logging.getLogger(__name__)

MAX_LOGGED_IDS = 10


@dataclass(frozen=True)
class AnnotateResult:
    """The result of `annotate`."""

    drawings: int  # that the table names
    unmatched: list[str]  # ids that no drawing has yet
    changes: DrawingChanges
    columns: list[str]  # that the table sets

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def annotate_store(
    store: str | os.PathLike[str], table: Any, *, clear_empty: bool = False, skip_if_recorded: bool = False
) -> AnnotateResult:
    """Run `annotate`.

    Args:
        store: The path or URL of the store.
        table: The path or URL of a CSV or Parquet file, a polars or pandas frame, or an Arrow table.
        clear_empty: Whether an empty cell of a file clears the value. A null in a data frame always does.
        skip_if_recorded: Change nothing if the store has a decision for an equal table.
    """
    snapshot = Snapshot.read_latest(Directory.from_path(store))
    annotations = AnnotationTable.read(table, snapshot.manifest, clear_empty)
    with open_writer(snapshot.directory) as writer:
        result = writer.apply(lambda latest: _apply_table(latest, annotations, skip_if_recorded))
    logger.info("annotated %s", format_count(result.drawings, "drawing"))
    log_changes(result.changes)
    if result.unmatched:
        examples = ", ".join(result.unmatched[:MAX_LOGGED_IDS]) + (", ..." if result.unmatched[MAX_LOGGED_IDS:] else "")
        count = format_count(len(result.unmatched), "id")
        logger.warning("%s matched no drawing, and will apply to drawings that arrive later: %s", count, examples)
    return result


def _hash_rows(rows: pl.DataFrame, suffix: str = "") -> str:
    return hashlib.sha256((rows.write_ndjson() + suffix).encode()).hexdigest()[:32]


def _apply_table(snapshot: Snapshot, table: AnnotationTable, skip_if_recorded: bool) -> tuple[Snapshot, AnnotateResult]:
    ids = table.cells["id"].unique(maintain_order=True)
    matched_ids = snapshot.find_rows("drawings", "id", ids)["id"]
    unmatched = ids.filter(~ids.is_in(matched_ids.implode())).to_list()
    table_digest = _hash_rows(table.cells, str(table.clears_nulls))
    earlier = snapshot.manifest.get_decisions(AnnotateDecision)
    if skip_if_recorded and any(decision.table_digest == table_digest for decision in earlier):
        return snapshot, AnnotateResult(len(matched_ids), unmatched, DrawingChanges(), table.value_columns)
    _check_table(table, len(matched_ids))
    overrides, columns = _build_overrides(snapshot, table)
    decision = AnnotateDecision(
        path=table.path,
        digest=_hash_rows(overrides),
        table_digest=table_digest,
        drawing_count=len(matched_ids),
        column_names=table.value_columns,
        user_columns=columns,
    )
    # A repeated command replaces its earlier decision.
    snapshot = decision_log.delete_decisions(snapshot, (old for old in earlier if old.digest == decision.digest))
    snapshot, changes = resolve_drawings(decision_log.record_decision(snapshot, decision, overrides), matched_ids)
    return snapshot, AnnotateResult(len(matched_ids), unmatched, changes, table.value_columns)


def _check_table(table: AnnotationTable, matched_count: int) -> None:
    ids = table.cells["id"]
    if ids.has_nulls():
        raise table.create_error("the id is empty", table.cells.filter(ids.is_null())["row"][0])
    if not matched_count:
        example = f'its first is "{ids[0][:80]}"' if len(ids) else "it has no rows"
        raise table.create_error(f"no id is that of a drawing in the store ({example})")
    if not table.value_columns:
        raise table.create_error("it has no column to set, such as label or split")


def _build_overrides(snapshot: Snapshot, table: AnnotationTable) -> tuple[pl.DataFrame, dict[str, UserColumn]]:
    """Return the rows of the overrides table, and the user columns that they need."""
    records = snapshot.find_rows("source_records", "id", table.cells["id"]).select("id", "stable_id", "n_strokes")
    # A removed drawing has only a source record. The drawings table has the stroke count of the record that wins.
    drawings = snapshot.find_rows("drawings", "id", table.cells["id"]).select(records.columns)
    targets = pl.concat([drawings, records]).unique("id", keep="first")
    columns: dict[str, UserColumn] = {}
    frames = [tables.create_empty_table("overrides")]
    for name in table.value_columns:
        column = _resolve_column(snapshot.manifest, table, name, columns)
        if column is None:
            continue
        if name not in (*DRAWING_COLUMNS, *STROKE_LIST_COLUMNS):
            columns[name] = column
        cells = table.cells.select("row", "id", *["stroke"] * column.per_stroke, value=pl.col(name))
        cells = cells if table.clears_nulls else cells.drop_nulls("value")
        cells = cells.join(targets, on="id", how="left", maintain_order="left")
        cells = _parse_strokes(table, cells) if column.per_stroke else cells.drop("n_strokes")
        cells = _drop_repeated_cells(table, name, cells).with_columns(
            requested_id=pl.when(pl.col("stable_id").is_null()).then("id"),
            column=pl.lit(STROKE_LIST_COLUMNS.get(name, name)),
        )
        frames.append(tables.conform_to_schema(cells, tables.SCHEMAS["overrides"]))
    return pl.concat(frames), columns


def _resolve_column(
    manifest: Manifest, table: AnnotationTable, name: str, new_columns: dict[str, UserColumn]
) -> UserColumn | None:
    """Return the type and shape of the column `name`, or None for a new column without any value."""
    if name in DRAWING_COLUMNS:
        return UserColumn(type="text")
    stored = UserColumn(type="text", per_stroke=True) if name in STROKE_LIST_COLUMNS else manifest.columns.get(name)
    has_strokes = "stroke" in table.cells
    if stored and stored.per_stroke and not has_strokes:
        raise table.create_error(f'"{name}" has a value for each stroke, so the table needs a column "stroke"')
    if not stored and (reason := user_columns.find_name_error(manifest, name, new_columns)):
        raise table.create_error(f'there cannot be a column "{name[:100]}", because {reason}')
    column = table.types.get(name, stored)
    return column and column.replace(per_stroke=stored.per_stroke if stored else has_strokes)


def _parse_strokes(table: AnnotationTable, cells: pl.DataFrame) -> pl.DataFrame:
    index = pl.col("stroke").cast(pl.Int64, strict=False)
    is_valid = (index >= 0).fill_null(False) & (index < pl.col("n_strokes")).fill_null(True)
    for cell in cells.filter(~is_valid).head(1).iter_rows(named=True):
        indices = f"0 to {cell['n_strokes'] - 1}" if cell["n_strokes"] else "from 0"
        reason = f'"{cell["id"]}" has the strokes {indices}, and none is "{cell["stroke"] or ""}"'
        raise table.create_error(reason, cell["row"])
    return cells.with_columns(index)


def _drop_repeated_cells(table: AnnotationTable, name: str, cells: pl.DataFrame) -> pl.DataFrame:
    """Return one cell for each drawing or stroke. Rows that disagree are an error."""
    keys = [key for key in ("id", "stroke") if key in cells]
    cells = cells.unique([*keys, "value"], keep="first", maintain_order=True)
    for cell in cells.filter(~pl.struct(keys).is_first_distinct()).head(1).iter_rows(named=True):
        target = f'stroke {cell["stroke"]} of "{cell["id"]}"' if "stroke" in keys else f'"{cell["id"]}"'
        hint = (
            " (the column for the label of a stroke is stroke_label)"
            if name == "label" and "stroke" in table.cells
            else ""
        )
        raise table.create_error(f"an earlier row gives {target} another {name}{hint}", cell["row"])
    return cells
