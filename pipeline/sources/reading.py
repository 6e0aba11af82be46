"""Reading a partition: each record becomes a drawing with an id, or a reject with a reason."""

import gzip
import io
import logging
import lzma
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from pipeline.argument_types import DataFrameLike
from pipeline.drawing import Drawing, Ink, InkBatch, Reject
from pipeline.errors import BadRecord, FormatMismatchError, SourceError
from pipeline.io.urls import redact_url
from pipeline.sources import formats
from pipeline.sources.batches import RecordBatch
from pipeline.sources.discovery import filenames, listing
from pipeline.sources.discovery.partitioning import Partition, SourceMember, iter_members
from pipeline.sources.normalization import normalize_text, normalize_unicode
from pipeline.sources.options import ReadOptions
from pipeline.sources.records import ReadContext, Record
from pipeline.sources.tables import frames

logger = logging.getLogger(__name__)

READER_VERSION = 3  # increment it when a reader's results change, so that stores read their sources again
WORKER_CRASH_REASON = "the worker died each time it came to this record, perhaps for lack of memory"
BATCH_POINTS = 2**18  # separately parsed records are collected into batches of about this size

METADATA_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "label": pl.String(),
        "split": pl.String(),
        "stroke_labels": pl.List(pl.String),
        "stroke_classes": pl.List(pl.String),
        "stroke_groups": pl.List(pl.Int64),
        "recognized": pl.Boolean(),
        "countrycode": pl.String(),
        "columns": pl.String(),  # user columns as a JSON object, with a list for each per-stroke column; or null
        "positional": pl.Boolean(),  # the id only gives the record's position in its file
        "respelled": pl.Boolean(),  # the record spells its split differently, such as Test or valid
        "fallback_label": pl.String(),  # the file's stem, for a record of ndjson or a table that has no label
        "source": pl.String(),
    }
)

_CORRUPTION_ERRORS = (gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error, tarfile.TarError)
_PLACEHOLDER_INK = Ink(np.empty((2, 0)), np.zeros(1, np.int64))


class SourceBatch(NamedTuple):
    """Valid, normalised records. Their attributes include `positional`, `respelled` and `fallback_label`."""

    source: str
    batch: RecordBatch


class SourceDrawing(NamedTuple):
    """A valid, normalised record."""

    source: str
    drawing: Drawing
    positional: bool = False  # the id only gives the record's position in its file


class SkippedFile(NamedTuple):
    """A file of a type that holds no drawings."""

    source: str


@dataclass(frozen=True)
class ReaderNote:
    """A message for the summary. If `count` is not 0, it is summed over all files and printed before `text`."""

    text: str
    count: int = 0


ReadEvent = SourceBatch | Reject | SkippedFile | ReaderNote
RecordGuard = Callable[[tuple[str, str]], bool]  # whether the record at (source, position) may be parsed
_ParsedBatch = tuple[RecordBatch, dict[int, Reject]]  # with the rejects of separately parsed records, by index


def read_partition(
    partition: Partition, options: ReadOptions | None = None, guard: RecordGuard | None = None
) -> Iterator[ReadEvent]:
    """Read the files of `partition`. With a `guard`, records are parsed separately, and only if it allows them."""
    file = partition.file
    options = options or ReadOptions.from_dict({})
    try:
        for member in iter_members(partition):
            if member.name.is_format and not filenames.is_hidden(member.source.removeprefix(file.location)):
                context = member.create_context(options, partition.span, guard is not None)
                yield from _MemberReader(member, context, guard).read(file.is_explicit and not file.name.is_archive)
            else:
                yield SkippedFile(member.source)
    except SourceError:
        raise
    except Exception as error:
        yield _create_file_reject(file.location, "", error)


def read_sources(
    sources: Sequence[str] | DataFrameLike, options: ReadOptions | None = None
) -> Iterator[SourceDrawing | Reject]:
    """Read paths and URLs, or a data frame, in this process and without a store. The readers' notes are logged."""
    counts = Counter[str]()
    for event in _read_files(sources, options) if isinstance(sources, Sequence) else _read_frame(sources, options):
        if isinstance(event, SourceBatch):
            for drawing, positional in zip(
                event.batch.iter_drawings(), event.batch.get_attribute("positional"), strict=True
            ):
                yield SourceDrawing(event.source, drawing, positional)
        elif isinstance(event, Reject):
            yield event
        elif isinstance(event, ReaderNote):
            counts[event.text] += event.count
    for text, count in counts.items():
        logger.warning("%s", f"{count:,} {text}" if count else text)


def _read_files(sources: Sequence[str], options: ReadOptions | None) -> Iterator[ReadEvent]:
    source_listing = listing.list_sources(sources)
    yield from (reject for _, reject in source_listing.unreadable)
    for file in source_listing.files:
        yield from read_partition(Partition(file, file.size), options)


def _read_frame(frame: DataFrameLike, options: ReadOptions | None) -> Iterator[ReadEvent]:
    data = frames.convert_to_parquet(frame)
    member = SourceMember("the data frame", filenames.parse_filename("frame.parquet"), "", lambda: io.BytesIO(data))
    context = member.create_context(options or ReadOptions.from_dict({}))
    return _MemberReader(member, context, None).read(is_explicit=True)


def concat_batches(batches: Sequence[SourceBatch]) -> tuple[pl.DataFrame, InkBatch]:
    """Return the metadata of `batches` as one frame with METADATA_SCHEMA, and their ink as one batch."""

    def get_values(source: str, batch: RecordBatch, name: str) -> Iterable[object]:
        if name == "columns" and (batch.columns or any(batch.get_attribute("stroke_columns"))):
            pairs = zip(batch.iter_user_values(), batch.get_attribute("stroke_columns"), strict=True)
            return [values | lists if lists else values for values, lists in pairs]
        return [source] * len(batch) if name == "source" else batch.get_attribute(name)

    def build_column(name: str, dtype: pl.DataType) -> pl.Series:
        values = list(chain.from_iterable(get_values(item.source, item.batch, name) for item in batches))
        if values.count(None) == len(values):
            return pl.Series(name, dtype=dtype).clear(len(values))
        if name != "columns" and not dtype.is_nested():
            return pl.Series(name, values, dtype)
        # polars parses JSON much faster than it converts Python lists.
        texts = pl.Series(name, [orjson.dumps(value).decode() if value else None for value in values], pl.String)
        return texts.str.json_decode(dtype) if dtype.is_nested() else texts

    metadata = pl.DataFrame([build_column(name, dtype) for name, dtype in METADATA_SCHEMA.items()])
    return metadata, InkBatch.concat([item.batch.inks for item in batches])


class _MemberReader:
    """Reads one file or archive member, or one span of it."""

    def __init__(self, member: SourceMember, context: ReadContext, guard: RecordGuard | None) -> None:
        self.member = member
        self.source = member.source
        self.context = context
        self.guard = guard
        self.format = formats.get_formats()[member.name.extension]
        self.record_count = context.span.first_record - 1 if context.span else 0

    def read(self, is_explicit: bool) -> Iterator[ReadEvent]:
        """Yield the file's events. A file that `is_explicit` and not of its format raises `SourceError`."""
        if self.guard and not self.guard((self.source, "")):
            yield Reject(self.source, "", WORKER_CRASH_REASON, "rest", transient=True)
            return
        try:
            yield from self._read_batches()
        except FormatMismatchError as error:
            if is_explicit:
                raise SourceError(f"{self.source}: {error}") from None
            reject = Reject(self.source, "", normalize_unicode(str(error)), "rest")
            yield SkippedFile(self.source) if self.format.skips_mismatches else reject
        yield from (ReaderNote(normalize_unicode(text)) for text in sorted(self.context.notes))
        yield from (ReaderNote(text, count) for text, count in self.context.counts.items() if count)

    def _read_batches(self) -> Iterator[SourceBatch | Reject]:
        first_record = None  # deferred, because its id has no "#1" if it is the only record
        position = ""
        file_reject = None
        try:
            with self.member.open_decompressed() as stream:
                for batch, rejects in self._collect_records(self.format.read_records(stream, self.context)):
                    position = batch.format_position(-1)
                    if first_record:
                        yield from self._finalize(*first_record)
                        first_record = None
                    if len(batch) == 1 and not self.record_count and not self.context.span:
                        first_record = (batch, rejects)
                    else:
                        yield from self._finalize(batch, rejects)
        except FormatMismatchError:
            raise
        except Exception as error:  # each file system and decompressor has its own error types
            file_reject = _create_file_reject(self.source, position and f"after {position}", error)
        if first_record:
            yield from self._finalize(*first_record, is_only_record=not file_reject)
        if file_reject:
            yield file_reject
        elif not self.record_count and not self.context.span:
            yield Reject(self.source, "", "the file holds no drawings", "rest")

    def _collect_records(self, items: Iterator[Record | RecordBatch]) -> Iterator[_ParsedBatch]:
        """Yield the batches in `items`, and parse consecutive separate records into batches."""
        parsed: list[tuple[str, Drawing | Reject]] = []
        point_count = 0
        try:
            for item in items:
                if parsed and (isinstance(item, RecordBatch) or point_count >= BATCH_POINTS):
                    yield _build_batch(parsed)
                    parsed = []
                    point_count = 0
                if not isinstance(item, RecordBatch):
                    result = self._parse_record(*item)
                    parsed.append((item[0], result))
                    point_count += result.ink.points.shape[1] if isinstance(result, Drawing) else 1
                elif len(item):
                    yield item, {}
        except Exception:
            yield from [_build_batch(parsed)] if parsed else ()
            raise
        yield from [_build_batch(parsed)] if parsed else ()

    def _parse_record(self, position: str, parse: Callable[[], Drawing]) -> Drawing | Reject:
        if self.guard and position and not self.guard((self.source, position)):
            return Reject(self.source, position, WORKER_CRASH_REASON, "rest", transient=True)
        try:
            return parse()
        except BadRecord as error:
            return Reject(self.source, error.position or position, str(error), id=error.id)
        except MemoryError:
            return Reject(self.source, position, "there was not enough memory to read it", "rest", transient=True)
        except OSError as error:
            return _create_file_reject(self.source, position, error)
        except Exception as error:  # an unexpected error in one record must not abort a long ingest
            return Reject(self.source, position, f"it could not be parsed ({error!r})")

    def _finalize(
        self, batch: RecordBatch, rejects: dict[int, Reject], is_only_record: bool = False
    ) -> Iterator[SourceBatch | Reject]:
        """Normalise `batch`, complete it from the file's path and the options, and separate its rejects."""
        source_splits = batch.get_attribute("split")
        batch.normalize()
        self._complete_ids(batch, is_only_record)
        self._complete_splits(batch, source_splits)
        self._complete_labels(batch)
        if self.context.options.y_up:
            batch.inks = replace(batch.inks, y=0.0 - batch.inks.y)
        self.record_count += len(batch)
        for index, reason in sorted(batch.errors.items()):
            reject = rejects.get(index) or Reject(self.source, batch.format_position(index), reason)
            yield replace(reject, reason=normalize_unicode(reject.reason), id=batch.attributes["id"][index])
        if len(batch.errors) < len(batch):
            yield SourceBatch(self.source, batch.drop_errors())

    def _complete_ids(self, batch: RecordBatch, is_only_record: bool) -> None:
        ids = batch.get_attribute("id")
        positional = [False] * len(batch)
        path = normalize_text(self.member.name.path) or self.member.name.path
        for index in [index for index, id in enumerate(ids) if id is None] if None in ids else ():
            ids[index] = path if is_only_record else f"{path}#{self.record_count + index + 1}"
            positional[index] = bool(batch.positions[index])
        batch.attributes |= {"id": ids, "positional": positional}

    def _complete_splits(self, batch: RecordBatch, source_splits: list[object]) -> None:
        splits = batch.get_attribute("split")
        batch.attributes["respelled"] = (
            [split not in (None, source_split) for split, source_split in zip(splits, source_splits, strict=True)]
            if splits != source_splits
            else [False] * len(batch)
        )
        if self.member.split:
            batch.attributes["split"] = [split or self.member.split for split in splits]

    def _complete_labels(self, batch: RecordBatch) -> None:
        labels = batch.get_attribute("label")
        if self.context.options.label_from:
            path_label = normalize_text(self.context.get_path_label())
            batch.attributes["label"] = [label or path_label for label in labels]
        elif self.format.has_label_field and None in labels:
            batch.attributes["fallback_label"] = [None if label else self.context.stem for label in labels]


def _build_batch(parsed: list[tuple[str, Drawing | Reject]]) -> _ParsedBatch:
    drawings = [Drawing(_PLACEHOLDER_INK, item.id or "") if isinstance(item, Reject) else item for _, item in parsed]
    batch = RecordBatch.from_drawings(drawings, [position for position, _ in parsed])
    rejects = {index: item for index, (_, item) in enumerate(parsed) if isinstance(item, Reject)}
    batch.errors = {index: reject.reason for index, reject in rejects.items()}
    return batch, rejects


def _create_file_reject(source: str, position: str, error: Exception) -> Reject:
    """Convert an error in opening, decompressing or scanning a file to a reject."""
    if isinstance(error, BadRecord):
        return Reject(source, error.position or position, normalize_unicode(str(error)), "rest")
    if isinstance(error, EOFError):
        return Reject(source, position, "the file ends early; it was cut off", "rest")
    if isinstance(error, tarfile.ReadError):  # tar has no checksum of its data, so earlier members are valid
        return Reject(source, position, normalize_unicode(f"the archive is corrupt or was cut off ({error})"), "rest")
    # bz2 reports corrupt data as a plain OSError without an error number.
    is_bzip2_error = type(error) is OSError and error.errno is None and source.lower().endswith("bz2")
    if isinstance(error, _CORRUPTION_ERRORS) or is_bzip2_error:
        # A checksum is verified only at the end, so earlier records may be wrong too.
        reason = f"the file is corrupt, or not of the type that its name says ({error})"
        return Reject(source, "", normalize_unicode(reason), "whole")
    cause = error.strerror if isinstance(error, OSError) else None
    cause = cause or f"{type(error).__name__}: {redact_url(str(error))}"
    return Reject(source, position, normalize_unicode(f"the file could not be read ({cause})"), "rest", transient=True)
