"""The options of `audit`."""

from pydantic import Field

from pipeline.options import PathOption, StoreOptions, WhereOption


class AuditOptions(StoreOptions):
    out: PathOption = Field(
        description="A directory for report.html, label_errors.csv, duplicates.csv and to_label.csv."
    )
    features: str | None = Field(
        None, description="The feature set to judge by. Default: the store's only one, or else its network's."
    )
    where: WhereOption = None
    min_similarity: float = Field(
        0.98, gt=0, le=1, description="The cosine similarity from which two drawings count as near-duplicates."
    )
    to_label: int = Field(100, ge=0, le=2000, description="How many unlabelled drawings to propose for labelling.")
    replace: bool = Field(False, description="Overwrite the files of an earlier audit, with any edits made to them.")
