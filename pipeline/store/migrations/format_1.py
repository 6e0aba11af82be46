"""Format 1, which had only the resolved drawings table and did not record where a value came from."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson
import polars as pl

from pipeline.io.progress import format_count
from pipeline.store.format.records import FeatureSet, Manifest, MigrationDecision
from pipeline.store.format.stable_ids import create_stable_ids
from pipeline.store.migrations.format_2 import Format2Store

if TYPE_CHECKING:
    from pipeline.sources.discovery.listing import SourceFile
    from pipeline.store.snapshot import Snapshot

_DECISION_NUMBER = 1
_DEFAULT_ASSIGNMENT = 0
_PATH = pl.col("source").str.replace(r"(?i)\.(gz|bz2|xz)$", "")
_IS_INKML = _PATH.str.contains(r"(?i)\.(inkml|xml)$")
_IS_TEXT_TABLE = _PATH.str.contains(r"(?i)\.(ndjson|jsonl|csv|tsv)$")


class Format1Store(Format2Store):
    """Derives the tables of format 2, which the base class converts further.

    The splits become a decision, since lists may have set them. So do stroke labels that --text-values may have set.
    """

    def write_tables(self) -> Manifest:
        def record_shards(features: FeatureSet) -> FeatureSet:
            stems = (name.removesuffix(".json") for name in self.directory.list_names(f"{features.path}/commits"))
            return features.replace(extracted=sorted((int(stem), int(stem) + 1) for stem in stems if stem.isdecimal()))

        manifest = super().write_tables()
        return manifest.replace(features={name: record_shards(old) for name, old in manifest.features.items()})

    def _convert_manifest(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = fields | {"mirror": fields.get("variants", 0) > 0}
        if count := sum(part["rows"] for part in fields["tables"]["drawings"]):
            fields["decisions"] = [{"number": _DECISION_NUMBER, "kind": "format 1", "count": count}]
            fields["next_decision"] = _DECISION_NUMBER + 1
        return super()._convert_manifest(fields)

    def _iter_old_table(self, name: str) -> Iterator[pl.DataFrame]:
        derived = {"said": self._derive_records, "decided": self._derive_overrides, "dealt": self._derive_assignments}
        if name in derived and self.fields["tables"]["drawings"]:
            yield derived[name]()
        for rows in super()._iter_old_table(name):
            yield rows.with_columns(mirrored=pl.col("variant") % 2 == 1) if name == "variants" else rows

    @cached_property
    def _drawings(self) -> pl.DataFrame:
        stem = pl.col("key").str.replace(r"#\d+$", "").str.replace(r"^.*/", "")
        is_named_after_file = _PATH.str.replace(r"\.[^./]*$", "").str.ends_with("/" + stem)
        is_positional = is_named_after_file & (_IS_TEXT_TABLE | _PATH.str.contains(r"(?i)\.npz$"))
        drawings = pl.concat(self._iter_old_table("drawings")).with_columns(is_positional=is_positional)
        return drawings.with_columns(subject=create_stable_ids(drawings, pl.Series(dtype=pl.String)))

    def _derive_records(self) -> pl.DataFrame:
        unknown = pl.lit(None, pl.String)
        return self._drawings.with_columns(positional="is_positional", changed=0, split=unknown, columns=unknown)

    def _derive_overrides(self) -> pl.DataFrame:
        splits = self._drawings.select("subject", field=pl.lit("split"), value="split")
        pages = self._drawings.filter(_IS_INKML, pl.col("stroke_labels").is_not_null())
        values = [orjson.dumps([len(labels), list(enumerate(labels))]).decode() for labels in pages["stroke_labels"]]
        labels = pages.select("subject", field=pl.lit("stroke_labels"), value=pl.Series(values, dtype=pl.String))
        return pl.concat([splits, labels]).with_columns(decision=_DECISION_NUMBER, line=pl.lit(None, pl.String))

    def _derive_assignments(self) -> pl.DataFrame:
        inks = self._drawings.drop_nulls("split").unique("ink", keep="first", maintain_order=True)
        return inks.select("label", unit="ink", side="split", decision=_DEFAULT_ASSIGNMENT, took_turn=True)


def matches_old_fingerprint(fingerprint: str | None, file: "SourceFile", text_values: list[str]) -> bool:
    """Return whether `file` is unchanged since format 1, which stored a fingerprint but no file version."""
    inputs = (
        (1, file.version, file.root, file.relative_path, file.directory_name, v) for v in (sorted(text_values), [])
    )
    return any(hashlib.sha256(ascii(values).encode()).hexdigest()[:32] == fingerprint for values in inputs)


def release_preserved_values(
    snapshot: "Snapshot", records: pl.DataFrame, previous: pl.DataFrame
) -> tuple["Snapshot", pl.Series, list[str]]:
    """Delete the migration's overrides where a source is seen to change.

    `records` were just read, and `previous` has the stored record that each one continues, or nulls. Return the
    snapshot, the ids of the affected drawings and notes for the summary.
    """
    if not snapshot.manifest.get_decisions(MigrationDecision):
        return snapshot, records["id"][:0], []

    def differs(name: str) -> pl.Series:
        return records[name].ne_missing(previous[name])

    # The first read only shows what the source gives, which need not be what format 1 stored.
    is_first_read = previous["is_partial"].fill_null(False)
    is_later_read = (~previous["is_partial"]).fill_null(False)
    is_continued = is_first_read | is_later_read
    was_ignored = is_first_read & records["respelled"] & records.select(_IS_TEXT_TABLE).to_series()
    edited_inks = records.filter(is_continued & differs("ink"))["ink"]
    assigned = snapshot.find_rows("assignments", "ink", edited_inks).filter(decision=_DEFAULT_ASSIGNMENT)
    became_duplicate = is_continued & differs("ink") & records["ink"].is_in(assigned["ink"].implode())
    contradicts = _contradicts_other_source(snapshot, records, ~is_continued & ~records["is_new"])
    splits = records.filter((is_later_read & differs("split")) | contradicts | was_ignored | became_duplicate)

    is_relabelled = is_later_read & differs("stroke_labels")
    is_relabelled |= is_continued & (differs("stroke_classes") | differs("n_strokes"))
    labels = records.filter(is_relabelled | records["has_text_values"])
    snapshot = _delete_overrides(snapshot, splits["stable_id"], "split")
    snapshot = _delete_overrides(snapshot, labels["stable_id"], "stroke_labels")
    note = (
        f"Followed the split that the source gives for {format_count(int(was_ignored.sum()), 'drawing')}. "
        'Format 1 ignored spellings such as "Test" and "valid", so earlier runs may have trained on test drawings.'
    )
    return snapshot, pl.concat([splits["id"], labels["id"]]), [note] if was_ignored.any() else []


def _contradicts_other_source(snapshot: "Snapshot", records: pl.DataFrame, is_second_source: pl.Series) -> pl.Series:
    """Return whether each record gives a split that none of the completely read records of its drawing gives."""
    is_candidate = is_second_source & records["split"].is_not_null()
    others = snapshot.find_rows("source_records", "id", records.filter(is_candidate)["id"]).filter(is_partial=False)
    pair = pl.struct("id", "split")
    agrees = records.select(pair).to_series().is_in(others.select(pair).to_series().implode())
    return is_candidate & records["id"].is_in(others["id"].implode()) & ~agrees


def _delete_overrides(snapshot: "Snapshot", stable_ids: pl.Series, column: str) -> "Snapshot":
    is_preserved = (pl.col("decision") == _DECISION_NUMBER) & pl.col("column").eq_missing(column)
    rows = snapshot.find_rows("overrides", "stable_id", stable_ids).filter(is_preserved.any().over("stable_id"))
    return snapshot.write_table_update("overrides", "stable_id", rows["stable_id"], rows.filter(~is_preserved))
