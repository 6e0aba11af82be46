"""The immutable Parquet files of a table: writing, verifying, searching and merging them."""

import io
import secrets
import zlib
from collections.abc import Iterator, Sequence

import polars as pl

from pipeline.io.locations import Directory
from pipeline.store.format import tables
from pipeline.store.format.manifests import BACKUP_SUFFIX, CorruptFileError, read_required_file
from pipeline.store.format.records import TableName, TablePart

PART_ROWS = 65_536  # a change rewrites only the parts that it touches
ALWAYS_MERGED_ROWS = 1024  # a part this small costs no more to rewrite than to open
MAX_MERGED_POINT_BYTES = 2**22  # points are read a part at a time, so merged parts stay small
SEARCH_BATCH_SIZE = 16  # parts; a search hashes its values once for each batch
POINT_TABLES = ("strokes", "channels")


def write_part(
    directory: Directory, table: TableName, rows: pl.DataFrame, schema: pl.Schema | None = None
) -> TablePart:
    """Write `rows` and their backup. `schema` is needed for the drawings table, which has user columns."""
    buffer = io.BytesIO()
    rows = tables.conform_to_schema(rows, schema or tables.SCHEMAS[table])
    rows.write_parquet(buffer, compression="zstd", compression_level=1, row_group_size=8192)
    path = f"{table}/{secrets.token_hex(10)}.parquet"
    data = buffer.getvalue()
    directory.write_bytes(path, data)
    directory.write_bytes(path + BACKUP_SUFFIX, data)
    row_range = rows.select(pl.min("row"), stop=pl.max("row") + 1).row(0) if table in POINT_TABLES else None
    return TablePart(path=path, rows=len(rows), crc32=zlib.crc32(data), row_range=row_range)


def read_verified_bytes(directory: Directory, part: TablePart, suffix: str = "") -> bytes:
    """Read all of a part, or of its backup, since Parquet has no checksum that covers a file."""
    data = read_required_file(directory, part.path + suffix)
    if zlib.crc32(data) != part.crc32:
        raise CorruptFileError.from_path(directory, part.path + suffix, "does not match its checksum")
    return data


def read_part(directory: Directory, part: TablePart) -> pl.DataFrame:
    return pl.read_parquet(read_verified_bytes(directory, part))


def search_parts(
    directory: Directory, parts: Sequence[TablePart], key: str, values: pl.Series
) -> Iterator[tuple[TablePart, pl.DataFrame, pl.Series]]:
    """Yield each part in which the column `key` has one of `values`, with its rows and a mask of the matches."""
    for start in range(0, len(parts) if len(values) else 0, SEARCH_BATCH_SIZE):
        batch = parts[start : start + SEARCH_BATCH_SIZE]
        contents = [read_verified_bytes(directory, part) for part in batch]
        matches = pl.scan_parquet(contents).select(key).collect().to_series().is_in(values.implode()).fill_null(False)
        for part, content in zip(batch, contents, strict=True):
            mask = matches[: part.rows]
            matches = matches[part.rows :]
            if mask.any():
                yield part, pl.read_parquet(content), mask


def rewrite_parts(
    directory: Directory,
    table: TableName,
    schema: pl.Schema,
    parts: Sequence[TablePart],
    key: str,
    remove: pl.Series,
    add: pl.DataFrame,
) -> list[TablePart]:
    """Return the parts of a table without the rows whose `key` is in `remove`, and with the rows `add`."""
    written: list[TablePart] = []
    unchanged = {part.path: part for part in parts}
    pending = pl.DataFrame(schema=schema)

    def write_full_parts(rows: pl.DataFrame) -> pl.DataFrame:
        stop = len(rows) - len(rows) % PART_ROWS
        written.extend(write_part(directory, table, chunk, schema) for chunk in rows[:stop].iter_slices(PART_ROWS))
        return rows[stop:]

    for part, rows, delete_mask in search_parts(directory, parts, key, remove):
        del unchanged[part.path]
        pending = write_full_parts(pl.concat([pending, rows.filter(~delete_mask)]))
    kept = list(unchanged.values())
    pending = write_full_parts(pl.concat([pending, tables.conform_to_schema(add, schema)]))
    if pending.is_empty():
        return kept + written
    merge_start = len(kept) if written else _find_merge_start(kept, len(pending))
    pending = pl.concat([*(read_part(directory, part) for part in kept[merge_start:]), pending])
    return [*kept[:merge_start], *written, write_part(directory, table, pending, schema)]


def _find_merge_start(parts: Sequence[TablePart], new_rows: int) -> int:
    """Return the index of the first of the trailing parts that should be merged with `new_rows` rows.

    A part is merged once the rows after it reach half of its size. So n additions leave about log n small parts,
    and each row is written about log n times.
    """
    start = len(parts)
    while start and parts[start - 1].rows <= min(max(2 * new_rows, ALWAYS_MERGED_ROWS), PART_ROWS - new_rows):
        start -= 1
        new_rows += parts[start].rows
    return start


def append_parts(
    directory: Directory, table: TableName, parts: Sequence[TablePart], new_parts: Sequence[TablePart]
) -> list[TablePart]:
    """Return the parts of the strokes or channels table after tasks have written `new_parts`."""
    new_parts = sorted(new_parts, key=lambda part: part.row_range or ())
    start = _find_merge_start(parts, new_parts[0].rows) if new_parts else len(parts)
    return [*parts[:start], *merge_parts(directory, table, [*parts[start:], *new_parts[:1]]), *new_parts[1:]]


def merge_parts(directory: Directory, table: TableName, parts: Sequence[TablePart]) -> list[TablePart]:
    """Rewrite each run of adjacent parts that fits into one part."""
    groups: list[list[TablePart]] = []
    row_count = byte_count = 0
    for part in parts:
        size = directory.get_size(part.path) if table in POINT_TABLES and len(parts) > 1 else 0
        if not groups or row_count + part.rows > PART_ROWS or byte_count + size > MAX_MERGED_POINT_BYTES:
            groups.append([])
            row_count = byte_count = 0
        groups[-1].append(part)
        row_count += part.rows
        byte_count += size

    def write_group(group: list[TablePart]) -> TablePart:
        rows = pl.concat([read_part(directory, part) for part in group])
        return write_part(directory, table, rows, rows.schema)

    return [write_group(group) if len(group) > 1 else group[0] for group in groups]
