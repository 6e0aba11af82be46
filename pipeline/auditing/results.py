"""The result of `audit`."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, repr=False)
class AuditResult:
    """What `audit` found. Each table is also written as a CSV file.

    Attributes:
        features: The feature set that was used.
        drawing_count: How many drawings were audited.
        labelled_count: How many of them have a label.
        checked_count: How many of those labels could be checked against other drawings.
        label_errors: `id`, `label`, `suggested_label` and `score`, with the most probable error first.
        duplicates: `id`, `split`, `duplicate_id`, `duplicate_split` and `similarity`, with the most similar first.
        to_label: `id` and an empty `label`, with the most useful drawing first.
    """

    features: str
    drawing_count: int
    labelled_count: int
    checked_count: int
    label_errors: pl.DataFrame
    duplicates: pl.DataFrame
    to_label: pl.DataFrame

    def get_tables(self) -> dict[str, pl.DataFrame]:
        return {"label_errors": self.label_errors, "duplicates": self.duplicates, "to_label": self.to_label}

    def to_dict(self) -> dict[str, str | int]:
        """Return what `audit --json` prints: the counts, and the length of each table."""
        counts = {"drawings": self.drawing_count, "labelled": self.labelled_count, "checked": self.checked_count}
        return {"features": self.features, **counts, **{name: len(table) for name, table in self.get_tables().items()}}

    def __repr__(self) -> str:
        return f"<AuditResult {self.to_dict()}>"
