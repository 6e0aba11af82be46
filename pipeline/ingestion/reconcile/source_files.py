"""The sources table: which files need reading, and with which options."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from pipeline.drawing import Reject
from pipeline.ingestion.read.results import ReadResults
from pipeline.sources.discovery.listing import Listing, SourceFile
from pipeline.sources.options import ReadOptions
from pipeline.sources.reading import READER_VERSION
from pipeline.store import migrations
from pipeline.store.format import tables
from pipeline.store.format.records import ReadOptionsDecision
from pipeline.store.metadata import decision_log
from pipeline.store.metadata.source_patterns import is_covered
from pipeline.store.snapshot import Snapshot


class FileEntry(NamedTuple):
    """A row of the sources table."""

    file: str
    root: str
    version: str | None
    fingerprint: str | None
    drawings: int
    skipped_files: int


def read_entries(snapshot: Snapshot) -> dict[str, FileEntry]:
    return {row[0]: FileEntry(*row) for row in snapshot.scan_table("sources").collect().iter_rows()}


def compute_fingerprint(file: SourceFile, options: ReadOptions) -> str | None:
    """Hash everything that determines the result of reading `file`. Return None if the file has no version."""
    inputs = READER_VERSION, file.version, file.root, file.relative_path, file.directory_name, file.split
    settings = options.model_dump(exclude_defaults=True) | {"text_values": sorted(options.text_values)}
    return file.version and hashlib.sha256(ascii((inputs, sorted(settings.items()))).encode()).hexdigest()[:32]


def has_same_content(file: SourceFile, options: ReadOptions, entry: FileEntry | None) -> bool:
    """Return whether `file` has the bytes that it had when it was last read."""
    if entry is None or file.version is None:
        return False
    return entry.version == file.version or migrations.matches_old_fingerprint(
        entry.fingerprint, file, options.text_values
    )


def resolve_read_options(snapshot: Snapshot, files: Sequence[SourceFile]) -> dict[str, ReadOptions]:
    """Return the options of each file: for each option, the latest value given for a source that contains the file."""
    decisions = snapshot.manifest.get_decisions(ReadOptionsDecision)
    cache: dict[tuple[int, ...], ReadOptions] = {}

    def resolve(file: SourceFile) -> ReadOptions:
        applicable = [d for d in decisions if file.root in d.sources or is_covered(file.location, d.sources)]
        key = tuple(decision.number for decision in applicable)
        if key not in cache:
            cache[key] = ReadOptions.from_dict(
                dict(item for decision in applicable for item in decision.options.items())
            )
        return cache[key]

    return {file.location: resolve(file) for file in files}


def record_read_options(snapshot: Snapshot, listing: Listing, explicit: dict[str, Any]) -> Snapshot:
    """Record the `explicit` options for the sources of `listing`, unless their files have them already."""
    resolved = resolve_read_options(snapshot, listing.files).values() if explicit else ()
    distinct = {id(options): options for options in resolved}.values()
    if all(options.model_dump(include=set(explicit)) == explicit for options in distinct):
        return snapshot
    latest = snapshot.manifest.get_latest_decision(ReadOptionsDecision)
    if latest and latest.options == explicit:
        return decision_log.update_decision(snapshot, latest.replace(sources=[*latest.sources, *listing.roots]))
    return decision_log.record_decision(snapshot, ReadOptionsDecision(options=explicit, sources=listing.roots))


def select_changed_files(
    files: Sequence[SourceFile], options: dict[str, ReadOptions], entries: dict[str, FileEntry]
) -> list[SourceFile]:
    def is_current(file: SourceFile) -> bool:
        stored = entries[file.location].fingerprint if file.location in entries else None
        return stored is not None and stored == compute_fingerprint(file, options[file.location])

    return [file for file in files if not is_current(file)]


def write_entries(
    snapshot: Snapshot, results: ReadResults, entries: dict[str, FileEntry], deleted_files: Collection[str]
) -> Snapshot:
    """Update the sources table with the files that were read, and drop `deleted_files` from it."""
    record_counts = results.count_by_file()
    skipped_counts = Counter(file for file, _ in results.skipped)
    retried_files = {file for file, reject in results.rejects if reject.transient}
    rows = []
    for file in results.files:
        path = file.location
        fingerprint = None if path in retried_files else compute_fingerprint(file, results.options[path])
        entry = FileEntry(path, file.root, file.version, fingerprint, record_counts[path], skipped_counts[path])
        if entry != entries.get(path):
            rows.append(tuple(entry))
    changed = pl.DataFrame(rows, tables.SCHEMAS["sources"], orient="row")
    return snapshot.write_table_update("sources", "file", [*changed["file"], *deleted_files], changed)


def write_rejects(
    snapshot: Snapshot, listing: Listing, rejects: list[tuple[str, Reject]], files: Collection[str]
) -> Snapshot:
    """Replace the rejects of `files`, and those of the directories that `listing` names, with `rejects`."""
    rows = [(reject.source, reject.position, reject.reason, file) for file, reject in rejects]
    new = pl.DataFrame(rows, tables.SCHEMAS["rejects"], orient="row")
    directories = set(listing.roots) - {file.location for file in listing.files}
    paths = pl.Series([*files, *directories], dtype=pl.String)
    if snapshot.find_rows("rejects", "file", paths).sort(new.columns).equals(new.sort(new.columns)):
        return snapshot
    return snapshot.write_table_update("rejects", "file", paths, new)
