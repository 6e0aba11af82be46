"""Ids for new drawings. An id is the drawing's key in its source, unless another drawing has that."""

from collections.abc import Callable
from itertools import chain, count

import polars as pl

from pipeline.sources.discovery import filenames

MAX_PREFIX_DEPTH = 4  # the most directory names that are put before a key
_PATH_WITHOUT_EXTENSION = pl.col("source").str.replace(r"(?i)\.[^./]*(\.(gz|bz2|xz))?$", "")
# Whether a record has no id of its own, so that its key was made from the path of its file.
HAS_PATH_KEY = pl.col("is_positional") | _PATH_WITHOUT_EXTENSION.str.ends_with(
    "/" + pl.col("key").str.replace(r"^.*/", "")
)


def allocate_ids(
    new: pl.DataFrame, existing: pl.DataFrame, find_used_ids: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Return an id for each of the `new` records. `find_used_ids` returns at least those of some ids that are in use.

    Equal paths in two sources are prefixed with their directories. Other keys get `~` and a short hash.
    """
    keys = new["key"]
    has_conflict = keys.is_in(pl.concat([find_used_ids(keys), existing["key"]]).implode()) | keys.is_duplicated()
    if not has_conflict.any():
        return keys
    conflicts = new.filter(has_conflict)
    sources = pl.concat([conflicts.select("key", "source"), existing.select("key", "source")]).unique()
    shared_keys = sources.filter(pl.col("key").is_duplicated())["key"]
    rows = conflicts.select(
        "key", "ink", "source", needs_prefix=HAS_PATH_KEY & pl.col("key").is_in(shared_keys.implode())
    )
    candidates = [
        [*(_prefix_directories(key, source) if needs_prefix else [key]), f"{key}~{ink[:6]}"]
        for key, ink, source, needs_prefix in rows.iter_rows()
    ]
    all_candidates = pl.Series(list(chain.from_iterable(candidates)), dtype=pl.String)
    unavailable = pl.concat([find_used_ids(all_candidates), keys.filter(~has_conflict)])
    used = set(all_candidates.filter(all_candidates.is_in(unavailable.implode())))
    allocated = []
    for ids in candidates:
        numbered = (f"{ids[-1]}-{number}" for number in count(2))
        allocated.append(next(id for id in chain(ids, numbered) if id not in used))
        used.add(allocated[-1])
    return keys.clone().scatter(has_conflict.arg_true(), allocated)


def _prefix_directories(key: str, source: str) -> list[str]:
    """Return `key` prefixed with one, two or more of the directories above it in `source`."""
    directories = filenames.parse_filename(source).path.split("/")[: -len(key.split("/"))]
    max_depth = min(len(list(filter(None, directories))), MAX_PREFIX_DEPTH)
    return ["/".join([*directories[-depth:], key]) for depth in range(1, max_depth + 1)]
