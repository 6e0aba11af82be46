"""The result of `ingest` and `extract`."""

import logging
from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import SourceError
from pipeline.io.progress import format_count
from pipeline.store.metadata.changes import DrawingChanges, log_changes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class IngestSummary(DrawingChanges):
    """What `ingest` or `extract` did."""

    read: int = 0  # drawings in the named sources, changed or not
    renamed: list[str] = field(default_factory=list)  # ids that differ from their keys, which were in use
    unmatched_lines: int = 0  # of the split lists
    passed_over: int = 0  # skipped files of other types
    drawings: int = 0  # in the store
    strokes: int = 0
    computed: int = 0  # rows, by this call
    rejected: int = 0  # records of the named sources, and drawings whose features could not be computed
    first_rejects: list[str] = field(default_factory=list)
    seconds: float = 0

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"renamed": len(self.renamed)}


class NothingReadError(SourceError):
    """The sources gave no drawing."""

    def __init__(self, summary: IngestSummary) -> None:
        reasons = "; ".join(summary.first_rejects[:3]) or "the sources hold only files of other types"
        super().__init__(f"no drawing was read: {reasons}")
        self.summary = summary


def log_summary(summary: IngestSummary, store: str) -> None:
    if summary.read:
        counts = {"new": summary.added, "edited": summary.edited}
        changes = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "nothing new"
        logger.info("read %s: %s", format_count(summary.read, "drawing"), changes)
    if summary.dropped:
        logger.info("dropped %s that the sources no longer hold", format_count(summary.dropped, "drawing"))
    log_changes(summary)
    if summary.renamed:
        count = format_count(len(summary.renamed), "drawing")
        logger.info("%s got a longer id, since others have theirs: %s", count, summary.renamed[0])
    if summary.passed_over:
        logger.info("skipped %s of other types", format_count(summary.passed_over, "file"))
    if summary.unmatched_lines:
        logger.warning("%s of the split lists matched no drawing", format_count(summary.unmatched_lines, "line"))
    if summary.rejected:
        lines = [f"rejected {format_count(summary.rejected, 'record')}:", *summary.first_rejects]
        if summary.rejected > len(summary.first_rejects):
            lines.append(f'and more: pipeline query {store} "SELECT * FROM rejects"')
        logger.warning("\n  ".join(lines))
    contents = f"{format_count(summary.drawings, 'drawing')} with {format_count(summary.strokes, 'stroke')}"
    logger.info(
        "%s holds %s; computed %s in %.1f s", store, contents, format_count(summary.computed, "row"), summary.seconds
    )
