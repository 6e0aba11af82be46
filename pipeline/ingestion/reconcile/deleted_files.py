"""Stored files that no longer exist: deleted from a source that was read, or moved to another path."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import polars as pl

from pipeline.drawing import Reject
from pipeline.ingestion.read.results import ReadResults, is_among
from pipeline.ingestion.reconcile.source_files import FileEntry
from pipeline.io.locations import Location
from pipeline.io.urls import is_url
from pipeline.sources.discovery.listing import Listing
from pipeline.store.format.records import ListDecision, ReadOptionsDecision
from pipeline.store.metadata import decision_log
from pipeline.store.metadata.source_patterns import is_covered
from pipeline.store.snapshot import Snapshot

DEAD_LINK_REASON = (
    "the link leads to nothing or to an empty directory, as if a disk were not mounted; its drawings are kept"
)


@dataclass(frozen=True)
class SourceMove:
    """A source that is now at `new_source`. `old_file` is one of its files, which is now `new_file`."""

    old_file: str
    new_file: str
    new_source: str


@dataclass
class DeletedFiles:
    files: set[str] = field(default_factory=set)
    moves: list[SourceMove] = field(default_factory=list)
    dead_links: list[tuple[str, Reject]] = field(default_factory=list)  # each with its root


def find_deleted_files(
    snapshot: Snapshot, listing: Listing, results: ReadResults, entries: dict[str, FileEntry]
) -> DeletedFiles:
    """Return which of the stored `entries` that `listing` lacks are known to be deleted or moved."""
    listed = {file.location for file in listing.files}
    counts = {file: entry.drawings for file, entry in entries.items()} | results.count_by_file()
    # A directory that gives no drawing at all is more likely unreadable than emptied.
    roots = {file.root for file in listing.files if not file.is_explicit and counts.get(file.location)}
    unreadable = [reject.source for _, reject in listing.unreadable]
    deleted = DeletedFiles()
    elsewhere = {}
    link_roots = {}
    for file, entry in entries.items():
        if file in listed:
            continue
        root = entry.root if entry.root in roots else next((root for root in roots if is_covered(file, [root])), None)
        if root is None or (root != entry.root and not _is_absent(file)):
            elsewhere[file] = entry
        elif link := _find_dead_link(file):
            link_roots[link] = root
        elif not is_covered(file, unreadable):
            deleted.files.add(file)
    deleted.dead_links = [
        (root, Reject(link, "", DEAD_LINK_REASON, "rest", transient=True)) for link, root in link_roots.items()
    ]
    new_roots = {file.location: file.root for file in results.files if file.location not in entries}
    if elsewhere and new_roots:
        _add_moves(deleted, _count_shared_inks(snapshot, results, elsewhere, new_roots), elsewhere, new_roots)
    return deleted


def _is_absent(file: str) -> bool:
    if not is_url(file):
        return not os.path.lexists(file)
    try:
        Location.from_path(file).get_info()
    except Exception as error:  # each back end has its own errors, and only this one shows that the file is gone
        return isinstance(error, FileNotFoundError)
    return False


def _find_dead_link(file: str) -> str | None:
    """Return the link above the missing `file` that leads to nothing or to an empty directory, if there is one."""
    if is_url(file):
        return None
    while not os.path.lexists(file):
        file = os.path.dirname(file)
    try:
        return file if os.path.islink(file) and not os.listdir(file) else None
    except OSError:
        return file


def _count_shared_inks(
    snapshot: Snapshot, results: ReadResults, old_files: dict[str, FileEntry], new_roots: dict[str, str]
) -> dict[str, Counter[str]]:
    """Count, for each of `old_files`, how many of its records have their ink in each new file."""
    shared: dict[str, Counter[str]] = defaultdict(Counter)
    for records in results.iter_batches():
        new = (
            records.filter(is_among(pl.col("file"), new_roots))
            .select("ink", new_file="file")
            .unique("ink", keep="first")
        )
        pairs = snapshot.find_rows("source_records", "ink", new["ink"]).join(new, on="ink").group_by("file", "new_file")
        for old_file, new_file, count in pairs.len().sort("file", "new_file").iter_rows():
            if old_file in old_files:
                shared[old_file][new_file] += count
    return shared


def _add_moves(
    deleted: DeletedFiles, shared: dict[str, Counter[str]], old_files: dict[str, FileEntry], new_roots: dict[str, str]
) -> None:
    """A source, or else a single file, has moved if it is absent and most of its ink is in the new files."""

    def have_moved(files: list[str]) -> bool:
        shared_count = sum(shared[file].total() for file in files if file in shared)
        return 2 * shared_count > sum(old_files[file].drawings for file in files) and all(map(_is_absent, files))

    for root, example in {old_files[file].root: file for file in shared}.items():
        files = [file for file, entry in old_files.items() if entry.root == root or is_covered(file, [root])]
        if have_moved(files):
            new_file = shared[example].most_common(1)[0][0]
            deleted.files.update(files)
            deleted.moves.append(SourceMove(example, new_file, new_file if root == example else new_roots[new_file]))
    for file, new_files in shared.items():
        if file in deleted.files or have_moved([file]):
            new_file = new_files.most_common(1)[0][0]
            deleted.files.add(file)
            deleted.moves.append(SourceMove(file, new_file, new_file))


def apply_moves(snapshot: Snapshot, moves: list[SourceMove]) -> Snapshot:
    """Extend the lists and reading options of each moved source to its new path."""
    for decision in snapshot.manifest.decisions:
        if isinstance(decision, ListDecision | ReadOptionsDecision):
            sources = list(decision.sources)
            for move in moves:
                if is_covered(move.old_file, decision.sources) and not is_covered(move.new_file, sources):
                    sources.append(move.new_source)
            snapshot = decision_log.update_decision(snapshot, decision.replace(sources=sources))
    return snapshot
