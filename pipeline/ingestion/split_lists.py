"""Reading split lists, and recording them as decisions."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from pipeline.errors import SourceError
from pipeline.io.locations import Location
from pipeline.io.urls import redact_url
from pipeline.sources.discovery.listing import canonicalize_source
from pipeline.sources.normalization import normalize_unicode
from pipeline.store.format.records import ListDecision
from pipeline.store.metadata import decision_log, list_matching
from pipeline.store.metadata.source_patterns import is_covered
from pipeline.store.snapshot import Snapshot


@dataclass(frozen=True)
class SplitList:
    split: str
    path: str
    lines: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(sorted(self.lines)).encode()).hexdigest()[:32]


def read_split_lists(pairs: Sequence[str]) -> list[SplitList]:
    """Read the lists that `pairs` name, each as SPLIT=FILE."""
    lists = {}
    for split, _, location in (pair.partition("=") for pair in pairs):
        path = normalize_unicode(redact_url(canonicalize_source(location)))
        try:
            text = io.TextIOWrapper(io.BytesIO(Location.from_path(location).read_all()), encoding="utf-8-sig")
            lines = dict.fromkeys(normalize_unicode(line.strip()) for line in text)
        except OSError as error:
            raise SourceError(f"{path}: the {split} list cannot be read: {error.strerror or error}") from None
        except UnicodeDecodeError:
            raise SourceError(f"{path}: the {split} list is not UTF-8 text; save it as UTF-8") from None
        lists[split, path] = SplitList(split, path, list(filter(None, lines)))
    return list(lists.values())


def record_split_lists(snapshot: Snapshot, lists: Sequence[SplitList], roots: list[str]) -> tuple[Snapshot, int]:
    """Record `lists`, which were given with the sources `roots`. Also return how many lines name no drawing."""
    first_new_number = snapshot.manifest.next_decision
    by_number: dict[int, SplitList] = {}
    for split_list in lists:
        stored = [
            decision for decision in snapshot.manifest.get_decisions(ListDecision) if decision.number not in by_number
        ]
        equal = [old for old in stored if (old.split, old.digest) == (split_list.split, split_list.digest)]
        replaced = [old for old in stored if old.path == split_list.path and old not in equal]
        sources = [source for old in [*equal[-1:], *replaced] for source in old.sources]
        sources = list(dict.fromkeys([*sources, *(root for root in roots if not is_covered(root, sources))]))
        snapshot = decision_log.delete_decisions(snapshot, replaced)
        by_number[equal[-1].number if equal else snapshot.manifest.next_decision] = split_list
        if equal:
            snapshot = decision_log.update_decision(snapshot, equal[-1].replace(path=split_list.path, sources=sources))
        else:
            snapshot = _record_new_list(snapshot, split_list, sources)
    return snapshot, _check_lists(snapshot, by_number, first_new_number) if lists else 0


def _record_new_list(snapshot: Snapshot, split_list: SplitList, sources: list[str]) -> Snapshot:
    lines = pl.DataFrame({"requested_id": split_list.lines}, {"requested_id": pl.String})
    records = snapshot.find_rows("source_records", "id", lines["requested_id"]).select("stable_id", requested_id="id")
    overrides = lines.join(records.unique("requested_id"), on="requested_id", how="left", maintain_order="left")
    decision = ListDecision(
        split=split_list.split, path=split_list.path, digest=split_list.digest, line_count=len(lines), sources=sources
    )
    overrides = overrides.with_columns(column=pl.lit("split"), value=pl.lit(split_list.split))
    return decision_log.record_decision(snapshot, decision, overrides)


def _check_lists(snapshot: Snapshot, lists: dict[int, SplitList], first_new_number: int) -> int:
    """Raise for a new list that names no drawing, and for lists that disagree. Return the number of unmatched lines."""
    lines = snapshot.find_rows("overrides", "decision", pl.Series(list(lists)))
    columns = "id", "stable_id", "source"
    named = snapshot.find_rows("source_records", "stable_id", lines["stable_id"].drop_nulls()).select(columns)
    one_per_source = snapshot.scan_table("source_records").select(columns).unique("source", keep="first").collect()
    records = pl.concat([named, one_per_source])
    matches = pl.concat([lines, list_matching.match_file_names(snapshot, records, list(lists))])
    matches = matches.join(records.select("id", "stable_id").unique(), on="stable_id")
    for number in lists.keys() - set(matches["decision"]):
        if number >= first_new_number:
            example = f'its first line is "{lists[number].lines[0][:80]}"' if lists[number].lines else "it is empty"
            raise SourceError(f"{lists[number].path}: no line is the id or the file name of a drawing ({example})")
    conflicts = matches.filter(pl.col("value").n_unique().over("id") > 1).sort("id", "value")
    if len(conflicts):
        rows = conflicts.unique(["id", "value"], maintain_order=True).head(2).iter_rows(named=True)
        descriptions = (f'{row["value"]} ({lists[row["decision"]].path}: "{row["requested_id"]}")' for row in rows)
        raise SourceError(f'the drawing "{conflicts["id"][0]}" is listed for {" and for ".join(descriptions)}')
    return len(lines.join(matches, on=["decision", "requested_id"], how="anti"))
