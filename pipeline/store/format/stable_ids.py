"""Stable ids, by which decisions and lineage refer to drawings. They are opaque, and are never parsed."""

import polars as pl


def create_stable_ids(drawings: pl.DataFrame, used_ids: pl.Series) -> pl.Series:
    """Return the stable id of each drawing, given the columns id, ink and is_positional.

    It is the id, unless that is only a position in a file. Then it is made from the ink and the lowest copy number
    that is not in `used_ids`. So duplicates are distinct, and a drawing that returns gets its former stable id.
    """
    if not drawings["is_positional"].any():
        return drawings["id"].alias("stable_id")
    # No id starts with a line break.
    first_copy = pl.when("is_positional").then("\n" + pl.col("ink") + " 0").otherwise("id")
    stable_ids = drawings.select(stable_id=first_copy).to_series()
    is_taken = stable_ids.is_in(used_ids.implode()) | ~stable_ids.is_first_distinct()
    conflicts = (drawings["is_positional"] & is_taken).arg_true()
    if conflicts.is_empty():
        return stable_ids
    used = set(used_ids)
    copy_numbers: dict[str, int] = {}
    replacements = []
    for ink in drawings["ink"].gather(conflicts):
        while (stable_id := f"\n{ink} {copy_numbers.setdefault(ink, 1)}") in used:
            copy_numbers[ink] += 1
        used.add(stable_id)
        replacements.append(stable_id)
    return stable_ids.scatter(conflicts, replacements)
