"""The results of all read tasks of one `ingest`."""

import io
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import polars as pl

from pipeline.drawing import Reject
from pipeline.ingestion.read.staging import STAGED_SCHEMA, TaskResult
from pipeline.sources.discovery.listing import SourceFile
from pipeline.sources.options import ReadOptions

RECORD_BATCH_SIZE = 250_000


def is_among(values: pl.Expr, texts: Collection[str]) -> pl.Expr:
    return values.is_in(pl.Series(list(texts), dtype=pl.String).implode())


@dataclass
class ReadResults:
    files: list[SourceFile]
    options: dict[str, ReadOptions]  # of each file
    rejects: list[tuple[str, Reject]] = field(default_factory=list)  # each with its file
    skipped: list[tuple[str, str]] = field(default_factory=list)  # file and source
    _notes: Counter[str] = field(default_factory=Counter)
    _record_counts: Counter[tuple[str, str]] = field(default_factory=Counter)  # by file and source
    _compressed_records: dict[tuple[int, int], bytes] = field(default_factory=dict)  # there may be many millions

    def add_result(self, task_number: int, result: TaskResult) -> None:
        """Add the result of a task. Records are ordered by `task_number`, so that ids and rows are deterministic."""
        self.rejects += result.rejects
        self.skipped += result.skipped
        self._notes.update(result.notes)
        for index, records in enumerate(result.records):
            for file, source, count in records.group_by("file", "source").len().iter_rows():
                self._record_counts[file, source] += count
            buffer = io.BytesIO()
            records.write_parquet(buffer, compression_level=1, statistics=False)
            self._compressed_records[task_number, index] = buffer.getvalue()

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} {text}" if count else text for text, count in self._notes.items()]

    @property
    def _corrupt_sources(self) -> set[str]:
        """Files and archive members that failed their checksum, so that none of their records can be trusted."""
        return {reject.source for _, reject in self.rejects if reject.extent == "whole"}

    def count_by_source(self) -> dict[tuple[str, str], int]:
        """Return the number of records of each (file, source) that has any."""
        corrupt = self._corrupt_sources
        return {key: count for key, count in self._record_counts.items() if corrupt.isdisjoint(key)}

    def count_by_file(self) -> dict[str, int]:
        """Return the number of records in each file that was read."""
        counts = Counter(dict.fromkeys((file.location for file in self.files), 0))
        for (file, _), count in self.count_by_source().items():
            counts[file] += count
        return dict(counts)

    def iter_batches(self, indivisible_files: Collection[str] | None = ()) -> Iterator[pl.DataFrame]:
        """Yield the records in bounded batches that divide none of `indivisible_files`. With None, yield one batch."""
        corrupt = self._corrupt_sources
        pending = [pl.DataFrame(schema=STAGED_SCHEMA)]
        for _, data in sorted(self._compressed_records.items()):
            records = pl.read_parquet(data).filter(
                ~is_among(pl.col("source"), corrupt), ~is_among(pl.col("file"), corrupt)
            )
            if records.is_empty():
                continue
            if indivisible_files is not None and sum(map(len, pending)) >= RECORD_BATCH_SIZE:
                last_file = pending[-1]["file"][-1]
                if last_file != records["file"][0] or last_file not in indivisible_files:
                    yield pl.concat(pending)
                    pending = []
            pending.append(records)
        yield pl.concat(pending)

    def build_deleted_filter(self, deleted_files: Collection[str]) -> pl.Expr:
        """For a stored record that was not read again: whether it is known to be deleted, and not only unreadable."""
        keys = self.count_by_source()
        sources_with_records = {source for _, source in keys}
        rejects = [reject for _, reject in self.rejects]
        incomplete = {r.source for r in rejects if r.extent != "record" or r.source not in sources_with_records}
        incomplete |= {source for _, source in self.skipped}
        complete_files = ({file.location for file in self.files} & {file for file, _ in keys}) - incomplete
        rejected = pl.DataFrame([(r.source, r.id) for r in rejects if r.id], {"source": str, "key": str}, orient="row")
        return is_among(pl.col("file"), deleted_files) | (
            is_among(pl.col("file"), complete_files)
            & ~is_among(pl.col("source"), incomplete)
            & ~pl.struct("source", "key").is_in(rejected.to_struct().implode())
        )
