"""The interface of format plugins: the base classes, what a reader receives and what it yields."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, ClassVar, NamedTuple

from pipeline.drawing import Drawing
from pipeline.errors import BadRecord
from pipeline.sources.batches import RecordBatch
from pipeline.sources.options import LabelSource, ReadOptions

MAX_RECORD_BYTES = 64 * 2**20
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"
REMOVED_BACKGROUND = "background marks were removed; --keep-background keeps them"  # a key of `ReadContext.counts`

# The position of a record, such as "line 3" or "" for a whole file, and the function that parses it.
Record = tuple[str, Callable[[], Drawing]]


class Span(NamedTuple):
    """The part of a large file that one task reads. `start` and `stop` count bytes, or rows in Parquet."""

    start: int
    stop: int
    first_line: int
    first_record: int
    schema: object = None  # what the format inferred from the whole file; must be picklable


@dataclass(frozen=True)
class ReadContext:
    """The file that is being read, the options, and the messages for the ingest summary."""

    stem: str  # the file name without extensions
    directory_name: str
    extension: str
    options: ReadOptions
    span: Span | None = None
    isolate_records: bool = False  # a worker crashed on this file: yield each record separately to find the cause
    notes: set[str] = field(default_factory=set)  # complete sentences
    counts: Counter[str] = field(default_factory=Counter)  # summed over all files, and printed as "COUNT KEY"

    def get_path_label(self, default: LabelSource | None = None) -> str | None:
        """Return the file's or the directory's name, as selected by `--label-from` or else by `default`."""
        return {"file": self.stem, "directory": self.directory_name, None: None}[self.options.label_from or default]


class SourceFormat(ABC):
    """A file format. Its module has an instance named `FORMAT`."""

    extensions: ClassVar[tuple[str, ...]]  # with the dot, such as ".svg"
    has_label_field: ClassVar[bool] = False  # whether the summary suggests --label-from for records without a label
    skips_mismatches: ClassVar[bool] = True  # whether FormatMismatchError skips a file in a directory, or rejects it

    @abstractmethod
    def read_records(self, stream: IO[bytes], context: ReadContext) -> Iterator[Record | RecordBatch]:
        """Yield the records in `stream`, which is decompressed and seekable, separately or in batches.

        A `BadRecord` from the parse function of a record rejects that record. One from this method rejects the rest of
        the file. The caller normalises text, assigns missing ids, and applies `--y-up` and `--label-from`.
        """


class SplittableFormat(SourceFormat):
    """A format whose large files can be read by several tasks."""

    @abstractmethod
    def find_spans(self, stream: IO[bytes], context: ReadContext) -> list[Span]:
        """Divide `stream` between records. Each task receives one span as `context.span`."""


def read_limited(stream: IO[bytes], limit: int = MAX_RECORD_BYTES) -> bytes:
    """Return the content of `stream`, or raise `BadRecord` if it has more than `limit` bytes."""
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise BadRecord(f"the file is larger than the limit of {limit // 2**20:,} MiB")
    return data
