"""The tasks of `ingest`: read partitions into staged files, then copy strokes from those into table parts."""

import hashlib
import io
import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pipeline.drawing import Indices, InkBatch, Reject, concat_ranges
from pipeline.execution.tasks import TaskContext
from pipeline.io.locations import Directory
from pipeline.sources import reading
from pipeline.sources.discovery import partitioning
from pipeline.sources.discovery.listing import SourceFile
from pipeline.sources.discovery.partitioning import Partition
from pipeline.sources.options import ReadOptions
from pipeline.sources.reading import ReaderNote, SkippedFile, SourceBatch
from pipeline.store.format import parts, tables
from pipeline.store.format.records import TableName, TablePart

STAGE_STROKES = 32_768
STAGE_POINTS = 1_000_000
MAX_STAGE_FILL = 8  # the most that a staged file holds, as a multiple of the two limits above
MAX_NOTES = 100

_UNKNOWN_UNTIL_MATCHED = ("id", "stable_id", "changed_commit", "changed_file_index", "is_partial", "keeps_label")
# A source record whose strokes are in the file `stage_path`, from the row `stage_row` on.
STAGED_SCHEMA = pl.Schema(
    {name: dtype for name, dtype in tables.SCHEMAS["source_records"].items() if name not in _UNKNOWN_UNTIL_MATCHED}
    | {
        "respelled": pl.Boolean(),  # the source writes the split in another way, such as Test or valid
        "fallback_label": pl.String(),  # the file's name, if the record has no label
        "stage_path": pl.String(),
        "stage_row": pl.Int64(),
    }
)


@dataclass
class TaskResult:
    records: list[pl.DataFrame] = field(default_factory=list)  # with STAGED_SCHEMA
    rejects: list[tuple[str, Reject]] = field(default_factory=list)  # each with its file
    skipped: list[tuple[str, str]] = field(default_factory=list)  # file and source
    notes: Counter[str] = field(default_factory=Counter)  # a positive count is put before the text


@dataclass(frozen=True)
class StrokeCopy:
    """Inks to copy from one staged file, and their first rows there and in the store."""

    stage_path: str
    stage_rows: Indices
    store_rows: Indices
    stroke_counts: Indices


def partition_files(
    scratch: Directory, options: dict[str, ReadOptions], files: list[SourceFile], _: TaskContext
) -> list[list[Partition]]:
    """Divide each of `files` among tasks. `options` has the reading options of each file."""
    return [partitioning.partition_file(file, options[file.location], scratch) for file in files]


def read_partitions(
    directory: Directory,
    staging_path: str,
    options: dict[str, ReadOptions],
    work: list[tuple[int, list[Partition]]],
    context: TaskContext,
) -> TaskResult:
    """Read one numbered group of partitions, and write their strokes below `staging_path`."""
    ((_, partitions),) = work
    result = TaskResult()
    pending: list[tuple[str, SourceBatch]] = []
    stroke_count = point_count = 0
    for partition in partitions:
        file = partition.file.location
        for event in reading.read_partition(partition, options[file], context if context.is_tracking else None):
            if isinstance(event, SourceBatch):
                pending.append((file, event))
                stroke_count += event.batch.inks.n_strokes
                point_count += int(event.batch.inks.stroke_offsets[-1])
            elif isinstance(event, Reject):
                result.rejects.append((file, event))
            elif isinstance(event, SkippedFile):
                result.skipped.append((file, event.source))
            elif isinstance(event, ReaderNote) and (event.text in result.notes or len(result.notes) < MAX_NOTES):
                result.notes[event.text] += event.count
            if stroke_count >= STAGE_STROKES or point_count >= STAGE_POINTS:
                context(None)  # a crash from here on is not caused by a record
                result.records += _write_staged_files(directory, staging_path, pending)
                pending = []
                stroke_count = point_count = 0
    context(None)
    if pending:
        result.records += _write_staged_files(directory, staging_path, pending)
    return result


def _write_staged_files(
    directory: Directory, staging_path: str, batches: list[tuple[str, SourceBatch]]
) -> Iterator[pl.DataFrame]:
    """Write the strokes of `batches`, and yield the records of each staged file."""
    metadata, all_inks = reading.concat_batches([batch for _, batch in batches])
    file_indices = np.repeat(np.arange(len(batches)), [len(batch.batch) for _, batch in batches])
    metadata = metadata.rename({"id": "key", "columns": "user_columns", "positional": "is_positional"})
    metadata = metadata.with_columns(file=pl.Series([file for file, _ in batches]).gather(file_indices))
    # A table with shuffled rows comes as one batch, which must not become one huge part.
    first_strokes = all_inks.drawing_offsets[:-1]
    fill = first_strokes / STAGE_STROKES + all_inks.stroke_offsets[first_strokes] / STAGE_POINTS
    groups = np.split(np.arange(len(all_inks)), np.flatnonzero(np.diff(fill // MAX_STAGE_FILL)) + 1)
    for group in groups:
        inks = all_inks.take(group) if len(groups) > 1 else all_inks
        path = f"{staging_path}/{secrets.token_hex(8)}.arrow"
        buffer = io.BytesIO()
        tables.inks_to_strokes(inks).write_ipc(buffer, compression="lz4")
        directory.write_bytes(path, buffer.getvalue())
        records = metadata.slice(group[0], len(group)).with_columns(
            ink=pl.Series(inks.compute_digests()),
            channels_hash=pl.Series(_hash_channels(inks), dtype=pl.String) if inks.channels else None,
            n_strokes=np.diff(inks.drawing_offsets),
            stage_path=pl.lit(path),
            stage_row=inks.drawing_offsets[:-1],
        )
        yield tables.conform_to_schema(records, STAGED_SCHEMA)


def _hash_channels(inks: InkBatch) -> list[str | None]:
    """Return a hash of the channels of each drawing, or None if it has none."""
    offsets = inks.stroke_offsets[inks.drawing_offsets]
    contents = [b""] * len(inks)
    for name, values in sorted(inks.channels.items()):
        for index in np.flatnonzero(~np.logical_and.reduceat(np.isnan(values), offsets[:-1])).tolist():
            contents[index] += name.encode() + values[offsets[index] : offsets[index + 1]].tobytes()
    return [hashlib.sha256(content).hexdigest()[:32] if content else None for content in contents]


def copy_strokes(directory: Directory, table: TableName, work: list[StrokeCopy], _: TaskContext) -> list[TablePart]:
    """Write a part of the table `strokes` or `channels` for each item of `work`."""

    def write_copy(copy: StrokeCopy) -> TablePart:
        staged = pl.read_ipc(io.BytesIO(directory.read_bytes(copy.stage_path)))
        strokes = staged[concat_ranges(copy.stage_rows, copy.stroke_counts)]
        return parts.write_part(
            directory, table, strokes.with_columns(row=concat_ranges(copy.store_rows, copy.stroke_counts))
        )

    return list(map(write_copy, work))
