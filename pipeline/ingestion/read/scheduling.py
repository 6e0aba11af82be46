"""Running the tasks of `ingest`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from pipeline.execution import checks, machine, tasks
from pipeline.ingestion.read import staging
from pipeline.ingestion.read.results import ReadResults
from pipeline.io.locations import Directory
from pipeline.io.progress import show_progress
from pipeline.sources.discovery import partitioning
from pipeline.sources.discovery.listing import SourceFile
from pipeline.sources.discovery.partitioning import Partition
from pipeline.sources.options import ReadOptions
from pipeline.sources.tables import frames
from pipeline.store.format.records import TableName, TablePart
from pipeline.store.metadata.source_patterns import DATA_FRAME_SOURCE
from pipeline.store.writer import StoreWriter

# Approximate rates of one core. They only decide whether Ray is worth starting.
BYTES_PER_SECOND = 20e6
XML_BYTES_PER_SECOND = 3e6
FILES_PER_SECOND = 500
MAX_CHECKED_SOURCES = 100  # whose visibility is checked on each node


def read_files(writer: StoreWriter, files: list[SourceFile], options: dict[str, ReadOptions]) -> ReadResults:
    """Read `files`, each with its `options`, into the staging directory of `writer`."""
    results = ReadResults(files, options)
    for number, result in _run_read_tasks(writer, files, options):
        results.add_result(number, result)
    return results


def read_frame(writer: StoreWriter, frame: Any, options: ReadOptions) -> ReadResults:
    """Read a data frame as a Parquet file. Its drawings belong to no file, so they are never dropped as deleted."""
    path = f"{writer.staging_path}/frame.parquet"
    data = frames.convert_to_parquet(frame)
    writer.directory.write_bytes(path, data)
    file = SourceFile(writer.directory.locate(path).url, "", "frame.parquet", "", len(data), None)
    file = replace(file, root=file.location)
    # A position means nothing in the next frame, so drawings without ids are named after their ink.
    key = pl.when("is_positional").then(pl.col("ink").str.head(16)).otherwise("key")
    source = pl.lit(DATA_FRAME_SOURCE)
    results = ReadResults([], {})
    for number, result in _run_read_tasks(writer, [file], {file.location: options}):
        result.records = [
            records.with_columns(key=key, is_positional=False, source=source, file=source) for records in result.records
        ]
        result.rejects = [
            (DATA_FRAME_SOURCE, replace(reject, source=DATA_FRAME_SOURCE)) for _, reject in result.rejects
        ]
        results.add_result(number, result)
    return results


def _run_read_tasks(
    writer: StoreWriter, files: list[SourceFile], options: dict[str, ReadOptions]
) -> Iterator[tuple[int, staging.TaskResult]]:
    if not files:
        return
    sample_urls = list({file.root: file.url for file in files if file.version}.values())[:MAX_CHECKED_SOURCES]
    checks.require_node_access([writer.lease_url, *sample_urls], writer.directory.url)
    seconds = _estimate_seconds(files)
    partition_task = partial(staging.partition_files, writer.directory / writer.staging_path, options)
    large_files = partitioning.select_files_to_partition(files, machine.count_cores())
    by_file: dict[SourceFile, list[Partition]] = {}
    for batch, results in tasks.run_tasks(partition_task, large_files, estimated_seconds=seconds):
        by_file.update(zip(batch, results, strict=True))
    partitions = [partition for file in files for partition in by_file.get(file) or [Partition(file, file.size)]]
    groups = list(enumerate(_group_partitions(partitions)))
    read_task = partial(staging.read_partitions, writer.directory, writer.staging_path, options)
    with show_progress("read", sum(file.size for file in files) / 1e6, "MB") as advance:
        for ((number, group),), result in tasks.run_tasks(read_task, groups, estimated_seconds=seconds):
            yield number, result
            advance(sum(partition.size for partition in group) / 1e6)


def _estimate_decompressed_size(file: SourceFile, size: float) -> float:
    is_compressed = file.name.compression or file.name.extension in (".zip", ".npz", ".parquet")
    return size * (partitioning.COMPRESSION_RATIO if is_compressed else 1)


def _estimate_seconds(files: list[SourceFile]) -> float:
    def get_rate(file: SourceFile) -> float:
        is_xml = file.name.is_archive or file.name.extension in (".svg", ".inkml", ".xml")
        return XML_BYTES_PER_SECOND if is_xml else BYTES_PER_SECOND

    return sum(_estimate_decompressed_size(file, file.size) / get_rate(file) + 1 / FILES_PER_SECOND for file in files)


def _group_partitions(partitions: list[Partition]) -> Iterator[list[Partition]]:
    """Group small files, since a task and a table part for each would cost more than reading it."""
    group: list[Partition] = []
    size = 0.0
    for partition in partitions:
        group.append(partition)
        size += _estimate_decompressed_size(partition.file, partition.size)
        if size >= partitioning.PARTITION_BYTES / 2 or len(group) >= partitioning.PARTITION_FILES:
            yield group
            group = []
            size = 0.0
    if group:
        yield group


def write_staged_strokes(
    directory: Directory, files: list[SourceFile], table: TableName, records: pl.DataFrame
) -> list[TablePart]:
    """Write the strokes or channels of staged `records`, each from its first `row` on, as parts of `table`."""
    work = [
        staging.StrokeCopy(
            inks["stage_path"][0], *(inks[name].to_numpy() for name in ("stage_row", "row", "n_strokes"))
        )
        for inks in records.select("stage_path", "stage_row", "row", "n_strokes").partition_by("stage_path")
    ]
    results = tasks.run_tasks(
        partial(staging.copy_strokes, directory, table), work, estimated_seconds=_estimate_seconds(files)
    )
    return [part for _, written in results for part in written]
