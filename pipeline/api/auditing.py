"""Auditing a store's labels and splits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from pipeline.api import keywords
from pipeline.argument_types import PathArgument

if TYPE_CHECKING:
    from pipeline.auditing.results import AuditResult


def audit(store: PathArgument, out: PathArgument, **options: Unpack[keywords.AuditKeywords]) -> AuditResult:
    """Find likely label errors, near-duplicates across splits, and the drawings most worth labelling next.

    Args:
        store: The store's directory or URL. It is not changed.
        out: The directory for the report and the three CSV files.
        options: The options of `pipeline audit`, as keyword arguments.
    """
    from pipeline.auditing.audit import audit_store
    from pipeline.auditing.options import AuditOptions

    return audit_store(AuditOptions.from_dict({"store": store, "out": out, **options}))
