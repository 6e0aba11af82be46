"""Which drawings the split lists name. A line is an id or, if no drawing has that id, the name of a file."""

import polars as pl

from pipeline.drawing import SPLITS
from pipeline.sources.discovery import filenames
from pipeline.store.format import tables
from pipeline.store.format.records import ListDecision, SplitDecision
from pipeline.store.metadata.source_patterns import is_covered
from pipeline.store.snapshot import Snapshot

# A drawing on no list, in a source that was given with lists: the latest such list, and the splits that have a list.
UNLISTED_SCHEMA = {"stable_id": pl.String, "decision": pl.Int64} | dict.fromkeys(SPLITS, pl.Boolean)


def match_file_names(snapshot: Snapshot, records: pl.DataFrame, lists: list[int]) -> pl.DataFrame:
    """Return an override for each of `records` whose file is named by a line of the decisions numbered `lists`."""
    suffixes = pl.DataFrame(
        [(suffix, source) for source in records["source"].unique() for suffix in _get_path_suffixes(source)],
        {"suffix": pl.String, "source": pl.String},
        orient="row",
    )
    suffix = pl.col("requested_id").str.replace_all("\\", "/", literal=True).str.replace(r"^(\.{0,2}/)+", "")
    lines = snapshot.scan_table("overrides").filter(pl.col("decision").is_in(lists)).drop("stable_id")
    matches = lines.with_columns(suffix=suffix).join(suffixes.lazy(), on="suffix").collect().unique()
    with_that_id = snapshot.find_rows("source_records", "id", matches["requested_id"])
    matches = matches.join(with_that_id, left_on="requested_id", right_on="id", how="anti")
    return matches.join(records.select("source", "stable_id"), on="source").select(tables.SCHEMAS["overrides"].names())


def _get_path_suffixes(source: str) -> set[str]:
    """Return each way in which a line can name the file `source`: any end of its path, with or without extensions."""
    name = filenames.parse_filename(source)
    paths = (path.split("/") for path in (source, name.path, name.path + name.extension))
    return {"/".join(segments[start:]) for segments in paths for start in range(len(segments))}


def add_list_overrides(
    snapshot: Snapshot, records: pl.DataFrame, overrides: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `overrides` with what the lists imply for `records`, and the unlisted drawings that need a split.

    A line that names a file sets the split of its records. If `train` has a list, an unlisted drawing has no split.
    """
    split_decision = snapshot.manifest.get_latest_decision(SplitDecision)
    superseded = split_decision.number if split_decision else 0
    lists = [decision for decision in snapshot.manifest.get_decisions(ListDecision) if decision.number > superseded]
    if not lists:
        return overrides, pl.DataFrame(schema=UNLISTED_SCHEMA)
    numbers = [decision.number for decision in lists]
    overrides = pl.concat([overrides, match_file_names(snapshot, records, numbers)])
    listed = overrides.filter(pl.col("decision").is_in(numbers))
    unlisted = _describe_unlisted(records.select("stable_id", "file").join(listed, on="stable_id", how="anti"), lists)
    cleared = tables.conform_to_schema(unlisted.filter("train").with_columns(column=pl.lit("split")), overrides.schema)
    return pl.concat([overrides, cleared]), unlisted.filter(train=False)


def _describe_unlisted(records: pl.DataFrame, lists: list[ListDecision]) -> pl.DataFrame:
    files = []
    for file in records["file"].unique():
        if covering := [decision for decision in lists if is_covered(file, decision.sources)]:
            # A list that was given without sources completes those that were given with some.
            splits = {decision.split for decision in lists if decision in covering or not decision.sources}
            files.append({"file": file, "decision": covering[-1].number} | {name: name in splits for name in SPLITS})
    by_file = pl.DataFrame(files, UNLISTED_SCHEMA | {"file": pl.String}).drop("stable_id")
    return records.join(by_file, on="file").group_by("stable_id").agg(pl.max("decision"), pl.col(SPLITS).any())
